"""Whether a target follows its sources, from point estimates that are quick to cross-validate."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_transfer.blocks.probit import (
    OUTPUT_SD,
    class_geometry,
    class_log_proba,
    most_probable,
    n_outputs,
)
from bayes_transfer.estimators.held_out import cross_validated, held_out_evidence
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.verdict import Evidence

N_FOLDS, MOST_ROWS, _N_TURNS, _N_SHUFFLES = 5, 500, 12, 4
METHOD = (
    "The verdict and gain are from held-out scores of a probit point estimate on this model's "
    f"features, with at most {MOST_ROWS} labelled rows of each domain."
)
# From the positions of target rows to train on, and of others, to the others' log scores.
type Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Sample(NamedTuple):
    """A domain's labelled rows, in random order: the model's features, and the view's values."""

    features: np.ndarray
    label: np.ndarray
    values: np.ndarray


def judge(
    target: Sample | None, sources: Mapping[Hashable, Sample], n_classes: int, n_axes: int | None
) -> Evidence:
    """The domains share an arrangement of their classes along `n_axes`; or else one classifier."""
    if target is None or not sources:
        none = np.empty(0)
        return held_out_evidence(0, none, none, dict.fromkeys(sources, none))
    rivals: Callable[..., tuple[Scorer, ...]] = (
        _pooling if n_axes is None else partial(_lending_geometry, n_axes=n_axes)
    )
    rows = np.arange(len(target.label))

    def relation(borrowing: Scorer, *others: Scorer) -> np.ndarray:
        best = max((_in_turn(rows, each) for each in others), key=np.sum)
        return _in_turn(rows, borrowing) - best

    borrowing, alone, *others = rivals(target, list(sources.values()), n_classes)
    # In order of class, each class is spread over the folds.
    by_class = np.argsort(target.label, kind="stable")
    return held_out_evidence(
        len(rows),
        cross_validated(by_class, N_FOLDS, borrowing) - cross_validated(by_class, N_FOLDS, alone),
        relation(borrowing, alone, *others),
        {name: relation(*rivals(target, [each], n_classes)) for name, each in sources.items()},
    )


def overview(reports: Mapping[Hashable, TransferReport]) -> TransferReport:
    """A line for each of several domains."""
    table = pd.DataFrame(
        [(each.verdict, each.gain, each.gain_se) for each in reports.values()],
        pd.Index(list(reports), name="domain"),
        ["verdict", "gain", "gain_se"],
    )
    summary = (
        f"Each domain borrows from the others; these {len(table)} have the fewest labels. For the "
        "evidence on one, call transfer_report(target=...)."
    )
    return TransferReport(None, summary, tables={"Domains": table}, notes=(METHOD,))


def _lending_geometry(
    target: Sample, sources: list[Sample], n_classes: int, n_axes: int
) -> tuple[Scorer, ...]:
    """The sources' class vectors; ones that set no two classes closer; and shuffled ones."""
    lent = class_geometry([(each.features, each.label) for each in sources], n_classes, n_axes)
    even = class_geometry([], n_classes, n_classes - 1)
    rng, classes = np.random.default_rng(0), np.arange(n_outputs(n_classes))
    orders = (rng.permutation(classes) for _ in range(_N_SHUFFLES))
    shuffled = [lent[:, order] for order in orders if (order != classes).any()]
    return tuple(_scorer(target, vectors) for vectors in (lent, even, *shuffled))


def _pooling(target: Sample, sources: list[Sample], n_classes: int) -> tuple[Scorer, ...]:
    """Pooled rows; the target's own columns alone; and sources with shuffled labels."""
    unrelated = OUTPUT_SD * np.eye(n_outputs(n_classes))
    share = max(1, 2 * MOST_ROWS // len(sources))
    features = np.vstack([each.features[:share] for each in sources])
    label = np.concatenate([each.label[:share] for each in sources])
    shuffled = np.random.default_rng(0).permutation(label)
    own = np.nan_to_num(target.values) / np.sqrt(np.isfinite(target.values).sum(axis=1).max() or 1)
    return (
        _scorer(target, unrelated, (features, label)),
        _scorer(target._replace(features=own), unrelated),
        _scorer(target, unrelated, (features, shuffled)),
    )


def _scorer(
    target: Sample, vectors: np.ndarray, others: tuple[np.ndarray, np.ndarray] | None = None
) -> Scorer:
    """`others` are features and labels that it always trains on."""
    features, label = others or (target.features[:0], target.label[:0])

    def score(kept: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        projection, intercept = most_probable(
            np.vstack([features, target.features[kept]]),
            np.append(label, target.label[kept]),
            vectors,
        )
        log_proba = class_log_proba(target.features[held_out] @ projection @ vectors + intercept)
        return log_proba[np.arange(len(held_out)), target.label[held_out]]

    return score


def _in_turn(rows: np.ndarray, score: Scorer) -> np.ndarray:
    """Each row's score given earlier rows. Like a marginal likelihood, it pays for learning."""
    cuts = np.unique([0, *np.geomspace(1, len(rows), _N_TURNS).round().astype(int)])
    return np.concatenate([score(rows[:first], rows[first:last]) for first, last in pairwise(cuts)])
