"""A cross-validator that holds out target rows only."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from bayes_transfer.datasets.splitting import Seed, time_order
from bayes_transfer.evaluation.problem import Problem

type Fold = tuple[np.ndarray, np.ndarray]


@dataclass(repr=False, eq=False)
class TargetKFold(BaseCrossValidator):
    """K-fold cross-validation over the target's labelled rows; the sources always train.

    Use it as `cv=` in `GridSearchCV` or `cross_val_score`. Arrays pass their domains as `groups`.
    Folds are not stratified: with few rows, that would tie the classes left for training to the
    class held out.

    Parameters
    ----------
    n_splits
        The number of folds, or of labelled target rows if there are fewer.
    n_repeats
        How many times to deal the rows into folds anew.
    time
        A column of numbers or dates. Each fold is then a later stretch of the target, and trains
        only on rows, of any domain, from before that stretch.
    """

    n_splits: int = 5
    domain: Hashable = "domain"
    target: Hashable = None
    n_repeats: int = 1
    time: Hashable = None
    random_state: Seed = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Positions of the training rows and of the held-out rows, for each fold."""
        labels = np.zeros(np.shape(X)[0]) if y is None else y
        domains = None if self.domain in getattr(X, "columns", ()) else groups
        return iter(self.folds(Problem.of(X, labels, self.domain, self.target, domains, False)))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None:
            return self.n_splits * (self.n_repeats if self.time is None else 1)
        return len(list(self.split(X, y, groups)))

    def folds(self, problem: Problem) -> list[Fold]:
        if self.n_splits < 2 or self.n_repeats < 1:
            raise ValueError("Cross-validation needs at least 2 folds and 1 repeat.")
        pool = problem.labelled_target
        if not len(pool):
            raise ValueError(f"The target {self.target!r} has no labelled rows to hold out.")
        if self.time is not None:
            return self._forward_folds(time_order(problem.X, self.time), pool)
        rng = np.random.default_rng(self.random_state)
        # Leaving out one row at a time gives the same folds at every repeat.
        repeats = self.n_repeats if len(pool) > self.n_splits else 1
        return [
            (problem.without(test), np.sort(test))
            for _ in range(repeats)
            for test in np.array_split(rng.permutation(pool), min(self.n_splits, len(pool)))
        ]

    def _forward_folds(self, when: np.ndarray, pool: np.ndarray) -> list[Fold]:
        moments = np.unique(when[pool])
        if len(moments) < 2:
            raise ValueError(f"The target's labelled rows all share one {self.time!r}.")
        _, *stretches = np.array_split(moments, min(self.n_splits + 1, len(moments)))
        return [
            (np.flatnonzero(when < stretch[0]), pool[np.isin(when[pool], stretch)])
            for stretch in stretches
        ]
