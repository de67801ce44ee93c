"""Transfer component analysis: Pan, Tsang, Kwok and Yang (2011)."""

from typing import Any

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler

from bayes_transfer.blocks.distances import median_gamma
from bayes_transfer.evaluation.baseline import Baseline
from bayes_transfer.evaluation.importance import require_both_sides
from bayes_transfer.evaluation.learner import Learner, Sample
from bayes_transfer.inference.checks import Count, Positive


class TCA(Baseline):
    """ALL on features that keep variance but hide the domain. It needs no target labels.

    Parameters
    ----------
    n_components, mu
        How many features to keep, and the penalty on their weights.
    kernel
        "rbf", with the median distance as its bandwidth, or "linear".
    max_rows
        The components are learned from at most this many random rows of each side.
    """

    n_components: Count = 10
    mu: Positive = 1.0
    kernel: str = "rbf"
    max_rows: Count = 500

    def transform(self, X: Any) -> np.ndarray:
        """The standardised transfer components of each row."""
        components = self._components(self._encoded(X))
        return self._scaler.transform(components)

    def _learn(self, sample: Sample) -> Learner:
        require_both_sides(sample, "TCA")
        rng = np.random.default_rng(self._recipe.seed)
        sides = (np.flatnonzero(side) for side in (~sample.in_target, sample.in_target))
        landmarks = sample[np.concatenate([rng.permutation(s)[: self.max_rows] for s in sides])]
        self._landmarks, self._gamma = landmarks.X, median_gamma(landmarks.X)
        self.projection_ = transfer_components(
            self._kernel(landmarks.X), landmarks.in_target, self.n_components, self.mu
        )
        self._scaler = StandardScaler()
        components = self._scaler.fit_transform(self._components(sample.X))
        return Learner(self._recipe, sample.with_features(components).labelled)

    def _predict(self, X: Any) -> np.ndarray:
        return self.learner_.predict(self._scaler.transform(self._components(X)))

    def _components(self, X: Any) -> np.ndarray:
        return self._kernel(X) @ self.projection_

    def _kernel(self, X: Any) -> np.ndarray:
        return pairwise_kernels(
            X, self._landmarks, self.kernel, filter_params=True, gamma=self._gamma
        )


def transfer_components(K: np.ndarray, in_target: np.ndarray, n: int, mu: float) -> np.ndarray:
    """The leading eigenvectors of (KLK + μI)⁻¹ KHK, at most `n`, as columns."""
    gap = K @ np.where(in_target, -1 / in_target.sum(), 1 / (~in_target).sum())
    centred = K - K.mean(axis=0)
    values, vectors = eigh(
        centred.T @ centred,
        np.outer(gap, gap) + mu * np.eye(len(K)),
        subset_by_index=(max(len(K) - n, 0), len(K) - 1),
    )
    # Past the kernel's rank there is only rounding error, which standardising would blow up.
    return vectors[:, values > 1e-10 * values[-1]][:, ::-1]
