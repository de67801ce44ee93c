"""Each domain's X'X, X'y and y'y, to the last digit the same in whatever order rows are added.

Every sum carries its rounding error beside it (Knuth's two-sum). So a fit does not depend on how
its rows are partitioned, although a sampler turns any difference at all into other draws.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_transfer.blocks.kernels import kernel
from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.sites import Array, Sites

# The least noise that normal outcomes are granted, in units: an exact fit must keep some spread.
_LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class Products:
    """Each domain's rows, and the lower triangle of its products of [X, y] as a sum of two."""

    count: Array
    rounded: Array
    error: Array

    @classmethod
    def of(cls, family: Family, X: Array, y: Array, domain: Array, n_domains: int) -> Self:
        """Rows whose outcome is NaN are skipped."""
        rounded, error = np.zeros((2, n_domains, X.shape[1] + 1, X.shape[1] + 1))
        X, domain = np.require(X, float, ["C", "W"]), np.require(domain, np.intp, ["C", "W"])
        _add_products(X, y - family.centre, domain, rounded, error)
        return cls(np.bincount(domain, ~np.isnan(y), n_domains), rounded, error)

    def __add__(self, other: Self) -> Self:
        total, lost = _two_sum.py_func(self.rounded, other.rounded)
        return type(self)(self.count + other.count, total, self.error + other.error + lost)

    def as_sites(self, family: Family) -> Sites:
        lower = self.rounded + self.error
        full = lower + np.tril(lower, -1).mT
        squares = full[:, -1, -1] + self.count * (_LEAST_NOISE * family.unit) ** 2
        no_sigma_site = np.zeros((2, len(full)))
        return Sites(full[:, :-1, :-1], full[:, -1, :-1], -squares / 2, self.count, *no_sigma_site)


@kernel(inline="always")
def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    total = first + second
    part = total - first
    return total, (first - (total - part)) + (second - part)


@kernel
def _add_products(X: Array, y: Array, domain: Array, rounded: Array, error: Array) -> None:
    width = X.shape[1]
    for i in range(len(y)):
        if np.isnan(y[i]):
            continue
        d = np.uint64(domain[i])
        for a in range(width + 1):
            value = X[i, a] if a < width else y[i]
            for b in range(np.uint64(min(a + 1, width))):
                rounded[d, a, b], lost = _two_sum(rounded[d, a, b], value * X[i, b])
                error[d, a, b] += lost
        rounded[d, width, width], lost = _two_sum(rounded[d, width, width], y[i] * y[i])
        error[d, width, width] += lost
