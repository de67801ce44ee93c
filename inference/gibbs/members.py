"""Draw each member's whole vector from its Gaussian conditional: one small Cholesky solve each."""

import numpy as np

from bayes_transfer.inference.gibbs.scalars import helper, kernel
from bayes_transfer.inference.gibbs.state import Side

# This many members are solved side by side, one in each vector lane.
BATCH = 64


@kernel
def draw_members(
    side: Side,
    slope: np.ndarray,
    curvature: np.ndarray,
    normals: np.ndarray,
    give: np.ndarray,
    relaxation: float,
) -> None:
    """Move the deviations, and keep `slope` true of where they land.

    `give[k]` becomes how far the conditional mean of coordinate k moves when the bias moves by 1.
    The arrays are padded to whole batches of members.
    """
    size, n_members = side.deviation.shape
    overshoot, fresh_share = np.float32(1 - relaxation), np.float32(np.sqrt(1 - relaxation**2))
    prior = np.empty(size, np.float32)
    for k in range(size):
        prior[k] = side.scale[k] ** -2
    factor = np.empty((size, size, BATCH), np.float32)
    step = np.empty((size, BATCH), np.float32)
    for start in range(0, n_members, BATCH):
        first, filled = np.uint64(start), min(BATCH, n_members - start)
        _factorise(curvature, first, prior, factor)

        for k in range(size):
            for b in range(BATCH):
                step[k, b] = slope[k, _at(first, b)]
            for b in range(filled):
                step[k, b] -= prior[k] * side.deviation[k, _at(first, b)]
        _solve_lower(factor, step)
        for k in range(size):
            for b in range(BATCH):
                fresh = fresh_share * normals[k, _at(first, b)]
                step[k, b] = overshoot * step[k, b] + fresh
        _solve_upper(factor, step)
        for k in range(size):
            for b in range(filled):
                side.deviation[k, _at(first, b)] += step[k, b]
            for m in range(size):
                for b in range(BATCH):
                    i = _at(first, b)
                    slope[m, i] -= curvature[max(k, m), min(k, m), i] * step[k, b]

        # Each coordinate's covariance with the bias is the first column of the inverse precision.
        for k in range(size):
            for b in range(BATCH):
                step[k, b] = k == 0
        _solve_lower(factor, step)
        _solve_upper(factor, step)
        for k in range(size):
            for b in range(BATCH):
                give[k, _at(first, b)] = step[k, b] / step[0, b]


@helper
def _factorise(curvature: np.ndarray, first: int, prior: np.ndarray, factor: np.ndarray) -> None:
    """The Cholesky factor of curvature + diag(prior), with its diagonal inverted."""
    work = np.empty(BATCH, np.float32)
    for k in range(len(prior)):
        for m in range(k + 1):
            for b in range(BATCH):
                work[b] = curvature[k, m, _at(first, b)]
            for earlier in range(m):
                for b in range(BATCH):
                    work[b] -= factor[k, earlier, b] * factor[m, earlier, b]
            if m < k:
                for b in range(BATCH):
                    factor[k, m, b] = work[b] * factor[m, m, b]
        for b in range(BATCH):
            # Only rounding can make the likelihood's part negative.
            factor[k, k, b] = np.float32(1) / np.sqrt(max(work[b], np.float32(0)) + prior[k])


@helper
def _solve_lower(factor: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        for m in range(k):
            for b in range(BATCH):
                values[k, b] -= factor[k, m, b] * values[m, b]
        for b in range(BATCH):
            values[k, b] *= factor[k, k, b]


@helper
def _solve_upper(factor: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values) - 1, -1, -1):
        for m in range(k + 1, len(values)):
            for b in range(BATCH):
                values[k, b] -= factor[m, k, b] * values[m, b]
        for b in range(BATCH):
            values[k, b] *= factor[k, k, b]


@helper
def _at(first: int, lane: int) -> np.uint64:
    # An unsigned index needs no test for counting from the end, so its loop vectorises.
    return first + np.uint64(lane)
