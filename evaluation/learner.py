"""One fit of a scikit-learn estimator, made to cope with the tiny samples that a target has."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter


@dataclass(frozen=True)
class Sample:
    """Encoded rows. `y` holds numbers or positions among the classes, and NaN if unlabelled."""

    X: Any
    y: np.ndarray
    in_target: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(_safe_indexing(self.X, rows), self.y[rows], self.in_target[rows])

    def with_features(self, X: Any) -> Self:
        return replace(self, X=X)

    @property
    def labelled(self) -> Self:
        return self[~np.isnan(self.y)]

    @property
    def source(self) -> Self:
        return self[~self.in_target]

    @property
    def target(self) -> Self:
        return self[self.in_target]


@dataclass(frozen=True)
class Recipe:
    """What to fit, and what all domains' outcomes say about the form of a prediction."""

    estimator: Any
    n_classes: int  # 0 for a numeric outcome
    mean: float
    variance: float
    seed: int


class Learner:
    """Predicts rows × classes of probabilities, or one column of means."""

    def __init__(self, recipe: Recipe, sample: Sample, weights: np.ndarray | None = None) -> None:
        self.recipe, self.sample, self.weights = recipe, sample, weights
        fitting = {}
        if weights is not None and has_fit_parameter(recipe.estimator, "sample_weight"):
            fitting["sample_weight"] = weights
        elif weights is not None:
            rng = np.random.default_rng(recipe.seed)
            sample = sample[rng.choice(len(sample), len(sample), p=weights / weights.sum())]
        outcome = sample.y.astype(int) if recipe.n_classes else sample.y
        self.outcomes = np.unique(outcome)
        self.estimator = None
        if len(self.outcomes) > 1:
            self.estimator = clone(recipe.estimator).fit(sample.X, outcome, **fitting)

    def predict(self, X: Any) -> np.ndarray:
        if self.recipe.n_classes:
            return self._probabilities(X)
        if self.estimator is None:
            return np.full((X.shape[0], 1), np.append(self.outcomes, self.recipe.mean)[0])
        return self.estimator.predict(X).reshape(-1, 1)

    @cached_property
    def noise(self) -> tuple[float, float]:
        """The squared scale and degrees of freedom of a Student-t for a new outcome's error.

        They come from out-of-fold errors, and one more that is the size of the outcome's spread.
        """
        squares = np.zeros(len(self.sample))
        for rest, fold in inner_folds(len(self.sample), self.recipe.seed):
            weights = None if self.weights is None else self.weights[rest]
            predicted = Learner(self.recipe, self.sample[rest], weights).predict(
                self.sample[fold].X
            )
            squares[fold] = (self.sample.y[fold] - predicted[:, 0]) ** 2
        weights = np.ones(len(squares)) if self.weights is None else self.weights
        degrees = 1 + float(weights.sum())
        return float(self.recipe.variance + weights @ squares) / degrees, degrees

    def _probabilities(self, X: Any) -> np.ndarray:
        if self.estimator is None:
            among_seen = 1.0
        elif hasattr(self.estimator, "predict_proba"):
            among_seen = self.estimator.predict_proba(X)
        else:
            among_seen = self.estimator.predict(X)[:, None] == self.outcomes
        # A class that these rows lack gets its share by Laplace's rule, so the log score is finite.
        n_classes = self.recipe.n_classes
        unseen = 1 / (len(self.sample) + n_classes)
        probabilities = np.full((X.shape[0], n_classes), unseen)
        seen_mass = 1 - unseen * (n_classes - len(self.outcomes))
        probabilities[:, self.outcomes] = among_seen * seen_mass
        return probabilities


def inner_folds(n_rows: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Up to five folds, as (training rows, held-out rows), however few the rows."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return [(np.setdiff1d(order, fold), fold) for fold in np.array_split(order, 5) if len(fold)]
