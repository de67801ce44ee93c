"""Each domain's count, mean and scatter: all that a Gaussian model needs of its rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from bayes_transfer.blocks.factor_estimates import fit_factors
from bayes_transfer.estimators.storage import storable

_MAX_EM_ROUNDS = 30
# While gaps are filled, the pooled fit weighs this many rows per feature in a domain's covariance.
_POOLED_ROWS = 5
_CELLS_PER_BATCH = 2**22


@storable
@dataclass(frozen=True)
class Moments:
    """Sufficient statistics, with domains along the first axis.

    Attributes
    ----------
    count
        Rows, where a row with missing cells counts as the share of it that was observed.
    mean, scatter
        The mean, and the sum of outer products of deviations from it.
    """

    count: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def empty(cls, n_domains: int, n_features: int) -> Self:
        shape = (n_domains, n_features)
        return cls(np.zeros(n_domains), np.zeros(shape), np.zeros((*shape, n_features)))

    @classmethod
    def of_complete(cls, values: np.ndarray, domain: np.ndarray, n_domains: int) -> Self:
        found = cls.empty(n_domains, values.shape[1])
        for position, rows in rows_by_domain(domain).items():
            # Measured from one of its rows, a constant column has no rounding error.
            offsets = values[rows] - values[rows[0]]
            deviations = offsets - offsets.mean(axis=0)
            found.count[position] = len(rows)
            found.mean[position] = values[rows[0]] + offsets.mean(axis=0)
            found.scatter[position] = deviations.T @ deviations
        return found

    def __add__(self, other: Self) -> Self:
        count = self.count + other.count
        share = np.divide(other.count, count, out=np.zeros(len(count)), where=count > 0)
        gap = other.mean - self.mean
        between = np.einsum("d,di,dj->dij", self.count * share, gap, gap)
        return type(self)(
            count, self.mean + share[:, None] * gap, self.scatter + other.scatter + between
        )

    def widened(self, n_domains: int) -> Self:
        """The same, followed by domains with no rows."""
        extra = (0, n_domains - len(self.count))
        return type(self)(
            np.pad(self.count, extra),
            np.pad(self.mean, (extra, (0, 0))),
            np.pad(self.scatter, (extra, (0, 0), (0, 0))),
        )

    def with_rows(self, values: np.ndarray, domain: np.ndarray, n_factors: int) -> Self:
        """These statistics and those of more rows, whose NaN cells are summed out by EM."""
        missing = np.isnan(values)
        if not missing.any():
            return self + self.of_complete(values, domain, len(self.count))
        kept = ~missing.all(axis=1)
        values, domain = values[kept], domain[kept]
        current = self + self.of_complete(
            self._mean_filled(values, domain), domain, len(self.count)
        )
        for _ in range(_MAX_EM_ROUNDS):
            previous, current = current, self + current._expected(values, domain, n_factors)
            units = Units.of(current)
            before, after = units.standardise(previous), units.standardise(current)
            change = np.abs(after._covariance() - before._covariance()).max(axis=(1, 2))
            # Far below sampling error, which is about 1 / √count.
            if (change * np.sqrt(current.count) < 0.1).all():
                break
        return current

    def _covariance(self) -> np.ndarray:
        return self.scatter / np.maximum(self.count, 1)[:, None, None]

    def _mean_filled(self, values: np.ndarray, domain: np.ndarray) -> np.ndarray:
        """Gaps take their domain's mean of the column, or else that of all domains."""
        seen = ~np.isnan(values)
        counts = np.repeat(self.count[:, None], values.shape[1], axis=1)
        origin = np.where(seen.any(axis=0), np.fmax.reduce(values, initial=-np.inf), self.mean[0])
        totals = counts * (self.mean - origin)
        np.add.at(counts, domain, seen)
        np.add.at(totals, domain, np.where(seen, values - origin, 0))
        pooled = np.tile(totals.sum(axis=0) / counts.sum(axis=0), (len(counts), 1))
        means = origin + np.divide(totals, counts, out=pooled, where=counts > 0)
        return np.where(seen, values, means[domain])

    def _expected(self, values: np.ndarray, domain: np.ndarray, n_factors: int) -> Self:
        """The expected statistics of rows with gaps, under Gaussians estimated from these."""
        units = Units.of(self)
        standard = units.standardise(self)
        total = self.count.sum()
        loadings, noise = fit_factors(standard.scatter.sum(axis=0) / total, total, n_factors)
        weight = _POOLED_ROWS * len(noise)
        pooled = weight * (loadings.T @ loadings + np.diag(noise))
        spread = units.scale * units.varies
        filled, doubt = values.copy(), np.zeros_like(self.scatter)
        for position, rows in rows_by_domain(domain).items():
            covariance = (standard.scatter[position] + pooled) / (self.count[position] + weight)
            centred = (values[rows] - self.mean[position]) / units.scale
            guesses, doubt[position] = fill_gaps(centred, np.linalg.inv(covariance))
            filled[rows] = np.where(
                np.isnan(centred), self.mean[position] + guesses * spread, values[rows]
            )
        whole = self.of_complete(filled, domain, len(self.count))
        count = np.bincount(domain, (~np.isnan(values)).mean(axis=1), len(self.count))
        share = (count / np.maximum(whole.count, 1))[:, None, None]
        return type(self)(
            count, whole.mean, share * (whole.scatter + doubt * np.outer(spread, spread))
        )


