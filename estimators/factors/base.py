"""What a fitted factor model offers: scores, densities, imputations and its report."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.factors.checks import engine_for
from bayes_transfer.estimators.factors.draws import FactorDraws
from bayes_transfer.estimators.factors.report import report_factors, usage
from bayes_transfer.estimators.factors.statistics import Measured, MeasurementModel
from bayes_transfer.estimators.frames import Rows, is_frame
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.settings import Settings

PREDICTION_DRAWS = 400
_CELLS_PER_BATCH = 100_000


class FactorModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MeasurementModel):
    """Base of the factor models. They supply `_domain_draws`, and name variables as `FactorDraws`.

    Parameters
    ----------
    n_factors
        The most factors that all domains together may use: by default 10, or 6 with row masks.

    Attributes
    ----------
    components_
        Factors × features, in the user's units: one sd of the factor, where it is strongest.
    factor_usage_
        Domains × factors: the probability that the domain uses the factor.
    """

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Factor scores. A row is about its domain's mean plus its scores times `components_`."""
        given = self._new_rows(X, None, domains)
        scores = np.empty((len(given), len(self._factor_sd)))
        for rows, values, draws in self._batches(given):
            scores[rows] = draws.scores(values) / self._factor_sd
        return scores

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """Fit, and return the factor scores of the same rows."""
        return self.fit(X, domains=domains).transform(X, domains=domains)

    def impute(self, X: Any, return_std: bool = False, *, domains: Any = None) -> Any:
        """A copy of `X` with predictive means in its missing cells.

        With `return_std`, also each measurement's predictive sd, which is 0 where it was observed.
        """
        given = self._new_rows(X, None, domains)
        means, sd = (np.empty((len(given), len(self._table.columns))) for _ in range(2))
        for rows, values, draws in self._batches(given):
            means[rows], sd[rows] = draws.fill(values)
        filled = self._table.filled(X, given.X, means)
        if not return_std:
            return filled
        return filled, pd.DataFrame(sd, filled.index, self._table.names) if is_frame(X) else sd

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log predictive density of each row's observed cells, in the user's units."""
        given = self._new_rows(X, None, domains)
        densities = np.empty(len(given))
        for rows, values, draws in self._batches(given):
            densities[rows] = draws.log_density(values)
        return densities

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The mean of `log_density`."""
        return float(self.log_density(X, domains=domains).mean())

    def covariance(self, domain: Hashable = None) -> pd.DataFrame:
        """The posterior mean covariance of a domain, by default the target, in the user's units."""
        check_is_fitted(self)
        position = self._target if domain is None else self._domain_position(domain)
        if position is None:
            raise ValueError("This model has no single target, so name a domain.")
        _, draws = next(self._gaussians(np.array([position]), self._posterior, PREDICTION_DRAWS))
        loadings = np.vstack(draws.scale[:, :, None] * draws.direction)
        matrix = loadings.T @ loadings / len(draws.scale) + np.diag(draws.noise.mean(axis=0))
        return pd.DataFrame(matrix, self._table.names, self._table.names)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw which domains use which factors."""
        check_is_fitted(self)
        return plots.heat_map(
            self.factor_usage_,
            ax,
            title="Which domains use which factors",
            label="probability of use",
        )

    def _auto_engine(self, data: Measured) -> Settings:
        return engine_for(data.pilot)

    def _learn(self, data: Measured) -> None:
        direction, scale = (flat_draws(self._posterior[name]) for name in ("direction", "scale"))
        variance = scale**2 * (direction**2).mean(axis=2)[:, None]
        domains = self.domains_.rename("domain")
        factors = pd.RangeIndex(scale.shape[2], name="factor")
        self._variance = pd.DataFrame(variance.mean(axis=0), domains, factors)
        self.factor_usage_ = pd.DataFrame(usage(variance), domains, factors)
        self._factor_sd = scale.mean(axis=0).max(axis=0)
        units = self._units.scale * self._units.varies
        self.components_ = direction.mean(axis=0) * np.outer(self._factor_sd, units)

    def _report(self, target: int | None) -> TransferReport:
        names, has_rows, notes = self._table.names, self._moments.count > 0, []
        if target is not None and not has_rows[target]:
            notes.append("The target has no rows yet, so this describes the sources.")
        if self._n_missing:
            notes.append(f"Summed out {self._n_missing:,} missing cells, by EM.")
        if not self._units.varies.all():
            notes.append(f"Constant within every domain: {names[~self._units.varies].tolist()}.")
        if self._table.identifiers:
            notes.append(f"Left out as identifiers: {list(self._table.identifiers)}.")
        return report_factors(
            None if target is None else self.domains_.tolist()[target],
            self.factor_usage_[has_rows],
            self._variance[has_rows],
            pd.DataFrame(self.components_ / self._units.scale, columns=names),
            tuple(notes),
        )

    def _batches(self, given: Rows) -> Iterator[tuple[np.ndarray, np.ndarray, FactorDraws]]:
        """The positions and numbers of some rows of one domain, with its Gaussians."""
        size = max(1000, _CELLS_PER_BATCH // len(self._table.columns))
        for rows, draws in self._gaussians(given.domain, self._posterior, PREDICTION_DRAWS):
            for batch in gen_batches(len(rows), size):
                yield rows[batch], self._table.read(given.X, rows[batch]), draws

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata_["posterior"].to_dataset()

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
