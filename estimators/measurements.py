"""The base class of factor models: tables of real measurements, with no outcome."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.factor_estimates import Pilot, fit_pilot
from bayes_transfer.estimators import factor_report, plots
from bayes_transfer.estimators.factor_checks import engine_for
from bayes_transfer.estimators.factor_draws import FactorDraws
from bayes_transfer.estimators.frames import Rows, is_frame
from bayes_transfer.estimators.measurement_table import MeasurementTable
from bayes_transfer.estimators.missing_cells import add_rows
from bayes_transfer.estimators.moments import Moments, Units, rows_by_domain
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.updating import Updatable
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.settings import Settings

MAX_FACTORS = 100
PREDICTION_DRAWS = 400
_ROWS_PER_BATCH = 5000


@dataclass(frozen=True)
class Measured:
    """The rows at hand, and the standardised statistics and pilot fit of all rows ever seen."""

    values: np.ndarray
    domain: np.ndarray
    moments: Moments
    pilot: Pilot


class FactorModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Updatable):
    """Base of the factor models. They supply `_domain_draws`, and name variables as `FactorDraws`.

    Parameters
    ----------
    n_factors
        The most factors that all domains together may use.

    Attributes
    ----------
    components_
        Factors × features, in the user's units: one sd of the factor, where it is strongest.
    factor_usage_
        Domains × factors: the probability that the domain uses the factor.
    """

    n_factors: int = 10

    data_kind = "measurements"
    labels_needed = "none"

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Factor scores. A row is about its domain's mean plus its scores times `components_`."""
        values, batches = self._predictive(self._new_rows(X, None, domains))
        scores = np.empty((len(values), len(self._factor_sd)))
        for rows, draws in batches:
            scores[rows] = draws.scores(values[rows])
        return scores / self._factor_sd

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """Fit, and return the factor scores of the same rows."""
        return self.fit(X, domains=domains).transform(X, domains=domains)

    def impute(self, X: Any, return_std: bool = False, *, domains: Any = None) -> Any:
        """A copy of `X` with predictive means in its missing cells.

        With `return_std`, also each measurement's predictive sd, which is 0 where it was observed.
        """
        given = self._new_rows(X, None, domains)
        values, batches = self._predictive(given)
        sd = np.empty_like(values)
        for rows, draws in batches:
            values[rows], sd[rows] = draws.fill(values[rows])
        filled = self._table.filled(X, given.X, values)
        if not return_std:
            return filled
        return filled, pd.DataFrame(sd, filled.index, self._table.names) if is_frame(X) else sd

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log predictive density of each row's observed cells, in the user's units."""
        values, batches = self._predictive(self._new_rows(X, None, domains))
        densities = np.empty(len(values))
        for rows, draws in batches:
            densities[rows] = draws.log_density(values[rows])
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

    def _domain_draws(
        self, draws: xr.Dataset, domain: int, count: float, mean: np.ndarray, at_most: int | None
    ) -> FactorDraws:
        """A domain's standardised Gaussians, given its rows' count and mean. It may be new."""
        raise NotImplementedError

    def _encode(self, rows: Rows) -> Measured:
        if not isinstance(self.n_factors, Integral) or not 1 <= self.n_factors <= MAX_FACTORS:
            raise ValueError(
                f"n_factors must be a whole number from 1 to {MAX_FACTORS}, not {self.n_factors!r}."
            )
        self._table = MeasurementTable.learn(rows.X)
        self._moments, self._n_missing = Moments.empty(0, len(self._table.columns)), 0
        return self._encode_more(rows)

    def _encode_more(self, rows: Rows) -> Measured:
        n_domains, n_features = len(self.domains_), len(self._table.columns)
        require_memory(
            8 * 8 * n_domains * n_features**2,
            f"The statistics of {n_features:,} columns in {n_domains:,} domains",
            "Use fewer columns, or merge domains.",
        )
        values = self._table.read(rows.X)
        missing = np.isnan(values)
        if not self._moments.count.any() and missing.all(axis=0).any():
            empty = self._table.names[missing.all(axis=0)].tolist()
            raise ValueError(f"Columns {empty} have no values. Drop them.")
        self._n_missing += int(missing.sum())
        earlier = self._moments.widened(n_domains)
        self._moments = add_rows(earlier, values, rows.domain, self.n_factors)
        self._units = Units.of(self._moments)
        standard = self._units.standardise(self._moments)
        pilot = fit_pilot(standard.scatter, standard.count, self.n_factors)
        return Measured(values, rows.domain, standard, pilot)

    def _auto_engine(self, data: Measured) -> Settings:
        return engine_for(data.pilot)

    def _learn(self, data: Measured) -> None:
        direction, scale = (flat_draws(self._posterior[name]) for name in ("direction", "scale"))
        variance = scale**2 * (direction**2).mean(axis=2)[:, None]
        domains = self.domains_.rename("domain")
        factors = pd.RangeIndex(scale.shape[2], name="factor")
        self._variance = pd.DataFrame(variance.mean(axis=0), domains, factors)
        self.factor_usage_ = pd.DataFrame(factor_report.usage(variance), domains, factors)
        self._factor_sd = scale.mean(axis=0).max(axis=0)
        units = self._units.scale * self._units.varies
        self.components_ = direction.mean(axis=0) * np.outer(self._factor_sd, units)

    def _report(self, target: int | None) -> TransferReport:
        names, notes = self._table.names, []
        if self._n_missing:
            notes.append(f"Summed out {self._n_missing:,} missing cells, by EM.")
        if not self._units.varies.all():
            notes.append(f"Constant within every domain: {names[~self._units.varies].tolist()}.")
        if self._table.identifiers:
            notes.append(f"Left out as identifiers: {list(self._table.identifiers)}.")
        return factor_report.report_factors(
            None if target is None else self.domains_.tolist()[target],
            self.factor_usage_,
            self._variance,
            pd.DataFrame(self.components_ / self._units.scale, columns=names),
            tuple(notes),
        )

    def _predictive(
        self, rows: Rows
    ) -> tuple[np.ndarray, Iterator[tuple[np.ndarray, FactorDraws]]]:
        """The rows as numbers, and batches of their positions with their domain's Gaussians."""
        return self._table.read(rows.X), (
            (positions[batch], draws)
            for positions, draws in self._gaussians(rows.domain, self._posterior, PREDICTION_DRAWS)
            for batch in gen_batches(len(positions), _ROWS_PER_BATCH)
        )

    def _gaussians(
        self, domain: np.ndarray, draws: xr.Dataset, at_most: int | None = None, prior: bool = False
    ) -> Iterator[tuple[np.ndarray, FactorDraws]]:
        """The positions of each domain's rows, with its Gaussians in the user's units."""
        count, mean = self._moments.count, self._units.standard_means(self._moments)
        for position, rows in rows_by_domain(domain).items():
            seen = not prior and position < len(count)
            statistics = (count[position], mean[position]) if seen else (0, np.zeros_like(mean[0]))
            gaussians = self._domain_draws(draws, position, *statistics, at_most)
            if not prior:
                # Columns are centred on the mean of all rows, which is itself only so certain.
                doubt = np.maximum(gaussians.mean_doubt, 1 / count.sum())
                gaussians = replace(gaussians, mean_doubt=doubt)
            yield rows, gaussians.in_units(self._units)

    def _observed(self, data: Measured) -> np.ndarray:
        return data.values

    def _log_likelihood(self, data: Measured, draws: xr.Dataset) -> np.ndarray:
        found = np.empty((draws.sizes["chain"] * draws.sizes["draw"], len(data.values)))
        rng = self._rng()
        for rows, gaussians in self._gaussians(data.domain, draws):
            found[:, rows] = gaussians.with_drawn_mean(rng).log_likelihood(data.values[rows])
        return found.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _replicate(
        self, data: Measured, draws: xr.Dataset, rng: np.random.Generator, prior: bool = False
    ) -> np.ndarray:
        shape = (draws.sizes["chain"] * draws.sizes["draw"], *data.values.shape)
        require_memory(4 * 8 * math.prod(shape), "Predictive draws", "Ask for fewer draws.")
        found = np.empty(shape)
        for rows, gaussians in self._gaussians(data.domain, draws, prior=prior):
            found[:, rows] = gaussians.sample(len(rows), rng)
        found[:, np.isnan(data.values)] = np.nan
        return found.reshape(draws.sizes["chain"], draws.sizes["draw"], *data.values.shape)

    def _replicate_prior(
        self, data: Measured, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        return self._replicate(data, draws, rng, prior=True)

    def _resimulate(self, data: Measured, draw: xr.Dataset, rng: np.random.Generator) -> Measured:
        values = self._replicate_prior(data, draw, rng)[0, 0]
        empty = Moments.empty(*data.moments.mean.shape)
        moments = self._units.standardise(add_rows(empty, values, data.domain, self.n_factors))
        return replace(data, values=values, moments=moments)

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata_["posterior"].to_dataset()

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
