"""Importance weighting: reweight source rows by p_target(x) / p_source(x).

It assumes that p(y | x) is the same everywhere, and that the sources cover the target's features.
"""

from typing import Any, Literal

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression

from bayes_transfer.blocks.distances import median_gamma
from bayes_transfer.evaluation.baseline import Baseline
from bayes_transfer.evaluation.learner import Learner, Sample

LANDMARKS = 200


class ImportanceWeighted(Baseline):
    """ALL with importance weights on the source rows. It needs target rows, but no target labels.

    Parameters
    ----------
    method
        "classifier" takes the odds of a logistic domain classifier. "kmm" is kernel mean matching
        (Huang et al. 2007).
    max_weight
        The cap on a weight, before the weights (`weights_`) are scaled to a mean of 1.
    """

    method: Literal["classifier", "kmm"] = "classifier"
    max_weight: float = 20.0

    def _learn(self, sample: Sample) -> Learner:
        rows = sample[sample.in_target | ~np.isnan(sample.y)]
        require_both_sides(rows, type(self).__name__)
        if self.method == "kmm":
            ratios = mean_matching_weights(
                rows.X, rows.in_target, self.max_weight, self._recipe.seed
            )
        else:
            ratios = classifier_weights(rows.X, rows.in_target).clip(max=self.max_weight)
        self.weights_ = ratios / ratios.mean()
        weights = np.ones(len(rows))
        weights[~rows.in_target] = self.weights_
        return Learner(self._recipe, rows.labelled, weights[~np.isnan(rows.y)])


def classifier_weights(X: Any, in_target: np.ndarray) -> np.ndarray:
    """(N/M) · P(target | x) / P(source | x) for each of N source rows, given M target rows."""
    log_odds = LogisticRegression(max_iter=1000).fit(X, in_target).decision_function(X)
    return np.exp(log_odds[~in_target]) * (~in_target).sum() / in_target.sum()


def mean_matching_weights(
    X: Any, in_target: np.ndarray, max_weight: float, seed: int = 0
) -> np.ndarray:
    """Weights in [0, max_weight] that bring the sources' mean Gaussian feature to the target's.

    The kernel is approximated from `LANDMARKS` rows, so the cost is linear in the rows. A constant
    feature stands in for the paper's constraint that the weights average about 1. Many weightings
    match equally well, so a ridge, which fades as target rows come in, picks one near 1.
    """
    n_landmarks = min(LANDMARKS, len(in_target))
    embedding = Nystroem(gamma=median_gamma(X), n_components=n_landmarks, random_state=seed)
    features = np.column_stack([embedding.fit_transform(X), np.ones(len(in_target))])
    source = features[~in_target]
    goal = len(source) * features[in_target].mean(axis=0)
    penalty = 1 / in_target.sum()

    def mismatch(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gap, excess = weights @ source - goal, weights - 1
        value = gap @ gap / len(source) + penalty * excess @ excess
        return value, 2 * (source @ gap / len(source) + penalty * excess)

    start, bounds = np.ones(len(source)), Bounds(0, max_weight)
    return minimize(mismatch, start, jac=True, bounds=bounds, options={"maxiter": 200}).x


def require_both_sides(sample: Sample, method: str) -> None:
    if sample.in_target.all() or not sample.in_target.any():
        raise ValueError(f"{method} needs source rows and target rows, labelled or not.")
