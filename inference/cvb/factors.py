"""One variable's share of the approximate posterior, and its update."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import digamma

from bayes_transfer.inference.cvb import loops

# A piece of a simplex is stepped and normalised while it is in the cache.
_ENTRIES_PER_PIECE = 2**18
_FIRST_STEP, _LEAST_STEP = 0.05, 1e-4
_GROWTH, _SHRINKAGE = np.float32(1.2), np.float32(0.5)


class Simplex:
    """Dirichlet(prior + counts) along the last axis, and the point where the next sweep looks.

    Attributes
    ----------
    prior, rows
        The concentration is `prior[rows]`, or without `rows` it is `prior`, broadcast.
    """

    def __init__(self, point: np.ndarray, order: np.ndarray, rows: np.ndarray | None) -> None:
        """`order` lists the axes from the slowest in memory to the fastest."""
        self.shape, self.rows, self._order = point.shape, rows, order
        self._point = np.array(point.transpose(order), np.float32, order="C")
        self._counts, self._own = (np.zeros(self._point.shape, np.float32) for _ in range(2))
        self._axes = tuple(order.argsort().tolist())
        self._normalise()

    @property
    def point(self) -> np.ndarray:
        return self._point.transpose(self._axes)

    @property
    def counts(self) -> np.ndarray:
        return self._counts.transpose(self._axes)

    @property
    def own(self) -> np.ndarray:
        """The share of each count that tokens gave to themselves."""
        return self._own.transpose(self._axes)

    def set_prior(self, prior: np.ndarray) -> None:
        """A prior without axes is the same for every entry, which is faster."""
        self.prior = prior.reshape((1,) * (len(self.shape) - prior.ndim) + prior.shape)
        # The loops take lines along the slowest axis, and for each a line of the prior.
        stored = self.prior.transpose(self._order)
        n_lines, *line = self._point.shape if prior.ndim else (1,) * stored.ndim
        table = np.require(np.broadcast_to(stored, (len(stored), *line)), np.float32, ["C", "W"])
        self._table = table.reshape(len(stored), -1)
        self._lines = np.arange(n_lines) % len(stored) if self.rows is None else self.rows

    def steps(
        self, gradient: np.ndarray, momentum: float, probed: bool
    ) -> list[Callable[[], tuple[float, float]]]:
        """Jobs that move to the counts `point * gradient`, each in a piece of the variable.

        A job returns how far its counts moved, and their total. If `probed`, `own` holds the sum
        of the tokens' squared gradients.
        """
        gradient = np.broadcast_to(gradient, self.shape).transpose(self._order)

        def step(piece: slice) -> tuple[float, float]:
            lines = self._lines[piece] if self._table.size > 1 else self._lines[:1]
            slopes = np.ascontiguousarray(gradient[piece], np.float32)
            arrays = (self._point[piece], slopes, self._counts[piece], self._own[piece])
            by_line = (each.reshape(len(lines), -1) for each in arrays)
            moved = loops.step(*by_line, self._table, lines, np.float32(momentum), probed)
            self._normalise(piece)
            return moved

        if not self._point.size:
            return []
        size = len(self._point)
        if self._axes[-1]:  # Otherwise each simplex runs along the slowest axis, which stays whole.
            size = max(1, _ENTRIES_PER_PIECE // self._point[0].size)
        return [partial(step, slice(at, at + size)) for at in range(0, len(self._point), size)]

    def look_at(self, counts: np.ndarray, own: Any = 0.0) -> None:
        """Put the point where these counts would have it."""
        np.multiply(counts, 1 - own, out=self.point)
        self.point[...] += self._gathered(self.prior)
        self._normalise()

    def parameters(self) -> np.ndarray:
        return np.add(self._gathered(self.prior), self.counts, dtype=np.float32)

    def mean(self) -> np.ndarray:
        mean = self.parameters()
        mean /= mean.sum(axis=-1, keepdims=True)
        return mean

    def cavity(self) -> np.ndarray:
        """The mean without each count's own share. Unlike the point, it sums to less than 1."""
        parameters = self.parameters()
        total = parameters.sum(axis=-1, keepdims=True)
        return (parameters - self.own * self.counts).clip(min=self._gathered(self.prior)) / total

    def gains(self) -> list[np.ndarray]:
        """How fast the counts gain probability as each entry of `prior` grows, totals aside.

        Second comes the same, weighted by a typical token's part in each count.
        """
        lines = (each.reshape(len(self._lines) or 1, -1) for each in (self._counts, self._own))
        sums = loops.tables_per_weight(self._table, self._lines, *lines)
        shape = (len(self._table), *self._point.shape[1:])
        return [self._summed(each.reshape(shape).transpose(self._axes)) for each in sums]

    def loss(self, prior: np.ndarray) -> np.ndarray:
        """How fast they lose it through the growth of this prior's total."""
        total = self._gathered(prior.reshape(self.prior.shape).sum(axis=-1))
        rate = digamma(total + np.einsum("...k->...", self.counts)) - digamma(total)
        if self.rows is not None:
            by_row, rate = rate, np.zeros(self.prior.shape[:-1], np.float32)
            np.add.at(rate, self.rows, by_row)
        return np.broadcast_to(self._summed(rate[..., None]), self.prior.shape)

    def _gathered(self, table: np.ndarray) -> np.ndarray:
        return table if self.rows is None else table[self.rows]

    def _summed(self, array: np.ndarray) -> np.ndarray:
        """The array summed over the axes along which the prior is broadcast."""
        sizes = enumerate(zip(self.prior.shape, array.shape, strict=True))
        axes = tuple(axis for axis, (given, full) in sizes if given == 1 != full)
        return array.sum(axis=axes, keepdims=True) if axes else array

    def _normalise(self, piece: slice = slice(None)) -> None:
        inner = math.prod(self._point.shape[self._axes[-1] + 1 :])
        loops.normalise(self._point[piece].reshape(-1, self.shape[-1], max(inner, 1)))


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


class Point:
    """Any other variable, unconstrained. It climbs by Rprop, which needs no learning rate.

    Each entry moves with the sign of its gradient, in steps that grow until that sign changes.
    """

    def __init__(self, start: np.ndarray) -> None:
        self.point = np.array(start, np.float32)
        self._steps = np.full_like(self.point, _FIRST_STEP)
        self._signs = np.zeros_like(self.point)

    def step(self, gradient: np.ndarray) -> float:
        """Move, and return the root mean square of the steps, beyond the least one."""
        signs = np.sign(gradient)
        agreement = signs * self._signs
        self._steps *= np.where(agreement > 0, _GROWTH, np.where(agreement < 0, _SHRINKAGE, 1))
        self._steps = self._steps.clip(min=_LEAST_STEP)
        self._signs = signs * (agreement >= 0)
        self.point += self._signs * self._steps
        return float(np.sqrt(np.mean(np.square(signs * (self._steps - _LEAST_STEP)))))
