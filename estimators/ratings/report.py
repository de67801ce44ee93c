"""Whether a target's ratings gain from the sources, from which, and by how much."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_transfer.estimators.ratings.encoding import Apart, Pairs, Ratings
from bayes_transfer.estimators.ratings.trials import FOLDS, Trials, Variant, linked
from bayes_transfer.estimators.report import CANNOT_TELL, TransferReport
from bayes_transfer.estimators.verdict import Evidence, report_evidence

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.base import RatingsModel

HELD_OUT = "Held-out target ratings"
WITH_SOURCES, TARGET_ONLY = "with sources", "target only"
_STRANGERS, _SHUFFLED = "sources, ids not shared", "sources, ratings shuffled"
_AS_DECLARED = "sources, ids as declared"
MOST_SOURCES_JUDGED = 30
_FOLDS_PER_SOURCE = 2


def report_ratings(model: "RatingsModel", data: Ratings, target: int | None) -> TransferReport:
    """The verdict on one target; with None, a description of all the domains."""
    if target is None:
        summary = "Every domain borrows from the others. Name a target to learn what it gains."
        report = TransferReport(target=None, summary=summary, verdict=CANNOT_TELL)
    else:
        report = _judge(model, data, target)
    tables, notes = model._tables(_domain_table(data)), unlinked_ids(model) + _data_notes(model)
    return replace(report, tables=report.tables | tables, notes=report.notes + notes)


def unlinked_ids(model: "RatingsModel") -> tuple[str, ...]:
    return tuple(
        f"Held-out target ratings show that the {each.kind} ids of "
        f"{model.domains_[list(each.apart)].tolist()} do not match those elsewhere, so the fit "
        f"takes them for other {each.kind}s. check_ids=False would keep them shared."
        for each in (model._users, model._items)
        if each.apart
    )


def _judge(model: "RatingsModel", data: Ratings, target: int) -> TransferReport:
    name, sizes = (
        data.domains.tolist()[target],
        np.bincount(data.pairs.domain, minlength=target + 1),
    )
    sources = np.setdiff1d(np.flatnonzero(sizes), target)
    lent = _lent(model, data, target)[sources]
    evidence = Evidence(
        n_labelled=int(sizes[target]),
        log_bayes_factor=0.0,
        source_log_bayes_factors=pd.Series(0.0, data.domains[sources]),
        row_gains=np.empty(0),
        borrowed_rows=model._worth(target)[:, sources] @ lent,
    )
    if evidence.n_labelled < 2 or not len(sources):
        report = report_evidence(name, evidence)
        one = "The target has one rating, too few to hold any out. Collect more and fit again."
        return replace(report, summary=one) if evidence.n_labelled == 1 else report

    trials = Trials(model, _as_declared(model, data), target, FOLDS)
    declared = Variant(tuple(sources.tolist()))
    fitted = declared._replace(apart=Apart(model._users.apart, model._items.apart))
    variants = {_AS_DECLARED: declared} if fitted != declared else {}
    variants |= {WITH_SOURCES: fitted, TARGET_ONLY: Variant(())}
    overlap, notes = _lent(model, trials.data, target)[sources], [_CROSS_VALIDATED]
    overall, by_source = 0.0, np.zeros(len(sources))
    if overlap.any():
        variants[_SHUFFLED if model._lends_patterns else _STRANGERS] = _spoiled(
            model, declared, target
        )
        # If the fit has cut every link, the verdict is on the links that were declared.
        by_source[:] = overall = _evidence(model, trials, fitted if lent.any() else declared)
    if overlap.any() and len(sources) > 1:
        by_source = _evidence_by_source(model, trials.data, target, sources, overlap)
    if np.count_nonzero(overlap) > MOST_SOURCES_JUDGED:
        notes.append(f"Only the {MOST_SOURCES_JUDGED} sources that overlap most were judged.")
    if len(trials.data) < len(data):
        notes.append(_SAMPLED.format(len(trials.data), len(data)))

    scores = {title: trials.scores(each) for title, each in variants.items()}
    scores |= {title: trials.scores(fitted, each) for title, each in model._simpler().items()}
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
        summary=report.summary if overlap.any() else _NO_OVERLAP,
        sources=report.sources.assign(linked_ratings=pd.Series(lent, data.domains[sources])),
        tables={HELD_OUT: _score_table(scores)},
    )


_CROSS_VALIDATED = (
    "These figures come from refits with up to a fifth of the target's ratings held out, so a "
    "small target gains somewhat less than they show."
)
_SAMPLED = (
    "The refits use {:,} of the {:,} ratings, those of the users nearest the target, so the whole "
    "fit may gain more."
)
_NO_OVERLAP = (
    "The target shares no user or item with the sources, so nothing can show that it follows "
    "their tastes. It borrows only how much users and items differ, for the gain below."
)


def _as_declared(model: "RatingsModel", data: Ratings) -> Ratings:
    user, item = (
        model._users.as_declared(data.pairs.user),
        model._items.as_declared(data.pairs.item),
    )
    return replace(data, pairs=Pairs(user, item, data.pairs.domain))


def _lent(model: "RatingsModel", data: Ratings, target: int) -> np.ndarray:
    """How many of each domain's ratings bear on the target."""
    rows = slice(None) if model._lends_patterns else linked(data.pairs, (target,))
    return np.bincount(data.pairs.domain[rows], minlength=len(data.domains))


def _spoiled(model: "RatingsModel", variant: Variant, target: int) -> Variant:
    """The sources without what this model would borrow, but with their frequencies of ratings."""
    if model._lends_patterns:
        return variant._replace(shuffle=1)
    return variant._replace(apart=Apart((target,), (target,)))


def _evidence(model: "RatingsModel", trials: Trials, variant: Variant) -> float:
    """The cross-validated log Bayes factor for the sources as they are, against spoiled ones."""
    rival = _spoiled(model, variant, trials.target)
    if not model._lends_patterns:
        # Ratings with no link to the sources differ by Monte Carlo error alone.
        return trials.evidence(variant, rival, linked(trials.data.pairs, variant.sources))
    # Shuffled sources can mislead, so the target alone must be beaten too. Fits also differ by the
    # luck of their modes, and what two shuffles differ by does not count.
    found, again = (trials.evidence(variant, rival._replace(shuffle=each)) for each in (1, 2))
    least = min(found, again)
    beyond_luck = np.sign(least) * max(abs(least) - abs(found - again), 0)
    return float(min(beyond_luck, trials.evidence(variant, Variant(()))))


def _evidence_by_source(
    model: "RatingsModel", data: Ratings, target: int, sources: np.ndarray, lent: np.ndarray
) -> np.ndarray:
    trials, found = Trials(model, data, target, _FOLDS_PER_SOURCE), np.zeros(len(sources))
    for position in np.argsort(-lent, kind="stable")[:MOST_SOURCES_JUDGED]:
        if lent[position]:
            found[position] = _evidence(model, trials, Variant((int(sources[position]),)))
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
