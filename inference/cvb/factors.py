"""One variable's share of the approximate posterior, and its update."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma

from bayes_transfer.inference.cvb import loops

_FIRST_STEP, _LEAST_STEP = 0.05, 1e-4
_GROWTH, _SHRINKAGE = np.float32(1.2), np.float32(0.5)


class Simplex:
    """Dirichlet(prior + counts) along the last axis, and the point where the next sweep looks.

    Attributes
    ----------
    own
        The share of each count that tokens gave to themselves.
    prior, rows
        The concentration is `prior[rows]`, or without `rows` it is `prior`, broadcast.
    """

    def __init__(self, point: np.ndarray, order: np.ndarray, rows: np.ndarray | None) -> None:
        """`order` lists the axes from the slowest in memory to the fastest."""
        self.shape, self.rows, self._order = point.shape, rows, order
        self._point = np.array(point.transpose(order), np.float32, order="C")
        self._counts, self._own = np.zeros_like(self._point), np.zeros_like(self._point)
        self.point, self.counts, self.own = map(
            self._shaped, (self._point, self._counts, self._own)
        )
        inner = math.prod(self._point.shape[order.argmax() + 1 :])
        self._by_simplex = self._point.reshape(-1, self.shape[-1], max(inner, 1))
        loops.normalise(self._by_simplex)

    def set_prior(self, prior: np.ndarray) -> None:
        """A prior without axes is the same for every entry, which is faster."""
        self.prior = prior.reshape((1,) * (len(self.shape) - prior.ndim) + prior.shape)
        # The loops take lines along the slowest axis, and for each a line of the prior.
        stored = self.prior.transpose(self._order)
        n_lines, *line = self._point.shape if prior.ndim else (1,) * stored.ndim
        table = np.require(np.broadcast_to(stored, (len(stored), *line)), np.float32, ["C", "W"])
        self._table = table.reshape(len(stored), -1)
        self._lines = np.arange(n_lines) % len(stored) if self.rows is None else self.rows

    def step(self, gradient: np.ndarray, momentum: float, probed: bool) -> tuple[float, float]:
        """Move to the counts `point * gradient`; return how far they moved, and their total.

        If `probed`, `own` holds the sum of the tokens' squared gradients.
        """
        gradient = np.broadcast_to(gradient, self.shape).transpose(self._order)
        arrays = (self._point, np.ascontiguousarray(gradient, np.float32), self._counts, self._own)
        lines = (each.reshape(len(self._lines) or 1, -1) for each in arrays)
        moved = loops.step(*lines, self._table, self._lines, np.float32(momentum), probed)
        loops.normalise(self._by_simplex)
        return moved

    def look_at(self, counts: np.ndarray, own: Any = 0.0) -> None:
        """Put the point where these counts would have it."""
        np.multiply(counts, 1 - own, out=self.point)
        self.point += self._gathered(self.prior)
        loops.normalise(self._by_simplex)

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
        return [self._summed(self._shaped(each.reshape(shape))) for each in sums]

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

    def _shaped(self, stored: np.ndarray) -> np.ndarray:
        return stored.transpose(self._order.argsort())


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
