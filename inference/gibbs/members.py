"""Draw each member's whole vector from its Gaussian conditional: one small Cholesky solve each."""

import math
from typing import Any

import numpy as np

from bayes_transfer.inference.gibbs.scalars import helper, kernel, slice_step, tabulated
from bayes_transfer.inference.gibbs.state import Domains, Side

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
    factor = np.empty((size, size, BATCH), np.float32)
    step = np.empty((size, BATCH), np.float32)
    for start in range(0, n_members, BATCH):
        first, filled = np.uint64(start), min(BATCH, n_members - start)
        _half_solve(side, slope, curvature, start, 1.0, factor, step)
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


@kernel
def rescale_noise(
    side: Side,
    slope: np.ndarray,
    curvature: np.ndarray,
    domains: Domains,
    misfit: float,
    n_ratings: int,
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
    solved = np.empty((size, BATCH), np.float32)
    for start in range(0, n_members, BATCH):
        _half_solve(side, slope, curvature, start, weight, factor, solved)
        for b in range(min(BATCH, n_members - start)):
            determinant = 1.0
            for k in range(size):
                total += solved[k, b] ** 2 / 2
                determinant *= factor[k, k, b] / side.scale[k]
            total += math.log(determinant)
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
    first, work = np.uint64(start), np.empty(BATCH, np.float32)
    for k in range(len(solved)):
        prior = np.float32(side.scale[k] ** -2)
        for m in range(k + 1):
            for b in range(BATCH):
                work[b] = np.float32(weight) * curvature[k, m, _at(first, b)]
            for earlier in range(m):
                for b in range(BATCH):
                    work[b] -= factor[k, earlier, b] * factor[m, earlier, b]
            if m < k:
                for b in range(BATCH):
                    factor[k, m, b] = work[b] * factor[m, m, b]
        for b in range(BATCH):
            factor[k, k, b] = np.float32(1) / np.sqrt(max(work[b], np.float32(0)) + prior)
            solved[k, b] = np.float32(weight) * slope[k, _at(first, b)]
        for b in range(min(BATCH, side.deviation.shape[1] - start)):
            solved[k, b] -= prior * side.deviation[k, _at(first, b)]
    _solve_lower(factor, solved)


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
