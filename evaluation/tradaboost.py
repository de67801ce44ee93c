"""TrAdaBoost: Dai, Yang, Xue and Yu (2007); for regression, Pardoe and Stone's (2010) errors."""

from typing import Any

import numpy as np

from bayes_transfer.evaluation.baseline import Baseline
from bayes_transfer.evaluation.learner import Learner, Sample
from bayes_transfer.inference.checks import Count


class TrAdaBoost(Baseline):
    """Boosting that weights up the target rows it gets wrong, and down the source rows.

    The later half of the `n_rounds` learners predict, weighted by log(1/β). Deviations: their
    probabilities or means are averaged, where the papers take a vote or a median; and a round
    whose target error is 0, or over ½, counts as just inside those bounds and does not end the fit.
    Boosting makes the probabilities overconfident, so judge it by accuracy too.
    """

    n_rounds: Count = 20

    def _learn(self, sample: Sample) -> Learner:
        rows = sample.labelled
        if not (len(rows.source) and len(rows.target)):
            raise ValueError("TrAdaBoost needs labelled rows of both the sources and the target.")
        source_beta = 1 / (1 + np.sqrt(2 * np.log(len(rows.source)) / self.n_rounds))
        weights = np.ones(len(rows))
        learners, votes = [], []
        for _ in range(self.n_rounds):
            learners.append(Learner(self._recipe, rows, weights))
            errors = self._errors(learners[-1].predict(rows.X), rows.y)
            target_error = np.average(errors, weights=weights * rows.in_target)
            target_error = np.clip(target_error, 0.5 / (1 + rows.in_target.sum()), 0.499)
            target_beta = target_error / (1 - target_error)
            votes.append(-np.log(target_beta))
            weights = weights * np.where(rows.in_target, 1 / target_beta, source_beta) ** errors
            weights /= weights.mean()
        self.weights_ = weights
        self._learners, self._votes = learners[self.n_rounds // 2 :], votes[self.n_rounds // 2 :]
        return learners[-1]

    def _errors(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self._recipe.n_classes:
            return (predicted.argmax(axis=1) != y).astype(float)
        misses = np.abs(predicted[:, 0] - y)
        return misses / (misses.max() or 1.0)

    def _predict(self, X: Any) -> np.ndarray:
        return np.average([each.predict(X) for each in self._learners], 0, self._votes)