@storable
@dataclass(frozen=True)
class Units:
    """One centre and scale per column for all domains, so that shared loadings stay shared.

    The scale is the pooled sd within domains. A column that `varies` in none of them is scaled by
    its sd between domains, or else by its size, and is modelled as noise on that scale.
    """

    centre: np.ndarray
    scale: np.ndarray
    varies: np.ndarray

    @classmethod
    def of(cls, moments: Moments) -> Self:
        weights = moments.count / moments.count.sum()
        largest = moments.mean[weights.argmax()]
        centre = largest + weights @ (moments.mean - largest)
        within = np.sqrt(np.einsum("dii->i", moments.scatter) / moments.count.sum())
        between = np.sqrt(weights @ (moments.mean - centre) ** 2)
        rounding = 1e-14 * np.abs(centre)
        choices = [within, between, np.abs(centre)]
        scale = np.select([choice > rounding for choice in choices], choices, default=1.0)
        return cls(centre, scale, within > rounding)

    def standardise(self, moments: Moments) -> Moments:
        count = moments.count
        scatter = moments.scatter / np.outer(self.scale, self.scale)
        scatter += count[:, None, None] * np.diag(~self.varies)
        return Moments(count, self.standard_means(moments), scatter)

    def standard_means(self, moments: Moments) -> np.ndarray:
        return np.where(moments.count[:, None] > 0, (moments.mean - self.centre) / self.scale, 0.0)


def rows_by_domain(domain: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(domain, kind="stable")
    present, starts = np.unique(domain[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts)[1:], strict=True))


def fill_gaps(centred: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian rows with NaN replaced by conditional means, and their summed conditional covariance."""
    missing = np.isnan(centred)
    filled, doubt = np.where(missing, 0.0, centred), np.zeros_like(precision)
    pull, n_gaps = filled @ precision, missing.sum(axis=1)
    for size in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == size)
        for batch in gen_batches(len(alike), max(1, int(_CELLS_PER_BATCH // size**2))):
            rows = alike[batch, None]
            gaps = np.nonzero(missing[alike[batch]])[1].reshape(-1, size)
            pairs = gaps[:, :, None], gaps[:, None, :]
            covariance = np.linalg.inv(precision[pairs])
            filled[rows, gaps] = -np.einsum("nij,nj->ni", covariance, pull[rows, gaps])
            np.add.at(doubt, pairs, covariance)
    return filled, doubt
