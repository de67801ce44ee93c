"""Small matrix algebra for a batch of members at once. Arrays are padded to whole batches."""

from typing import Any

import numpy as np

from bayes_transfer.blocks import lanes
from bayes_transfer.inference.gibbs.scalars import helper
from bayes_transfer.inference.gibbs.state import Side
from bayes_transfer.inference.gibbs.vectors import prefetch, root

# This many members are solved side by side, one in each vector lane.
BATCH = 64


@helper
def half_solve(
    side: Side,
    priors: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    batch: int,
    weight: float,
    factor: np.ndarray,
    at: np.ndarray,
    solved: np.ndarray,
) -> None:
    """For one batch, whose likelihood is raised to `weight`, fill in the Cholesky factor L of the
    precision, with its diagonal inverted; the deviations; and L⁻¹ times the log posterior's slope.
    """
    size = len(solved)
    for k in range(size):
        for m in range(k + 1):
            work = weight * batch_of(curvature, k * size + m, batch)
            fetch_next(curvature, k * size + m, batch)
            for earlier in range(m):
                work -= row_of(factor, k * size + earlier) * row_of(factor, m * size + earlier)
            work = work * row_of(factor, m * size + m) if m < k else 1 / root(work, priors[k])
            lanes.store(factor, k * size + m, work)
        fetch_next(slope, k, batch)
        lanes.store(at, k, lanes.zeros_like(row_of(at, k)))
        copy_batch(side.deviation[k, batch * BATCH :], at[k])
        lanes.store(solved, k, weight * batch_of(slope, k, batch) - priors[k] * row_of(at, k))
    solve_lower(factor, solved)


@helper
def solve_lower(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size):
        work = row_of(values, k)
        for m in range(k):
            work -= row_of(factor, k * size + m) * row_of(values, m)
        lanes.store(values, k, work * row_of(factor, k * size + k))


@helper
def solve_upper(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size - 1, -1, -1):
        work = row_of(values, k)
        for m in range(k + 1, size):
            work -= row_of(factor, m * size + k) * row_of(values, m)
        lanes.store(values, k, work * row_of(factor, k * size + k))


@helper
def bent(curvature: np.ndarray, k: int, batch: int, vector: np.ndarray) -> Any:
    """Entry k of the curvature times a vector."""
    size, total = len(vector), lanes.zeros_like(row_of(vector, 0))
    for m in range(size):
        total += batch_of(curvature, max(k, m) * size + min(k, m), batch) * row_of(vector, m)
    return total


@helper
def precisions(side: Side, factor: float) -> np.ndarray:
    priors = np.empty(len(side.scale), np.float32)
    for k in range(len(priors)):
        priors[k] = factor / side.scale[k] ** 2
    return priors


@helper
def batch_room(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one batch's matrices and two of its vectors, from the start of a cache line."""
    room = np.empty((size + 2) * size * BATCH + lanes.MAX_LANES, np.float32)
    first = -np.int64(room.ctypes.data) // 4 % lanes.MAX_LANES
    rows = room[first : first - lanes.MAX_LANES].reshape(size + 2, size, BATCH)
    return rows[:size], rows[size], rows[size + 1]


@helper
def row_of(array: np.ndarray, row: int) -> Any:
    return lanes.load(array, row, BATCH)


@helper
def batch_of(array: np.ndarray, row: int, batch: int) -> Any:
    """One batch of a row that holds all the members."""
    return row_of(array, row * (array.shape[-1] // BATCH) + batch)


@helper
def fetch_next(array: np.ndarray, row: int, batch: int) -> None:
    # There are more rows than the processor can follow by itself.
    for line in range(0, BATCH, lanes.MAX_LANES):
        prefetch(array, row * array.shape[-1] + (batch + 1) * BATCH + line)


@helper
def put_batch(array: np.ndarray, row: int, batch: int, values: Any) -> None:
    lanes.store(array, row * (array.shape[-1] // BATCH) + batch, values)


@helper
def copy_batch(source: np.ndarray, place: np.ndarray) -> None:
    """One batch, or as much as there is of the last."""
    if min(len(source), len(place)) >= BATCH:
        lanes.store(place, 0, row_of(source, 0))
    else:
        for b in range(min(len(source), len(place))):
            place[b] = source[b]
