"""Whether a target follows its sources, from point estimates that are quick to cross-validate."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_transfer.blocks.probit import (
    OUTPUT_SD,
    class_geometry,
    class_log_proba,
    most_probable,
    n_outputs,
)
from bayes_transfer.estimators.held_out import cross_validated, held_out_evidence, no_evidence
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
        return no_evidence(0, sources)
    rows = np.arange(len(target.label))
    if n_axes is None:
        alone, with_sources = _own_columns(target, n_classes), partial(_pooling, target, n_classes)
    else:
        alone = _scorer(target, class_geometry([], n_classes, n_classes - 1))
        with_sources = partial(_lending_geometry, target, n_classes, n_axes)
    scores_alone = _in_turn(rows, alone)

    def relation(borrowing: Scorer, *rivals: Scorer) -> np.ndarray:
        best = max([scores_alone, *(_in_turn(rows, each) for each in rivals)], key=np.sum)
        return _in_turn(rows, borrowing) - best

    borrowing, *rivals = with_sources(list(sources.values()))
    overall = relation(borrowing, *rivals)
    by_source = {
        name: overall if len(sources) == 1 else relation(*with_sources([each]))
        for name, each in sources.items()
    }
    # In order of class, each class is spread over the folds.
    held_out = partial(cross_validated, np.argsort(target.label, kind="stable"), N_FOLDS)
    return held_out_evidence(len(rows), held_out(borrowing) - held_out(alone), overall, by_source)


def _lending_geometry(
    target: Sample, n_classes: int, n_axes: int, sources: list[Sample]
) -> list[Scorer]:
    """With the sources' class vectors, and then with those shuffled."""
    lent = class_geometry([(each.features, each.label) for each in sources], n_classes, n_axes)
    rng, classes = np.random.default_rng(0), np.arange(n_outputs(n_classes))
    orders = (rng.permutation(classes) for _ in range(_N_SHUFFLES))
    shuffled = [lent[:, order] for order in orders if (order != classes).any()]
    return [_scorer(target, vectors) for vectors in (lent, *shuffled)]


def _pooling(target: Sample, n_classes: int, sources: list[Sample]) -> list[Scorer]:
    """With the sources' rows, and then with their labels shuffled."""
    share = max(1, 2 * MOST_ROWS // len(sources))
    features = np.vstack([each.features[:share] for each in sources])
    label = np.concatenate([each.label[:share] for each in sources])
    shuffled = np.random.default_rng(0).permutation(label)
    return [_scorer(target, _unrelated(n_classes), (features, each)) for each in (label, shuffled)]


def _own_columns(target: Sample, n_classes: int) -> Scorer:
    own = np.nan_to_num(target.values) / np.sqrt(np.isfinite(target.values).sum(axis=1).max() or 1)
    return _scorer(target._replace(features=own), _unrelated(n_classes))


def _unrelated(n_classes: int) -> np.ndarray:
    return OUTPUT_SD * np.eye(n_outputs(n_classes))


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
