"""Draw each member's whole vector from its Gaussian conditional: one small Cholesky solve each."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_transfer.blocks import lanes
from bayes_transfer.inference.gibbs.scalars import fast_kernel, helper, slice_step, tabulated
from bayes_transfer.inference.gibbs.state import Domains, Side

# This many members are solved side by side, one in each vector lane.
BATCH = 64
_QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def fill_normals(normals: np.ndarray, rng: np.random.Generator) -> None:
    """Draw from 65,536 evenly spaced quantiles, several times faster than from a normal."""
    bits = rng.integers(2**64, size=normals.size // 4, dtype=np.uint64)
    _look_up(_QUANTILES, bits.view(np.uint16), normals.reshape(-1))


@fast_kernel
def _look_up(table: np.ndarray, index: np.ndarray, found: np.ndarray) -> None:
    for n in range(len(found)):
        found[n] = table[index[n]]


@fast_kernel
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
    factor = np.empty((size, size, BATCH), np.float32)
    step = np.empty((size, BATCH), np.float32)
    n_batches = slope.shape[1] // BATCH
    for start in range(0, n_members, BATCH):
        first, batch = np.uint64(start), start // BATCH
        _half_solve(side, slope, curvature, start, 1.0, factor, step)
        for k in range(size):
            for b in range(BATCH):
                fresh = fresh_share * normals[k, _at(first, b)]
                step[k, b] = overshoot * step[k, b] + fresh
        _solve_upper(factor, step)
        for k in range(size):
            for b in range(min(BATCH, n_members - start)):
                side.deviation[k, _at(first, b)] += step[k, b]
            work = _run(slope, k * n_batches + batch)
            for m in range(size):
                bend = _run(curvature, (max(k, m) * size + min(k, m)) * n_batches + batch)
                work = _less(work, bend, _run(step, m))
            lanes.store(slope, k * n_batches + batch, work)

        # Each coordinate's covariance with the bias is the first column of the inverse precision.
        for k in range(size):
            for b in range(BATCH):
                step[k, b] = k == 0
        _solve_lower(factor, step)
        _solve_upper(factor, step)
        for k in range(size):
            for b in range(BATCH):
                give[k, _at(first, b)] = step[k, b] / step[0, b]


@fast_kernel
def rescale_noise(
    side: Side,
    slope: np.ndarray,
    curvature: np.ndarray,
    domains: Domains,
    misfit: float,
    n_ratings: float,
    rng: np.random.Generator,
) -> float:
    """Scale all the noise with the members integrated out; they must be drawn afresh next.

    With few ratings per member the factors can pass for noise, and given them it could hardly move.
    `misfit` is the sum of squared standardised errors. Returns the factor for the precisions.
    """
    given = (side, slope, curvature, domains, misfit, n_ratings)
    step = slice_step(_log_density_of_rescaling, given, rng)
    for d in range(len(domains.noise)):
        domains.noise[d] *= math.exp(step)
    return math.exp(-2 * step)


@helper
def _log_density_of_rescaling(step: float, given: Any) -> float:
    side, slope, curvature, domains, misfit, n_ratings = given
    (size, n_members), weight = side.deviation.shape, math.exp(-2 * step)
    total = -n_ratings * step - weight * misfit / 2
    for d in range(len(domains.noise)):
        total += tabulated(domains.noise_prior[d], math.log(domains.noise[d]) + step)
    factor = np.empty((size, size, BATCH), np.float32)
    solved, determinants = np.empty((size, BATCH), np.float32), np.empty(BATCH)
    for start in range(0, n_members, BATCH):
        _half_solve(side, slope, curvature, start, weight, factor, solved)
        determinants[:] = 1
        for k in range(size):
            inverse_scale = 1 / side.scale[k]
            for b in range(BATCH):
                total += solved[k, b] ** 2 / 2
                determinants[b] *= factor[k, k, b] * inverse_scale
        for b in range(min(BATCH, n_members - start)):
            total += math.log(determinants[b])
    return total


@helper
def _half_solve(
    side: Side,
    slope: np.ndarray,
    curvature: np.ndarray,
    start: int,
    weight: float,
    factor: np.ndarray,
    solved: np.ndarray,
) -> None:
    """For one batch, whose likelihood is raised to `weight`, fill in the Cholesky factor L of the
    precision, with its diagonal inverted, and L⁻¹ times the log posterior's slope."""
    first, size, n_batches = np.uint64(start), len(solved), slope.shape[1] // BATCH
    for k in range(size):
        prior = np.float32(side.scale[k] ** -2)
        for m in range(k + 1):
            bend = _run(curvature, (k * size + m) * n_batches + start // BATCH)
            work = lanes.add_scaled(lanes.zeros_like(bend), bend, np.float32(weight))
            for earlier in range(m):
                work = _less(
                    work, _run(factor, k * size + earlier), _run(factor, m * size + earlier)
                )
            if m < k:
                work = lanes.multiply(work, _run(factor, m * size + m))
            lanes.store(factor, k * size + m, work)
        for b in range(BATCH):
            factor[k, k, b] = np.float32(1) / np.sqrt(max(factor[k, k, b], np.float32(0)) + prior)
        for b in range(BATCH):
            solved[k, b] = np.float32(weight) * slope[k, _at(first, b)]
        for b in range(min(BATCH, side.deviation.shape[1] - start)):
            solved[k, b] -= prior * side.deviation[k, _at(first, b)]
    _solve_lower(factor, solved)


@helper
def _solve_lower(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size):
        work = _run(values, k)
        for m in range(k):
            work = _less(work, _run(factor, k * size + m), _run(values, m))
        lanes.store(values, k, lanes.multiply(work, _run(factor, k * size + k)))


@helper
def _solve_upper(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size - 1, -1, -1):
        work = _run(values, k)
        for m in range(k + 1, size):
            work = _less(work, _run(factor, m * size + k), _run(values, m))
        lanes.store(values, k, lanes.multiply(work, _run(factor, k * size + k)))


@helper
def _run(array: np.ndarray, number: int) -> Any:
    """One run of `BATCH` consecutive entries, held in registers."""
    return lanes.load(array, number, BATCH)


@helper
def _less(run: Any, one: Any, other: Any) -> Any:
    """`run − one · other`."""
    return lanes.add_scaled(run, lanes.multiply(one, other), np.float32(-1))


@helper
def _at(first: int, lane: int) -> np.uint64:
    # An unsigned index needs no test for counting from the end, so its loop vectorises.
    return first + np.uint64(lane)
