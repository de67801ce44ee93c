"""Many small Dirichlet-multinomial tables, laid end to end in one vector of cells.

With rising(a, n) = a(a + 1)…(a + n − 1), a table's counts n under a Dirichlet prior a have

    log DM(n | a) = Σ_cells log rising(a, n) − log rising(Σa, Σn)

so the likelihood is a signed sum of one kind of term, over nonzero cells and totals only.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel

# From here up, the asymptotic series for digamma is good to ten digits.
_SHIFT = 8


class Tables:
    """Where each table lies in the vector, given the tables' numbers of cells."""

    def __init__(self, sizes: Sequence[int] | np.ndarray) -> None:
        self.sizes = np.asarray(sizes, dtype=np.intp)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.of_cell = np.repeat(np.arange(len(self.sizes)), self.sizes)

    def totals(self, cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(cells, self.starts, axis=-1)

    def normalised(self, cells: np.ndarray) -> np.ndarray:
        return cells / self.totals(cells)[..., self.of_cell]

    def with_totals(self, cells: np.ndarray, sign: int = 1) -> np.ndarray:
        """A value for each term of the likelihood: the cells', then `sign` times the totals'."""
        return np.concatenate([cells, sign * self.totals(cells)], axis=-1)

    def log_evidence(self, priors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Σ over tables of log DM(counts | prior), for each row of `priors`."""
        terms = np.ascontiguousarray(self.with_totals(priors))
        return log_rising_sum_and_gradient(terms[None], self.with_totals(counts, -1)[None])[0][0]

    def at_sticks(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell but the last of a table, its count and that of the cells after it."""
        running, breaks = counts.cumsum(axis=-1), np.flatnonzero(self.later_cells)
        ends = breaks + self.later_cells[breaks]
        return counts[..., breaks], running[..., ends] - running[..., breaks]

    def log_shares(self, sticks: np.ndarray) -> np.ndarray:
        """The log of `broken_sticks`, for arrays with any leading axes."""
        sticks, breaks = (
            sticks.astype(float).clip(1e-300, 1 - 1e-12),
            np.flatnonzero(self.later_cells),
        )
        taken, left = np.zeros((2, *sticks.shape[:-1], len(self.of_cell)))
        taken[..., breaks], left[..., breaks + 1] = np.log(sticks), np.log1p(-sticks)
        left = left.cumsum(axis=-1)
        return taken + left - left[..., self.starts[self.of_cell]]

    @property
    def of_term(self) -> np.ndarray:
        return np.concatenate([self.of_cell, np.arange(len(self.sizes))])

    @property
    def later_cells(self) -> np.ndarray:
        """For each cell, how many follow it in its table."""
        return (self.starts + self.sizes - 1)[self.of_cell] - np.arange(len(self.of_cell))


def broken_sticks(sticks: Any, breaks: Any, first: Any) -> Any:
    """A simplex for each table. It is uniform if each stick is Beta(1, cells left in its table).

    `breaks` lists the cells that have a stick, which is all but the last of each table, and
    `first` gives each cell the first cell of its table.
    """
    nothing = pt.zeros(first.shape)
    left = pt.cumsum(nothing[breaks + 1].set(pt.log1p(-sticks)))
    return pt.exp(nothing[breaks].set(pt.log(sticks)) + left - left[first])


def log_rising_sum(a: Any, n: Any) -> Any:
    """Σ sign(n) log rising(a, |n|) over the last axis, for a of shape (i, j, k) and n (i, k)."""
    return LogRisingSum()(a, n)[0]


@kernel
def log_rising_sum_and_gradient(a: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`log_rising_sum` of arrays, and its derivative by each entry of `a`."""
    sums, gradient = np.zeros(a.shape[:2]), np.zeros(a.shape)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            # Small counts multiply into one ratio, so that few logarithms are needed.
            ratio, total = 1.0, 0.0
            for k in range(a.shape[2]):
                factor, log_rest, slope = _rising(a[i, j, k], abs(n[i, k]))
                if n[i, k] < 0:
                    factor, log_rest, slope = 1 / factor, -log_rest, -slope
                ratio, total, gradient[i, j, k] = ratio * factor, total + log_rest, slope
                if not 1e-100 < ratio < 1e100:
                    ratio, total = 1.0, total + math.log(ratio)
            sums[i, j] = total + math.log(ratio)
    return sums, gradient


@kernel
def _rising(a: float, n: float) -> tuple[float, float, float]:
    """rising(a, n) as factor × exp(log_rest), and the derivative of its logarithm."""
    if n <= _SHIFT and n == int(n):
        product, slope = _short_rising(a, int(n))
        return product, 0.0, slope
    (above, above_slope), (below, below_slope) = (
        _short_rising(a, _SHIFT),
        _short_rising(a + n, _SHIFT),
    )
    log_rest = math.lgamma(a + n + _SHIFT) - math.lgamma(a + _SHIFT)
    slope = _digamma(a + n + _SHIFT) - _digamma(a + _SHIFT)
    return above / below, log_rest, slope + above_slope - below_slope


@kernel
def _short_rising(a: float, n: int) -> tuple[float, float]:
    product, derivative = 1.0, 0.0
    for step in range(n):
        product, derivative = product * (a + step), derivative * (a + step) + product
    return product, derivative / product


@kernel
def _digamma(x: float) -> float:
    y = 1 / (x * x)
    return math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y * (1 / 252 - y / 240)))


class LogRisingSum(FusedOp):
    kernel, n_varying, batch_ndim = log_rising_sum_and_gradient, 1, 2
