"""Draw each member's whole vector from its Gaussian conditional: one small Cholesky solve each."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayes_transfer.blocks import lanes
from bayes_transfer.blocks.fast_log import fast_log
from bayes_transfer.inference.gibbs.scalars import fast_kernel, helper, slice_step, tabulated
from bayes_transfer.inference.gibbs.state import Domains, Side
from bayes_transfer.inference.gibbs.vectors import prefetch, root

# This many members are solved side by side, one in each vector lane.
BATCH = 64
_QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def fill_normals(normals: np.ndarray, rng: np.random.Generator) -> None:
    """Draw from 65,536 evenly spaced quantiles, several times faster than from a normal."""
    bits = rng.bit_generator.random_raw(normals.size // 4)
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

    Unless it is empty, `give[k]` becomes how far the conditional mean of coordinate k moves when
    the bias moves by 1, and the bias's slope and curvature are restated along that direction.
    The arrays are padded to whole batches of members.
    """
    size, n_members = side.deviation.shape
    fresh_share, priors = math.sqrt(1 - relaxation**2), _priors(side)
    factor, at, step = _room(size)
    for batch in range(-(-n_members // BATCH)):
        _half_solve(side, priors, slope, curvature, batch, 1.0, factor, at, step)
        for k in range(size):
            _fetch_next(normals, k, batch)
            fresh = fresh_share * _of(normals, k, batch)
            lanes.store(step, k, (1 - relaxation) * _row(step, k) + fresh)
        _solve_upper(factor, step)
        for k in range(size):
            lanes.store(at, k, _row(at, k) + _row(step, k))
            _put(slope, k, batch, _of(slope, k, batch) - _bent(curvature, k, batch, step))
            _copy(at[k], side.deviation[k, batch * BATCH :])
        if len(give):
            _follow_bias(priors, slope, curvature, give, batch, factor, at, step)


@helper
def _follow_bias(
    priors: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    give: np.ndarray,
    batch: int,
    factor: np.ndarray,
    at: np.ndarray,
    way: np.ndarray,
) -> None:
    """Let the factors follow the bias, which integrates them out when its scale is drawn.

    A factor whose partners have a nonzero mean acts much like a bias, and would pin that scale.
    """
    size, zero = len(at), lanes.zeros_like(_row(at, 0))
    # Each coordinate's covariance with the bias is the first column of the inverse precision.
    for k in range(size):
        lanes.store(way, k, zero + (0 if k else 1))
    _solve_lower(factor, way)
    _solve_upper(factor, way)
    per_bias = 1 / _row(way, 0)
    for k in range(size):
        lanes.store(way, k, _row(way, k) * per_bias)
        _put(give, k, batch, _row(way, k))
    # These products have a closed form, but rounding in `give` would make that one wrong.
    pull, bend = _of(slope, 0, batch), _bent(curvature, 0, batch, way)
    for k in range(1, size):
        along = _bent(curvature, k, batch, way)
        pull += _row(way, k) * (_of(slope, k, batch) - priors[k] * _row(at, k))
        bend += _row(way, k) * (along + priors[k] * _row(way, k))
        _put(curvature, k * size, batch, along)
    _put(slope, 0, batch, pull)
    _put(curvature, 0, batch, bend)


@fast_kernel
def rescale_noise(
    side: Side,
    slope: np.ndarray,
    curvature: np.ndarray,
    domains: Domains,
    misfit: float,
    n_ratings: float,
    width: float,
) -> float:
    """Scale all the noise with the members integrated out; they must be drawn afresh next.

    With few ratings per member the factors can pass for noise, and given them it could hardly move.
    `misfit` is the sum of squared standardised errors. Returns the factor for the precisions.
    """
    given = (side, slope, curvature, domains, misfit, n_ratings)
    step = slice_step(_log_density_of_rescaling, given, width)
    for d in range(len(domains.noise)):
        domains.noise[d] *= math.exp(step)
    return math.exp(-2 * step)


@helper
def _log_density_of_rescaling(step: float, given: Any) -> float:
    side, slope, curvature, domains, misfit, n_ratings = given
    (size, n_members), weight = side.deviation.shape, math.exp(-2 * step)
    total, priors = -n_ratings * step - weight * misfit / 2, _priors(side)
    for d in range(len(domains.noise)):
        total += tabulated(domains.noise_prior[d], math.log(domains.noise[d]) + step)
    factor, at, solved = _room(size)
    for batch in range(-(-n_members // BATCH)):
        _half_solve(side, priors, slope, curvature, batch, weight, factor, at, solved)
        for k in range(size):
            terms, inverse_scale = np.float32(0), np.sqrt(priors[k])
            for b in range(BATCH):
                terms += np.float32(0.5) * solved[k, b] * solved[k, b]
                terms += fast_log(factor[k, k, b] * inverse_scale)
            total += terms
    return total


@helper
def _half_solve(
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
            work = weight * _of(curvature, k * size + m, batch)
            _fetch_next(curvature, k * size + m, batch)
            for earlier in range(m):
                work -= _row(factor, k * size + earlier) * _row(factor, m * size + earlier)
            work = work * _row(factor, m * size + m) if m < k else 1 / root(work, priors[k])
            lanes.store(factor, k * size + m, work)
        _fetch_next(slope, k, batch)
        lanes.store(at, k, lanes.zeros_like(_row(at, k)))
        _copy(side.deviation[k, batch * BATCH :], at[k])
        lanes.store(solved, k, weight * _of(slope, k, batch) - priors[k] * _row(at, k))
    _solve_lower(factor, solved)


@helper
def _solve_lower(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size):
        work = _row(values, k)
        for m in range(k):
            work -= _row(factor, k * size + m) * _row(values, m)
        lanes.store(values, k, work * _row(factor, k * size + k))


@helper
def _solve_upper(factor: np.ndarray, values: np.ndarray) -> None:
    size = len(values)
    for k in range(size - 1, -1, -1):
        work = _row(values, k)
        for m in range(k + 1, size):
            work -= _row(factor, m * size + k) * _row(values, m)
        lanes.store(values, k, work * _row(factor, k * size + k))


@helper
def _bent(curvature: np.ndarray, k: int, batch: int, vector: np.ndarray) -> Any:
    """Entry k of the curvature times a vector."""
    size, total = len(vector), lanes.zeros_like(_row(vector, 0))
    for m in range(size):
        total += _of(curvature, max(k, m) * size + min(k, m), batch) * _row(vector, m)
    return total


@helper
def _priors(side: Side) -> np.ndarray:
    priors = np.empty(len(side.scale), np.float32)
    for k in range(len(priors)):
        priors[k] = side.scale[k] ** -2
    return priors


@helper
def _room(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one batch's matrices and two of its vectors, from the start of a cache line."""
    room = np.empty((size + 2) * size * BATCH + lanes.MAX_LANES, np.float32)
    first = -np.int64(room.ctypes.data) // 4 % lanes.MAX_LANES
    rows = room[first : first - lanes.MAX_LANES].reshape(size + 2, size, BATCH)
    return rows[:size], rows[size], rows[size + 1]


@helper
def _row(array: np.ndarray, row: int) -> Any:
    return lanes.load(array, row, BATCH)


@helper
def _of(array: np.ndarray, row: int, batch: int) -> Any:
    """One batch of a row that holds all the members."""
    return _row(array, row * (array.shape[-1] // BATCH) + batch)


@helper
def _fetch_next(array: np.ndarray, row: int, batch: int) -> None:
    # There are more rows than the processor can follow by itself.
    for line in range(0, BATCH, lanes.MAX_LANES):
        prefetch(array, row * array.shape[-1] + (batch + 1) * BATCH + line)


@helper
def _put(array: np.ndarray, row: int, batch: int, values: Any) -> None:
    lanes.store(array, row * (array.shape[-1] // BATCH) + batch, values)


@helper
def _copy(source: np.ndarray, place: np.ndarray) -> None:
    """One batch, or as much as there is of the last."""
    if min(len(source), len(place)) >= BATCH:
        lanes.store(place, 0, _row(source, 0))
    else:
        for b in range(min(len(source), len(place))):
            place[b] = source[b]
