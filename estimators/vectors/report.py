"""Whether borrowing helps a target of new or rare classes, from trials."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from bayes_transfer.estimators.held_out import held_out_evidence, no_evidence
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.vectors.data import Vectors
from bayes_transfer.estimators.vectors.trials import QuickFit, Scores, Trial
from bayes_transfer.estimators.verdict import Evidence, report_evidence

MAX_SOURCES_JUDGED = 10
_ONE_EXAMPLE = (
    "Each of the target's classes has one example, and holding it out would remove the class. "
    "Label a second random example of each and fit again."
)
_METHOD = "The evidence is from cross-validating a quick point estimate of the model."


def judged(target: Hashable, found: Evidence, has_labels: bool) -> TransferReport:
    """The verdict, gain and ranked sources."""
    report = report_evidence(target, found, (_METHOD,) if found.n_labelled else ())
    if has_labels and not found.n_labelled and not report.sources.empty:
        return replace(report, summary=_ONE_EXAMPLE)
    return report


def rehearsed(trial: Trial, n_examples: int, fit: QuickFit) -> list[str]:
    """A note on what classes gained from the others when they played new ones."""
    if len(trial.rounds) < 2:
        return []
    together = trial.run(fit)
    alone = trial.run(fit, lambda kept, classes: kept[np.isin(kept.label, classes)])
    players = sum(len(classes) for _, classes in trial.rounds)
    kept = f"at most {n_examples}" if n_examples else "none"
    return [
        f"When {players} training classes, in {len(trial.rounds)} groups, played new ones and kept "
        f"{kept} of their rows, {together.accuracy():.0%} of the rest were classified correctly "
        f"with the other classes' help, and {alone.accuracy():.0%} without. That applies to the "
        "target only if it is like them."
    ]


def evidence(
    trial: Trial,
    fit: QuickFit,
    temperature: float,
    target: int,
    sources: Mapping[Hashable, int],
    rng: np.random.Generator,
) -> Evidence:
    """Whether the sources, and each of the largest alone, predict the target's held-out rows.

    They must beat the best of three rivals: guessing, the target alone, and themselves with their
    columns scrambled, which keeps how noisy and how far apart classes are, and nothing else.
    """
    if not (sources and trial.rounds):
        return no_evidence(0, sources)
    rows = trial.rows
    scrambled = Trial(_scrambled(rows, rows.domain != target, rng), trial.rounds)

    def scores(of: Trial, lenders: list[int]) -> Scores:
        return of.run(fit, lambda kept, _: kept[np.isin(kept.domain, [target, *lenders])])

    def lead(ours: np.ndarray, *rivals: Scores, guessing: bool = True) -> np.ndarray:
        temperatures = [1, temperature, *[np.inf] * guessing]
        return ours - max((each.log_proba(t) for each in rivals for t in temperatures), key=np.sum)

    def relation(lenders: list[int]) -> tuple[np.ndarray, np.ndarray]:
        ours = scores(trial, lenders).log_proba(temperature)
        return lead(ours, alone, guessing=False), lead(ours, alone, scores(scrambled, lenders))

    alone = scores(trial, [])
    gains, overall = relation(list(sources.values()))
    by_source = dict.fromkeys(sources, overall if len(sources) == 1 else np.empty(0))
    if len(sources) > 1:
        size = np.bincount(rows.domain)
        for name in sorted(sources, key=lambda name: -size[sources[name]])[:MAX_SOURCES_JUDGED]:
            by_source[name] = relation([sources[name]])[1]
    return held_out_evidence(len(gains), gains, overall, by_source)


def _scrambled(rows: Vectors, which: np.ndarray, rng: np.random.Generator) -> Vectors:
    """In these rows, each column is replaced by another, on its own scale and with either sign."""
    x = rows.x.copy()
    order = rng.permutation(np.flatnonzero(np.ptp(x[which], axis=0) > 0))
    block = x[np.ix_(which, order)]
    centre, scale = block.mean(axis=0), block.std(axis=0)
    standard = np.roll((block - centre) / scale, 1, axis=1) * rng.choice([-1, 1], len(order))
    x[np.ix_(which, order)] = centre + scale * standard
    return replace(rows, x=x)
