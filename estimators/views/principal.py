"""Probabilistic PCA of a view: a pilot fit that starts a factor model, and fills empty cells."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from bayes_transfer.blocks.factor_estimates import varimax
from bayes_transfer.blocks.low_rank_gaussian import condition
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.views.view import padded
from bayes_transfer.inference.limits import require_memory

# Columns that copy one another would otherwise have no noise and an unbounded likelihood.
NOISE_FLOOR = 0.01
_FILLING_ROUNDS = 10


@storable
@dataclass(frozen=True)
class Principal:
    """`loadings`, as columns × factors, and the variance of the noise."""

    loadings: np.ndarray
    noise: float

    @classmethod
    def learn(cls, values: np.ndarray, most_factors: int, sparse: bool) -> Self:
        """`values` are standardised. Half the rows' degrees of freedom are left to the noise."""
        n_factors = max(1, min(most_factors, values.shape[1], len(values) // 2))
        found = cls._of_complete(np.nan_to_num(values), n_factors)
        for _ in range(_FILLING_ROUNDS * np.isnan(values).any()):
            found = cls._of_complete(found.filled(values), n_factors)
        return replace(found, loadings=varimax(found.loadings.T).T) if sparse else found

    @classmethod
    def _of_complete(cls, values: np.ndarray, n_factors: int) -> Self:
        covariance, width = values.T @ values / len(values), values.shape[1]
        size, axes = linalg.eigh(covariance, subset_by_index=(width - n_factors, width - 1))
        left_over = (covariance.trace() - size.sum()) / max(width - n_factors, 1)
        noise = max(left_over if n_factors < width else size[0] / 4, 2 * NOISE_FLOOR)
        return cls((axes * np.sqrt(np.maximum(size - noise, 1e-6)))[:, ::-1], float(noise))

    @property
    def strength(self) -> np.ndarray:
        """From factors to principal components whose variances add up to 1."""
        _, sd, axes = np.linalg.svd(self.loadings, full_matrices=False)
        return axes.T * sd / np.linalg.norm(sd)

    def filled(self, values: np.ndarray) -> np.ndarray:
        """The rows with their conditional means in empty cells."""
        gaps = np.isnan(values)
        if not gaps.any():
            return values
        scores = condition(self.loadings.T, np.full(len(self.loadings), self.noise), values).scores
        return np.where(gaps, scores @ self.loadings.T, values)

    def signal(self, values: np.ndarray) -> np.ndarray:
        """The rows' expected principal components."""
        gram = self.loadings.T @ self.loadings
        scoring = np.linalg.solve(gram + self.noise * np.eye(len(gram)), self.strength)
        return self.filled(values) @ (self.loadings @ scoring)


@dataclass(frozen=True)
class Pilots:
    """Every view's statistics and pilot fit, along the first axis and padded with zeros.

    Attributes
    ----------
    count, width, scatter
        Rows, columns, and the sum of the rows' outer products.
    loadings, strength
        As in `Principal`.
    used
        1 for the loadings that are not padding.
    stiffness
        For each pair of factors, a penalty on turning them that allows about as much movement as
        the rows allow a loading.
    """

    count: np.ndarray
    width: np.ndarray
    scatter: np.ndarray
    loadings: np.ndarray
    strength: np.ndarray
    used: np.ndarray
    stiffness: np.ndarray

    @classmethod
    def of(cls, principals: list[Principal], values: list[np.ndarray]) -> Self:
        count, width = np.array([each.shape for each in values], dtype=float).T.copy()
        require_memory(
            3 * 8 * len(values) * width.max() ** 2,
            f"The statistics of {len(values):,} domains with up to {width.max():,.0f} columns",
            "Use fewer columns, or merge domains.",
        )
        filled = map(Principal.filled, principals, values)
        scatter = padded([each.T @ each for each in filled])
        loadings = padded([each.loadings for each in principals])
        length = (loadings**2).sum(axis=1, keepdims=True) + NOISE_FLOOR
        return cls(
            count,
            width,
            scatter,
            loadings,
            padded([each.strength for each in principals]),
            padded([np.ones_like(each.loadings) for each in principals]),
            count[:, None, None] / (4 * (length + length.mT)),
        )
