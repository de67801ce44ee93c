"""Exact cuts between bins of equal size, for columns whose values may lie on many machines."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_transfer.estimators.shards import Shards

# A numeric column with no more distinct values than this keeps each as a level.
FEW_VALUES = 12
# Cuts avoid the midpoint, where a round number first met at prediction would often fall.
_OFF_CENTRE = 0.49731
_CELLS_PER_PASS = 16_384


def learn_edges(columns: Shards, n_columns: int, n_bins: int) -> list[np.ndarray]:
    """Each column's cuts. A part is a list of columns, each sorted and with nothing missing.

    Each pass counts the values on a grid, and splits the cells that hold a wanted quantile, until
    those hold one value each. That usually takes four or five passes.
    """
    grids = [np.empty(0)] * n_columns
    while True:
        found = columns.sum(_histograms, grids) if n_columns else []
        if all(each.is_fine_enough(n_bins) for each in found):
            return [each.edges(n_bins) for each in found]
        grids = [each.finer_grid(n_bins) for each in found]


@dataclass(frozen=True)
class _Histogram:
    """The cells of a grid that hold values: the least and greatest in each, and how many."""

    cell: np.ndarray
    low: np.ndarray
    high: np.ndarray
    count: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, grid: np.ndarray) -> Self:
        starts = np.r_[0, np.searchsorted(values, grid), len(values)]
        cell = np.flatnonzero(np.diff(starts))
        return cls(cell, values[starts[cell]], values[starts[cell + 1] - 1], np.diff(starts)[cell])

    def __add__(self, other: Self) -> Self:
        both = np.append(self.cell, other.cell)
        order = np.argsort(both)
        cell, firsts = np.unique(both[order], return_index=True)
        return type(self)(
            cell,
            np.minimum.reduceat(np.append(self.low, other.low)[order], firsts),
            np.maximum.reduceat(np.append(self.high, other.high)[order], firsts),
            np.add.reduceat(np.append(self.count, other.count)[order], firsts),
        )

    def is_fine_enough(self, n_bins: int) -> bool:
        return bool((self.low == self.high)[self._wanted(n_bins)].all())

    def finer_grid(self, n_bins: int) -> np.ndarray:
        wanted = self._wanted(n_bins)
        low, high = self.low[wanted], self.high[wanted]
        finer = np.linspace(low, high, 2 + _CELLS_PER_PASS // max(1, len(wanted))).ravel()
        # The first few cells stay apart, so that many values never pass for few.
        apart = self.low[: 1 + max(FEW_VALUES, n_bins)]
        return np.unique(np.r_[apart, finer, np.nextafter(high, np.inf)])

    def edges(self, n_bins: int) -> np.ndarray:
        """Cuts between distinct values, so that a change of units moves no value across one."""
        between = self.high[:-1] + (self.low[1:] - self.high[:-1]) * _OFF_CENTRE
        if len(self.cell) <= max(FEW_VALUES, n_bins):
            return between
        below = self._shares[:-1]
        nearest = [np.abs(below - share).argmin() for share in np.arange(1, n_bins) / n_bins]
        return between[np.unique(nearest)]

    def _wanted(self, n_bins: int) -> np.ndarray:
        if len(self.cell) <= max(FEW_VALUES, n_bins):
            return np.arange(len(self.cell))
        return np.unique(np.searchsorted(self._shares, np.arange(1, n_bins) / n_bins))

    @property
    def _shares(self) -> np.ndarray:
        return np.cumsum(self.count) / self.count.sum()


def _histograms(columns: list[np.ndarray], grids: list[np.ndarray]) -> list[_Histogram]:
    return list(map(_Histogram.of, columns, grids))
