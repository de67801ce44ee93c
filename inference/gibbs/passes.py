"""The passes over the ratings. Everything else in a sweep works on their sums."""

from functools import cache
from typing import Any

import numpy as np

from bayes_transfer.blocks import lanes
from bayes_transfer.inference.gibbs.scalars import fast_kernel, helper
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side

# This many rows of a member's curvature are summed at once, in registers.
_TILE = 12
# Raising the diagonal by more than its rounding error keeps a singular curvature valid.
RAISED = 1 + 1e-5
_ONE = np.float32(1)


def empty_table(side: Side) -> np.ndarray:
    """Room for `fill_table`: each row is whole vectors, and starts a cache line."""
    size, n_members = side.deviation.shape
    width = lanes.MAX_LANES * (size // lanes.MAX_LANES + 1)
    room = np.zeros(n_members * width + lanes.MAX_LANES, np.float32)
    first = -room.ctypes.data % (4 * lanes.MAX_LANES) // 4
    return room[first : first + n_members * width].reshape(n_members, width)


@fast_kernel
def fill_table(side: Side, table: np.ndarray, as_partner: bool) -> None:
    """A row per member: (bias, factors, 1), or as a partner (1, factors, bias).

    The dot product of a member's row and its partner's is their rating's mean, less the intercept.
    """
    size, n_members = side.deviation.shape
    has_means = side.mean.size > 0
    bias, one = (size, 0) if as_partner else (0, size)
    for i in range(n_members):
        table[i, bias], table[i, one] = side.deviation[0, i], 1
        for k in range(np.uint64(1), np.uint64(size)):
            table[i, k] = side.deviation[k, i] + (side.mean[k, side.group[i]] if has_means else 0)


@cache
def passes_for(width: int) -> tuple[Any, Any]:
    """The two kernels, compiled for tables of this width."""

    @fast_kernel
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
        """Fill in each member's log likelihood slope, and the lower triangle of its curvature."""
        size = len(slope)
        for row in range(size):
            slope[row] = 0
            curvature[row, : row + 1] = 0
        sums = np.empty((width + 1, width), np.float32)
        for d in range(len(domains.noise)):
            intercept, is_binary = np.float32(domains.intercept[d]), domains.is_binary[d]
            terms = lanes.load(_terms(domains.has_biases[d], size, width), 0, width)
            for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
                i = cells.member[c]
                vector = lanes.multiply(terms, lanes.load(own, i, width))
                for tile in range(0, size, _TILE):
                    top, zero = min(tile, width - _TILE), lanes.zeros_like(vector)
                    pull, first = zero, (zero, zero, zero, zero)
                    second = third = first
                    for n in range(cells.starts[c], cells.starts[c + 1]):
                        j = cells.partner[n]
                        x = lanes.load(partners, j, width)
                        error = cells.rating[n] - intercept - lanes.total(lanes.multiply(vector, x))
                        weight = cells.weight[n] * (_ONE if is_binary else partner_weight[j])
                        x = lanes.add_scaled(zero, x, weight)
                        pull = lanes.add_scaled(pull, x, error)
                        first = _add_four(first, x, partners, j, top)
                        second = _add_four(second, x, partners, j, top + 4)
                        third = _add_four(third, x, partners, j, top + 8)
                    lanes.store(sums, width, pull)
                    _store_four(sums, top, first)
                    _store_four(sums, top + 4, second)
                    _store_four(sums, top + 8, third)
                weight = _ONE if is_binary else own_weight[i]
                precision = weight * np.float32(domains.noise[d] ** -2)
                if not domains.has_biases[d]:
                    sums[:, 0] = 0
                for row in range(np.uint64(size)):
                    slope[row, i] += precision * sums[width, row]
                    sums[row, row] *= np.float32(RAISED)
                    for column in range(row + np.uint64(1)):
                        curvature[row, column, i] += precision * sums[row, column]

    @fast_kernel
    def residuals(
        cells: Cells,
        own: np.ndarray,
        partners: np.ndarray,
        partner_weight: np.ndarray,
        domains: Domains,
        size: int,
    ) -> np.ndarray:
        """For each cell, the sums of 1, the errors and their squares, weighted by the partners."""
        sums = np.empty((3, len(cells.member)))
        for d in range(len(domains.noise)):
            intercept, is_binary = np.float32(domains.intercept[d]), domains.is_binary[d]
            terms = lanes.load(_terms(domains.has_biases[d], size, width), 0, width)
            for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
                vector = lanes.multiply(terms, lanes.load(own, cells.member[c], width))
                count = errors = squares = 0.0
                for n in range(cells.starts[c], cells.starts[c + 1]):
                    j = cells.partner[n]
                    x = lanes.load(partners, j, width)
                    error = cells.rating[n] - intercept - lanes.total(lanes.multiply(vector, x))
                    weight = cells.weight[n] * (_ONE if is_binary else partner_weight[j])
                    count += weight
                    errors += weight * error
                    squares += weight * error * error
                sums[0, c], sums[1, c], sums[2, c] = count, errors, squares
        return sums

    return quadratics, residuals


@helper
def _terms(has_biases: float, size: int, width: int) -> np.ndarray:
    """A table's row that is 1 at the products that count in a domain."""
    terms = np.empty((1, width), np.float32)
    for k in range(width):
        terms[0, k] = has_biases if k in (0, size) else 1
    return terms


@helper
def _add_four(rows: Any, x: Any, partners: np.ndarray, j: int, top: int) -> Any:
    return (
        lanes.add_scaled(rows[0], x, partners[j, np.uint64(top)]),
        lanes.add_scaled(rows[1], x, partners[j, np.uint64(top + 1)]),
        lanes.add_scaled(rows[2], x, partners[j, np.uint64(top + 2)]),
        lanes.add_scaled(rows[3], x, partners[j, np.uint64(top + 3)]),
    )


@helper
def _store_four(sums: np.ndarray, top: int, rows: Any) -> None:
    for row in range(4):
        lanes.store(sums, top + row, rows[row])
