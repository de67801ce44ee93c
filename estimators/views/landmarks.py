"""A view's rows as uncorrelated features, from their kernel with a few landmarks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from bayes_transfer.estimators.storage import storable

N_LANDMARKS = 100
KERNELS = ("rbf", "linear")
_VARIANCE_KEPT = 0.995


@storable
@dataclass(frozen=True)
class Landmarks:
    """Nyström's features, on their principal axes, with variances that add up to 1.

    Independent normal weights on them make a Gaussian process with the kernel. The `points` are
    drawn from a Gaussian with the rows' covariance, so that a saved model holds no row.
    """

    kernel: str
    gamma: float
    points: np.ndarray
    basis: np.ndarray
    centre: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, kernel: str, width: float, rng: np.random.Generator) -> Self:
        """`values` are standardised. An empty cell counts as its column's mean."""
        rows = np.nan_to_num(values)
        gamma = 1 / (2 * width**2 * (rows.var(axis=0).sum() or 1))
        points = rng.normal(0, len(rows) ** -0.5, (N_LANDMARKS, len(rows))) @ rows
        plain = cls(kernel, gamma, points, np.eye(N_LANDMARKS), np.zeros(N_LANDMARKS))
        size, axes = np.linalg.eigh(plain.features(points))
        clear = size > 1e-9 * size[-1]
        whitening = axes * clear / np.sqrt(np.where(clear, size, 1))

        similarity = plain.features(rows)
        centre = similarity.mean(axis=0)
        _, sd, axes = np.linalg.svd((similarity - centre) @ whitening, full_matrices=False)
        variance = np.cumsum(sd**2) / len(rows)
        kept = axes[: 1 + np.searchsorted(variance, _VARIANCE_KEPT * variance[-1])]
        basis = whitening @ kept.T / np.sqrt(max(variance[-1], 1e-12))
        return replace(plain, basis=basis, centre=centre)

    def features(self, values: np.ndarray) -> np.ndarray:
        similarity = pairwise_kernels(
            np.nan_to_num(values), self.points, self.kernel, filter_params=True, gamma=self.gamma
        )
        return (similarity - self.centre) @ self.basis
