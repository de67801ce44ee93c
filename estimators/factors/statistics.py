"""From a table to the statistics that a factor model is fitted to, and from draws back to rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from sklearn.utils import Tags

from bayes_transfer.blocks.factor_estimates import Pilot, fit_pilot
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.factors.draws import FactorDraws
from bayes_transfer.estimators.factors.missing_cells import add_rows
from bayes_transfer.estimators.factors.moments import Moments, Units
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.measurements import MeasurementTable
from bayes_transfer.estimators.updating import Updatable
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import Values, flat_values
from bayes_transfer.inference.limits import require_memory


@dataclass(frozen=True)
class Measured:
    """The rows at hand, and the standardised statistics and pilot fit of all rows ever seen."""

    values: np.ndarray
    domain: np.ndarray
    moments: Moments
    pilot: Pilot


class MeasurementModel(Updatable):
    """Keeps each domain's statistics, so that a saved model can take more rows."""

    n_factors: int | None = None

    data_kind = "measurements"
    labels_needed = "none"

    def _domain_draws(
        self, draws: Values, domain: int, count: float, mean: np.ndarray
    ) -> FactorDraws:
        """A domain's standardised Gaussians, given its rows' count and mean. It may be new."""
        raise NotImplementedError

    def _factor_counts(self) -> tuple[int, int]:
        """The default for `n_factors`, and its limit."""
        return 10, 100

    @property
    def _n_factors(self) -> int:
        return self._factor_counts()[0] if self.n_factors is None else self.n_factors

    def _encode(self, rows: Rows) -> Measured:
        require_count(self._n_factors, "n_factors", most=self._factor_counts()[1])
        self._table: MeasurementTable = MeasurementTable.learn(rows.X)
        self._moments: Moments = Moments.empty(0, len(self._table.columns))
        self._n_missing: int = 0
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
        self._moments = add_rows(earlier, values, rows.domain, self._n_factors)
        self._units = Units.of(self._moments)
        standard = self._units.standardise(self._moments)
        pilot = fit_pilot(standard.scatter, standard.count, self._n_factors)
        return Measured(values, rows.domain, standard, pilot)

    def _gaussians(
        self, domain: np.ndarray, draws: xr.Dataset, at_most: int | None = None, prior: bool = False
    ) -> Iterator[tuple[np.ndarray, FactorDraws]]:
        """The positions of each domain's rows, with its Gaussians in the user's units."""
        count, mean = self._moments.count, self._units.standard_means(self._moments)
        flat = flat_values(draws, at_most)
        for position, rows in rows_by_domain(domain).items():
            seen = not prior and position < len(count)
            n, average = (count[position], mean[position]) if seen else (0, np.zeros_like(mean[0]))
            gaussians = self._domain_draws(flat, position, n, average)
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
        moments = self._units.standardise(add_rows(empty, values, data.domain, self._n_factors))
        return replace(data, values=values, moments=moments)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
