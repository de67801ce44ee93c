"""The passes over the ratings. Everything else in a sweep works on their sums."""

from functools import cache
from typing import Any

import numpy as np

from bayes_transfer.blocks import lanes
from bayes_transfer.inference.gibbs.scalars import kernel
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side

# This many rows of a member's curvature are summed at once, in registers.
_TILE = 4
# Raising the diagonal by more than its rounding error keeps a singular curvature valid.
_RAISED = 1 + 1e-5


def empty_table(side: Side) -> np.ndarray:
    """Room for `fill_table`: each row is whole vectors, and starts a cache line."""
    size, n_members = side.deviation.shape
    width = lanes.MAX_LANES * (size // lanes.MAX_LANES + 1)
    room = np.zeros(n_members * width + lanes.MAX_LANES, np.float32)
    first = -room.ctypes.data % (4 * lanes.MAX_LANES) // 4
    return room[first : first + n_members * width].reshape(n_members, width)


@kernel
def fill_table(side: Side, table: np.ndarray, as_partner: bool) -> None:
    """A row per member: (bias, factors, 1), or as a partner (1, factors, bias).

    The dot product of a member's row and its partner's is their rating's mean, less the intercept.
    """
    size, n_members = side.deviation.shape
    bias, one = (size, 0) if as_partner else (0, size)
    for i in range(n_members):
        table[i, bias], table[i, one] = side.deviation[0, i], 1
        for k in range(1, size):
            table[i, k] = side.mean[k, side.group[i]] + side.deviation[k, i]


@cache
def passes_for(width: int) -> tuple[Any, Any]:
    """The two kernels, compiled for tables of this width."""

    @kernel
    def quadratics(
        cells: Cells,
        own: np.ndarray,
        partners: np.ndarray,
        own_weight: np.ndarray,
        partner_weight: np.ndarray,
        domains: Domains,
        slope: np.ndarray,
        curvature: np.ndarray,
    ) -> None:
        """Add each member's log likelihood slope, and the lower triangle of its curvature."""
        size = len(slope)
        sums = np.empty((width + 1, width), np.float32)
        for d in range(len(domains.noise)):
            intercept = np.float32(domains.intercept[d])
            for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
                i = cells.member[c]
                vector = lanes.load(own, i, width)
                pull = zero = lanes.zeros_like(vector)
                for n in range(cells.starts[c], cells.starts[c + 1]):
                    j = cells.partner[n]
                    x = lanes.load(partners, j, width)
                    error = cells.rating[n] - intercept - lanes.total(lanes.multiply(vector, x))
                    pull = lanes.add_scaled(pull, x, partner_weight[j] * error)
                lanes.store(sums, width, pull)
                for top in range(0, size, _TILE):
                    first = second = third = fourth = zero
                    for n in range(cells.starts[c], cells.starts[c + 1]):
                        j = cells.partner[n]
                        x = lanes.add_scaled(
                            zero, lanes.load(partners, j, width), partner_weight[j]
                        )
                        k = np.uint64(top)
                        first = lanes.add_scaled(first, x, partners[j, k])
                        second = lanes.add_scaled(second, x, partners[j, k + np.uint64(1)])
                        third = lanes.add_scaled(third, x, partners[j, k + np.uint64(2)])
                        fourth = lanes.add_scaled(fourth, x, partners[j, k + np.uint64(3)])
                    lanes.store(sums, top, first)
                    lanes.store(sums, top + 1, second)
                    lanes.store(sums, top + 2, third)
                    lanes.store(sums, top + 3, fourth)
                precision = np.float32(own_weight[i] / domains.noise[d] ** 2)
                for row in range(size):
                    slope[row, i] += precision * sums[width, row]
                    sums[row, row] *= np.float32(_RAISED)
                    for column in range(row + 1):
                        curvature[row, column, i] += precision * sums[row, column]

    @kernel
    def residuals(
        cells: Cells,
        own: np.ndarray,
        partners: np.ndarray,
        partner_weight: np.ndarray,
        intercepts: np.ndarray,
    ) -> np.ndarray:
        """For each cell, the sums of 1, the errors and their squares, weighted by the partners."""
        sums = np.empty((3, len(cells.member)))
        for d in range(len(intercepts)):
            intercept = np.float32(intercepts[d])
            for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
                vector = lanes.load(own, cells.member[c], width)
                count = errors = squares = 0.0
                for n in range(cells.starts[c], cells.starts[c + 1]):
                    j = cells.partner[n]
                    x = lanes.load(partners, j, width)
                    error = cells.rating[n] - intercept - lanes.total(lanes.multiply(vector, x))
                    count += partner_weight[j]
                    errors += partner_weight[j] * error
                    squares += partner_weight[j] * error * error
                sums[0, c], sums[1, c], sums[2, c] = count, errors, squares
        return sums

    return quadratics, residuals
