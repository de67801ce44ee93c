"""Every prediction of a numeric outcome, from its distribution under each posterior draw."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from bayes_transfer.blocks import mixtures
from bayes_transfer.blocks.mixtures import Outcomes
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows, as_numbers, as_table
from bayes_transfer.estimators.shards import is_dask
from bayes_transfer.inference.checks import require_probability
from bayes_transfer.inference.limits import require_memory

ROWS_PER_BATCH = 2000


class Regressor(RegressorMixin, TransferEstimator):
    """Base of the models that predict a number. They supply `_predictive`, or `_batches`."""

    def predict(self, X: Any, return_std: bool = False, *, domains: Any = None) -> Any:
        """The posterior predictive mean of each row, and optionally a new observation's sd."""
        if is_dask(X):
            meta = pd.DataFrame(columns=["mean", "sd"][: 1 + return_std], dtype=float)
            found = self._lazily("predict", meta, X, domains=domains, return_std=return_std)
            return (found["mean"], found["sd"]) if return_std else found["mean"]
        found = self._moments(self._new_rows(X, None, domains), return_std)
        return tuple(found.T) if return_std else found[:, 0]

    def predict_interval(self, X: Any, prob: float = 0.9, *, domains: Any = None) -> Any:
        """An equal-tailed interval for a new observation of each row, as rows × 2."""
        require_probability(prob, "prob")
        if is_dask(X):
            meta = pd.DataFrame(columns=["lower", "upper"], dtype=float)
            return self._lazily("predict_interval", meta, X, domains=domains, prob=prob)
        rows = self._new_rows(X, None, domains)
        found = np.empty((len(rows), 2))
        for batch, outcomes in self._batches(rows):
            found[batch] = mixtures.quantiles(outcomes, [(1 - prob) / 2, (1 + prob) / 2])
        return found

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new observations, as draws × rows, for totals and differences."""
        rows, rng = self._new_rows(X, None, domains), self._rng().spawn(1)[0]
        found = np.empty(0)
        for batch, outcomes in self._batches(rows):
            family, parameters = outcomes
            draws = family.rvs(**parameters, size=mixtures.shape_of(outcomes), random_state=rng)
            if not found.size:
                what = f"{len(draws):,} draws of {len(rows):,} rows"
                require_memory(8 * len(draws) * len(rows), what, "Pass fewer rows at a time.")
                found = np.empty((len(draws), len(rows)), draws.dtype)
            found[:, batch] = draws
        return found

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> Any:
        """The log posterior predictive density of each row's outcome; NaN if it has none."""
        if is_dask(X):
            return self._lazily("log_density", pd.Series(dtype=float), X, y=y, domains=domains)
        rows = self._new_rows(X, y, domains)
        outcome, found = self._outcome(rows), np.empty(len(rows))
        for batch, outcomes in self._batches(rows):
            found[batch] = mixtures.log_density(outcomes, outcome[batch])
        return found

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

    def _moments(self, rows: Rows, with_sd: bool) -> np.ndarray:
        """Rows × 1 of the predictive mean, or rows × 2 with the sd."""
        found = np.empty((len(rows), 1 + with_sd))
        for batch, outcomes in self._batches(rows):
            found[batch] = mixtures.moments(outcomes, with_sd)
        return found

    def _batches(self, rows: Rows) -> Iterator[tuple[slice | np.ndarray, Outcomes]]:
        """The positions of some rows and their outcomes, until every row has had its turn."""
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
