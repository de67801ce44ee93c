"""Each domain's count, mean and scatter: all that a Gaussian model needs of its rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.storage import storable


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
        # Rounding removes the last trace of the units, which would set a sampler on another path.
        return Moments(count, self.standard_means(moments).round(8), scatter.round(6))

    def standard_rows(self, values: np.ndarray) -> np.ndarray:
        """A column that never varies says nothing of the factors, and is NaN."""
        return np.where(self.varies, (values - self.centre) / self.scale, np.nan).round(8)

    def standard_means(self, moments: Moments) -> np.ndarray:
        return np.where(moments.count[:, None] > 0, (moments.mean - self.centre) / self.scale, 0.0)
