"""Whether a target's ratings gain from the sources, from which, and by how much."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_transfer.estimators.held_out import log_bayes_factor
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings
from bayes_transfer.estimators.ratings.trials import RESHUFFLED, SHUFFLED, Trials
from bayes_transfer.estimators.report import CANNOT_TELL, TransferReport
from bayes_transfer.estimators.verdict import Evidence, report_evidence

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.base import RatingsModel

HELD_OUT = "Held-out target ratings"
WITH_SOURCES, TARGET_ONLY = "with sources", "target only"
MOST_SOURCES_JUDGED = 30
FOLDS, _FOLDS_PER_SOURCE = 5, 2


def report_ratings(model: "RatingsModel", data: Ratings, target: int | None) -> TransferReport:
    """The verdict on one target; with None, a description of all the domains."""
    if target is None:
        summary = "Every domain borrows from the others. Name a target to learn what it gains."
        report = TransferReport(target=None, summary=summary, verdict=CANNOT_TELL)
    else:
        report = _judge(model, data, target)
    tables = model._tables(_domain_table(data))
    return replace(report, tables=report.tables | tables, notes=report.notes + _data_notes(model))


def _judge(model: "RatingsModel", data: Ratings, target: int) -> TransferReport:
    pairs, name = data.pairs, data.domains.tolist()[target]
    sources = np.setdiff1d(pairs.domain, target)
    lending = pairs.domain[_linked(model, pairs, [target])]
    lent = np.bincount(lending, minlength=len(data.domains))[sources]
    evidence = Evidence(
        n_labelled=int((pairs.domain == target).sum()),
        log_bayes_factor=0.0,
        source_log_bayes_factors=pd.Series(0.0, data.domains[sources]),
        row_gains=np.empty(0),
        borrowed_rows=model._worth(target)[:, sources] @ lent,
    )
    if evidence.n_labelled < 2 or not len(sources):
        report = report_evidence(name, evidence)
        one = "The target has one rating, too few to hold any out. Collect more and fit again."
        return replace(report, summary=one) if evidence.n_labelled == 1 else report

    trials = Trials(model, data, target, FOLDS)
    scores = {WITH_SOURCES: trials.scores(sources), TARGET_ONLY: trials.scores(sources[:0])}
    scores |= {name: trials.scores(sources, model=each) for name, each in model._simpler().items()}
    overall, by_source, notes = 0.0, np.zeros(len(sources)), [_CROSS_VALIDATED]
    if lent.any():
        scores[model._rival] = trials.scores(sources, model._rival)
        by_source[:] = overall = _evidence(model, pairs, trials, sources)
    if lent.any() and len(sources) > 1:
        by_source = _evidence_by_source(model, data, target, sources, lent)
    if np.count_nonzero(lent) > MOST_SOURCES_JUDGED:
        notes.append(f"Only the {MOST_SOURCES_JUDGED} sources that overlap most were judged.")

    gains = scores[WITH_SOURCES]["log_density"] - scores[TARGET_ONLY]["log_density"]
    evidence = replace(
        evidence,
        log_bayes_factor=overall,
        source_log_bayes_factors=pd.Series(by_source, data.domains[sources]),
        row_gains=gains.to_numpy(),
    )
    report = report_evidence(name, evidence, tuple(notes))
    return replace(
        report,
        summary=report.summary if lent.any() else _NO_OVERLAP,
        sources=report.sources.assign(linked_ratings=pd.Series(lent, data.domains[sources])),
        tables={HELD_OUT: _score_table(scores)},
    )


_CROSS_VALIDATED = (
    "These figures come from refits with up to a fifth of the target's ratings held out, so a "
    "small target gains somewhat less than they show."
)
_NO_OVERLAP = (
    "The target shares no user or item with the sources, so nothing can show that it follows "
    "their tastes. It borrows only how much users and items differ, for the gain below."
)


def _linked(model: "RatingsModel", pairs: Pairs, domains: np.ndarray | list[int]) -> np.ndarray:
    """Which ratings bear on these domains: all, or those with a user or an item found there."""
    if model._rival == SHUFFLED:
        return np.ones(len(pairs), bool)
    there = pairs[np.isin(pairs.domain, domains)]
    return np.isin(pairs.user, there.user) | np.isin(pairs.item, there.item)


def _evidence(model: "RatingsModel", pairs: Pairs, trials: Trials, sources: np.ndarray) -> float:
    """The cross-validated log Bayes factor for the sources as they are, against spoiled ones.

    Ratings with no link to them are left out: those differ by Monte Carlo error alone.
    """
    linked = _linked(model, pairs, sources)[trials.held_out]

    def against(rival: pd.DataFrame) -> float:
        return log_bayes_factor((trials.scores(sources) - rival)["log_density"].to_numpy()[linked])

    found = against(trials.scores(sources, model._rival))
    if model._rival != SHUFFLED:
        return found
    # Shuffled sources can mislead, so the target alone must be beaten too. Fits also differ by the
    # luck of their modes, and what two shuffles differ by does not count.
    again = against(trials.scores(sources, RESHUFFLED))
    least = min(found, again)
    beyond_luck = np.sign(least) * max(abs(least) - abs(found - again), 0)
    return float(min(beyond_luck, against(trials.scores(sources[:0]))))


def _evidence_by_source(
    model: "RatingsModel", data: Ratings, target: int, sources: np.ndarray, lent: np.ndarray
) -> np.ndarray:
    trials, found = Trials(model, data, target, _FOLDS_PER_SOURCE), np.zeros(len(sources))
    for position in np.argsort(-lent, kind="stable")[:MOST_SOURCES_JUDGED]:
        if lent[position]:
            found[position] = _evidence(model, data.pairs, trials, sources[[position]])
    return found


def _score_table(scores: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = {}
    for name, score in scores.items():
        gains = score["log_density"] - scores[TARGET_ONLY]["log_density"]
        rows[name] = {
            "rmse": np.sqrt((score["error"] ** 2).mean()),
            "log_density": score["log_density"].mean(),
            "gain": gains.mean(),
            "gain_se": gains.sem(),
        }
    return pd.DataFrame(rows).T.sort_values("gain", ascending=False).rename_axis("model")


def _domain_table(data: Ratings) -> pd.DataFrame:
    counts = pd.DataFrame(vars(data.pairs)).groupby("domain")
    table = counts.agg(
        ratings=("user", "size"), users=("user", "nunique"), items=("item", "nunique")
    )
    return table.reindex(range(len(data.domains)), fill_value=0).set_axis(data.domains)


def _data_notes(model: "RatingsModel") -> tuple[str, ...]:
    counts = {
        "without a rating, skipped": model._n_unrated,
        "that repeat a user and an item, averaged with the first": model._n_repeated,
    }
    return tuple(f"Rows {what}: {count:,}." for what, count in counts.items() if count)
