"""One variable's share of the approximate posterior, and its update."""

from typing import Any

import numba
import numpy as np

_TINY = np.finfo(np.float32).tiny


class Simplex:
    """Dirichlet(prior + counts) along the last axis, and the point where the next sweep looks.

    `own` is the share of each count that tokens gave to themselves. With `column_major` the last
    axis varies slowest in memory, which is how the kernel reads a table of word probabilities.
    """

    def __init__(self, point: np.ndarray, column_major: bool) -> None:
        self.shape, self._column_major = point.shape, column_major
        self._point = self._stored(point).copy()
        self._counts, self._own = np.zeros_like(self._point), np.zeros_like(self._point)
        _normalise(self._point, column_major)
        self.point, self.counts, self.own = map(
            self._shaped, (self._point, self._counts, self._own)
        )

    def set_prior(self, prior: np.ndarray) -> None:
        self.prior = prior
        uniform = prior.min() == prior.max()
        self._prior = prior.flat[:1].astype(np.float32) if uniform else self._stored(prior).ravel()

    def step(self, gradient: np.ndarray, momentum: float, probed: bool) -> tuple[float, float]:
        """Move to the counts `point * gradient`; return how far they moved, and their total.

        If `probed`, `own` holds the root of the tokens' summed squared responsibilities.
        """
        arrays = (self._point, self._stored(gradient), self._counts, self._own)
        moved = _step(*(each.ravel() for each in arrays), self._prior, np.float32(momentum), probed)
        _normalise(self._point, self._column_major)
        return moved

    def look_at(self, counts: np.ndarray, own: Any = 0.0) -> None:
        """Put the point where these counts would have it."""
        self.point[...] = self.prior + counts * (1 - own)
        _normalise(self._point, self._column_major)

    def parameters(self) -> np.ndarray:
        return (self.prior + self.counts).astype(np.float32, copy=False)

    def _stored(self, array: np.ndarray) -> np.ndarray:
        table = np.broadcast_to(array, self.shape).reshape(-1, self.shape[-1])
        return np.ascontiguousarray(table.T if self._column_major else table, dtype=np.float32)

    def _shaped(self, stored: np.ndarray) -> np.ndarray:
        return (stored.T if self._column_major else stored).reshape(self.shape)


class Gamma:
    """Gamma(shape, rate) for a variable that scales concentrations. Its point is its mean."""

    def __init__(self, prior: np.ndarray, shape: tuple[int, ...]) -> None:
        self._prior = np.broadcast_to(prior, (*shape, 2))
        self.point = np.zeros(shape, np.float32)
        self.update(np.zeros(shape), np.zeros(shape))

    def update(self, tables: np.ndarray, exposure: np.ndarray) -> None:
        self._parameters = self._prior + np.stack([tables, exposure], axis=-1)
        self.point[...] = self._parameters[..., 0] / self._parameters[..., 1]

    def parameters(self) -> np.ndarray:
        return self._parameters.astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _step(
    point: np.ndarray,
    gradient: np.ndarray,
    counts: np.ndarray,
    own: np.ndarray,
    prior: np.ndarray,
    momentum: np.float32,
    probed: bool,
) -> tuple[float, float]:
    one, quarter = np.float32(1), np.float32(0.25)
    moved = total = np.float32(0)
    uniform, first = len(prior) == 1, prior[0]
    for entry in range(len(point)):
        count = point[entry] * gradient[entry]
        change = count - counts[entry]
        counts[entry] = count
        moved += abs(change)
        total += count
        if probed:
            share = own[entry] / (count + _TINY)
            own[entry] = share * share if abs(share) < one else one
        ahead = count + momentum * change
        ahead = ahead if ahead > quarter * count else quarter * count
        point[entry] = (first if uniform else prior[entry]) + (one - own[entry]) * ahead
    return float(moved), float(total)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _normalise(table: np.ndarray, by_column: bool) -> None:
    n_rows, n_columns = table.shape
    if not by_column:
        for row in range(n_rows):
            total = np.float32(0)
            for column in range(n_columns):
                total += table[row, column]
            scale = np.float32(1) / total
            for column in range(n_columns):
                table[row, column] *= scale
        return
    totals = np.zeros(n_columns)
    for row in range(n_rows):
        for column in range(n_columns):
            totals[column] += table[row, column]
    scales = (1 / totals).astype(np.float32)
    for row in range(n_rows):
        for column in range(n_columns):
            table[row, column] *= scales[column]
