"""The passes over the ratings. Everything else in a sweep works on their sums."""

from functools import cache
from typing import Any

import numpy as np

from bayes_transfer.blocks import lanes
from bayes_transfer.inference.gibbs.scalars import fast_kernel, helper
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side, mean_of_run
from bayes_transfer.inference.gibbs.vectors import prefetch, transposed

# This many rows of a member's curvature are summed at once, in registers.
_TILE = 12
# The sums of this many members are turned together, so that each fills one vector's lane.
_BLOCK = lanes.MAX_LANES
# Raising the diagonal by more than its rounding error keeps a singular curvature valid.
RAISED = 1 + 1e-5
_ONE, _AHEAD = np.float32(1), np.uint64(32)


def empty_table(side: Side) -> np.ndarray:
    size, n_members = side.deviation.shape
    return aligned_zeros(n_members, _BLOCK * ((size + 1) // _BLOCK + 1))


def aligned_zeros(*shape: int) -> np.ndarray:
    """An array that starts a cache line, so that no vector of it straddles two."""
    room = np.zeros(np.prod(shape) + _BLOCK, np.float32)
    first = -room.ctypes.data % (4 * _BLOCK) // 4
    return room[first : first - _BLOCK].reshape(shape)


@fast_kernel
def fill_table(side: Side, table: np.ndarray) -> None:
    """A row for each member: (1, factors, bias, weight). A rating then needs just its partner's."""
    size = np.uint64(len(side.scale))
    means = np.empty(size, np.float32)
    for run in range(len(side.groups)):
        for k in range(size):
            means[k] = mean_of_run(side, k, run)
        for i in range(side.runs[run], side.runs[run + 1]):
            table[i, 0], table[i, size], table[i, -1] = 1, side.deviation[0, i], side.weight[i]
            for k in range(np.uint64(1), size):
                table[i, k] = means[k] + side.deviation[k, i]


@cache
def passes_for(width: int) -> tuple[Any, Any]:
    """The two kernels, compiled for tables of this width."""
    block_size, last = _BLOCK * width, np.uint64(width - 1)

    @fast_kernel
    def quadratics(
        cells: Cells,
        own: np.ndarray,
        partners: np.ndarray,
        domains: Domains,
        slope: np.ndarray,
        curvature: np.ndarray,
    ) -> None:
        """Fill in each member's log likelihood slope, and the lower triangle of its curvature."""
        size, n_blocks = len(slope), slope.shape[1] // _BLOCK
        is_begun = np.zeros(n_blocks, np.bool_)
        sums = np.zeros((width + 1, _BLOCK, width), np.float32)
        turned = np.empty((width, _BLOCK), np.float32)
        for d in range(len(domains.noise)):
            is_binary, precision = domains.is_binary[d], np.float32(domains.noise[d] ** -2)
            has_biases, end = domains.has_biases[d], cells.domain_starts[d + 1]
            kept, added = _masks(has_biases, size, width)
            for c in range(cells.domain_starts[d], end):
                i = cells.member[c]
                block, lane = i // _BLOCK, i % _BLOCK
                vector = lanes.load(own, i, width) * lanes.load(kept, 0, width)
                vector += lanes.load(added, 0, width)
                base = np.float32(domains.intercept[d]) + has_biases * own[i, size]
                scale = precision * (_ONE if is_binary else own[i, last])
                for tile in range(0, size, _TILE):
                    top, zero = min(tile, width - _TILE), lanes.zeros_like(vector)
                    pull, first = zero, (zero, zero, zero, zero)
                    second = third = first
                    for n in range(cells.starts[c], cells.starts[c + 1]):
                        j = _partner(cells.partner, n, partners)
                        x = lanes.load(partners, j, width)
                        error = cells.rating[n] - base - lanes.total(vector * x)
                        x *= scale * cells.weight[n] * (_ONE if is_binary else partners[j, last])
                        pull += x * error
                        first = _add_four(first, x, partners, j, top)
                        second = _add_four(second, x, partners, j, top + 4)
                        third = _add_four(third, x, partners, j, top + 8)
                    lanes.store(sums, width * _BLOCK + lane, pull)
                    _store_four(sums, top, lane, first)
                    _store_four(sums, top + 4, lane, second)
                    _store_four(sums, top + 8, lane, third)
                if c + 1 < end and cells.member[c + 1] // _BLOCK == block:
                    continue

                for row in range(size + 1):
                    place = row if row < size else width
                    found = lanes.load(sums, place, block_size)
                    lanes.store(sums, place, lanes.zeros_like(found))
                    lanes.store(turned, 0, transposed(found))
                    lanes.store(turned, 0, lanes.load(turned, 0, _BLOCK) * has_biases)
                    if row < size:
                        lanes.store(turned, row, lanes.load(turned, row, _BLOCK) * RAISED)
                        _add_block(curvature, row * size, row + 1, block, turned, is_begun[block])
                    else:
                        _add_block(slope, 0, size, block, turned, is_begun[block])
                is_begun[block] = True
        for block in range(n_blocks):
            if not is_begun[block]:
                _add_block(slope, 0, size, block, sums[0], False)
                for row in range(size):
                    _add_block(curvature, row * size, row + 1, block, sums[0], False)

    @fast_kernel
    def residuals(
        cells: Cells, own: np.ndarray, partners: np.ndarray, domains: Domains, size: int
    ) -> np.ndarray:
        """For each cell, the sums of 1, the errors and their squares, weighted by the partners."""
        sums = np.empty((3, len(cells.member)))
        for d in range(len(domains.noise)):
            is_binary, has_biases = domains.is_binary[d], domains.has_biases[d]
            kept, added = _masks(has_biases, size, width)
            for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
                i = cells.member[c]
                vector = lanes.load(own, i, width) * lanes.load(kept, 0, width)
                vector += lanes.load(added, 0, width)
                base = np.float32(domains.intercept[d]) + has_biases * own[i, size]
                count = errors = squares = 0.0
                for n in range(cells.starts[c], cells.starts[c + 1]):
                    j = _partner(cells.partner, n, partners)
                    mean = base + lanes.total(vector * lanes.load(partners, j, width))
                    error = cells.rating[n] - mean
                    weight = cells.weight[n] * (_ONE if is_binary else partners[j, last])
                    count += weight
                    errors += weight * error
                    squares += weight * error * error
                sums[0, c], sums[1, c], sums[2, c] = count, errors, squares
        return sums

    return quadratics, residuals


@helper
def _partner(partner: np.ndarray, n: int, table: np.ndarray) -> int:
    """Rating n's partner. A large table lies outside the caches, so ask early for a later row."""
    prefetch(table, partner[min(n + _AHEAD, np.uint64(len(partner) - 1))] * table.shape[1])
    return partner[n]


@helper
def _masks(has_biases: float, size: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """What turns a member's row into (0, factors, 1, 0), the weights of its partner's row."""
    kept, added = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for k in range(1, size):
        kept[k] = 1
    added[size] = has_biases
    return kept, added


@helper
def _add_four(rows: Any, x: Any, partners: np.ndarray, j: int, top: int) -> Any:
    return (
        rows[0] + x * partners[j, np.uint64(top)],
        rows[1] + x * partners[j, np.uint64(top + 1)],
        rows[2] + x * partners[j, np.uint64(top + 2)],
        rows[3] + x * partners[j, np.uint64(top + 3)],
    )


@helper
def _store_four(sums: np.ndarray, top: int, lane: int, rows: Any) -> None:
    lanes.store(sums, top * _BLOCK + lane, rows[0])
    lanes.store(sums, (top + 1) * _BLOCK + lane, rows[1])
    lanes.store(sums, (top + 2) * _BLOCK + lane, rows[2])
    lanes.store(sums, (top + 3) * _BLOCK + lane, rows[3])


@helper
def _add_block(
    totals: np.ndarray, first: int, count: int, block: int, parts: np.ndarray, is_begun: bool
) -> None:
    """Add one block of members to `count` rows of `totals`, or begin those with it."""
    n_blocks = totals.shape[-1] // _BLOCK
    for row in range(count):
        place, part = (first + row) * n_blocks + block, lanes.load(parts, row, _BLOCK)
        prefetch(totals, (place + 1) * _BLOCK)
        lanes.store(totals, place, part + lanes.load(totals, place, _BLOCK) if is_begun else part)
