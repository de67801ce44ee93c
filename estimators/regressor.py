"""Every prediction of a numeric outcome, from its distribution under each posterior draw."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows, as_numbers, as_table
from bayes_transfer.inference.checks import require_probability

ROWS_PER_BATCH = 2000

# A SciPy family, and its parameters by name, each broadcasting to draws × rows.
type Outcomes = tuple[Any, dict[str, np.ndarray]]


class Regressor(RegressorMixin, TransferEstimator):
    """Base of the models that predict a number. They supply `_predictive`."""

    def predict(self, X: Any, return_std: bool = False, *, domains: Any = None) -> Any:
        """The posterior predictive mean of each row, and optionally a new observation's sd."""
        means, sds = [], []
        for _, (family, parameters) in self._batches(self._new_rows(X, None, domains)):
            mean = family.mean(**parameters)
            means.append(mean.mean(axis=0))
            if return_std:
                sds.append(np.sqrt(family.var(**parameters).mean(axis=0) + mean.var(axis=0)))
        return (np.concatenate(means), np.concatenate(sds)) if return_std else np.concatenate(means)

    def predict_interval(self, X: Any, prob: float = 0.9, *, domains: Any = None) -> np.ndarray:
        """An equal-tailed interval for a new observation of each row, as rows × 2."""
        require_probability(prob, "prob")
        tails = ((1 - prob) / 2, (1 + prob) / 2)
        return np.concatenate(
            [
                np.column_stack([mixture_quantile(outcomes, tail) for tail in tails])
                for _, outcomes in self._batches(self._new_rows(X, None, domains))
            ]
        )

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new observations, as draws × rows, for totals and differences."""
        batches = self._batches(self._new_rows(X, None, domains))
        rng = self._rng().spawn(1)[0]
        return np.hstack(
            [
                family.rvs(**parameters, size=_shape(parameters), random_state=rng)
                for _, (family, parameters) in batches
            ]
        )

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> np.ndarray:
        """The log posterior predictive density of each row's outcome; NaN if it has none."""
        rows = self._new_rows(X, y, domains)
        outcome = self._outcome(rows)
        densities = []
        for batch, outcomes in self._batches(rows):
            by_draw = log_density_by_draw(outcomes, outcome[batch])
            densities.append(logsumexp(by_draw, axis=0) - np.log(len(by_draw)))
        return np.concatenate(densities)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, domains: Any = None) -> float:
        """R² on the rows that have an outcome."""
        outcome = self._outcome(self._new_rows(X, y, domains))
        known = ~np.isnan(outcome)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        predicted = self.predict(X, domains=domains)
        return r2_score(outcome[known], predicted[known], sample_weight=weights)

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        """From a batch of these rows to their outcomes' distributions, in the user's units.

        Whatever is drawn for a new domain, user or item must be the same in every batch.
        """
        raise NotImplementedError

    def _batches(self, rows: Rows) -> Iterator[tuple[slice, Outcomes]]:
        predictive = self._predictive(rows)
        for start in range(0, len(rows), ROWS_PER_BATCH):
            batch = slice(start, start + ROWS_PER_BATCH)
            yield batch, predictive(batch)

    def _outcome(self, rows: Rows) -> np.ndarray:
        """The outcome as floats, NaN where a row is unlabelled."""
        if rows.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return as_numbers(rows.y, "y")

    def _prior_outcome(self, X: Any) -> Any:
        return np.resize([-1.0, 1.0], as_table(X).shape[0])


def log_density_by_draw(outcomes: Outcomes, y: np.ndarray) -> np.ndarray:
    """Draws × rows: the log density of `y`, or its log probability if it is discrete."""
    family, parameters = outcomes
    density = family.logpmf if isinstance(family, stats.rv_discrete) else family.logpdf
    return density(y, **parameters)


def mixture_quantile(outcomes: Outcomes, level: float) -> np.ndarray:
    """For each row, a quantile of the equal mixture of its draws' distributions."""
    family, parameters = outcomes
    shape = _shape(parameters)
    full = {name: np.broadcast_to(value, shape) for name, value in parameters.items()}

    def excess(point: np.ndarray, row: np.ndarray) -> np.ndarray:
        chosen = {name: value[:, row] for name, value in full.items()}
        return family.cdf(point, **chosen).mean(axis=0) - level

    # The mixture's quantile lies between the least and the greatest of its components'.
    each = family.ppf(level, **parameters)
    low, high = each.min(axis=0), each.max(axis=0)
    rows = np.arange(shape[1])
    if isinstance(family, stats.rv_discrete):
        while (low < high).any():
            middle = np.floor((low + high) / 2)
            reached = excess(middle, rows) >= 0
            low, high = (
                np.where(reached, low, np.minimum(middle + 1, high)),
                np.where(reached, middle, high),
            )
        return high
    found = find_root(excess, (low, high), args=(rows,), tolerances={"fatol": 1e-6})
    return np.where(found.success, found.x, low)


def _shape(parameters: dict[str, np.ndarray]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(value) for value in parameters.values()))
