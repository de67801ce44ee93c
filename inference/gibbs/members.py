"""Draw each member's whole vector from its Gaussian conditional: one small Cholesky solve each."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bayes_transfer.blocks import lanes
from bayes_transfer.blocks.fast_log import fast_log
from bayes_transfer.inference.gibbs.batches import (
    BATCH,
    batch_of,
    batch_room,
    bent,
    copy_batch,
    fetch_next,
    half_solve,
    precisions,
    put_batch,
    row_of,
    solve_lower,
    solve_upper,
)
from bayes_transfer.inference.gibbs.scalars import fast_kernel, helper, slice_step, tabulated
from bayes_transfer.inference.gibbs.state import Side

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
    fresh_share, priors = math.sqrt(1 - relaxation**2), precisions(side, 1.0)
    factor, at, step = batch_room(size)
    for batch in range(-(-n_members // BATCH)):
        half_solve(side, priors, slope, curvature, batch, 1.0, factor, at, step)
        for k in range(size):
            fetch_next(normals, k, batch)
            fresh = fresh_share * batch_of(normals, k, batch)
            lanes.store(step, k, (1 - relaxation) * row_of(step, k) + fresh)
        solve_upper(factor, step)
        for k in range(size):
            lanes.store(at, k, row_of(at, k) + row_of(step, k))
            put_batch(slope, k, batch, batch_of(slope, k, batch) - bent(curvature, k, batch, step))
            copy_batch(at[k], side.deviation[k, batch * BATCH :])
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
    size, zero = len(at), lanes.zeros_like(row_of(at, 0))
    # Each coordinate's covariance with the bias is the first column of the inverse precision.
    for k in range(size):
        lanes.store(way, k, zero + (0 if k else 1))
    solve_lower(factor, way)
    solve_upper(factor, way)
    per_bias = 1 / row_of(way, 0)
    for k in range(size):
        lanes.store(way, k, row_of(way, k) * per_bias)
        put_batch(give, k, batch, row_of(way, k))
    # These products have a closed form, but rounding in `give` would make that one wrong.
    pull, bend = batch_of(slope, 0, batch), bent(curvature, 0, batch, way)
    for k in range(1, size):
        along = bent(curvature, k, batch, way)
        pull += row_of(way, k) * (batch_of(slope, k, batch) - priors[k] * row_of(at, k))
        bend += row_of(way, k) * (along + priors[k] * row_of(way, k))
        put_batch(curvature, k * size, batch, along)
    put_batch(slope, 0, batch, pull)
    put_batch(curvature, 0, batch, bend)


class Rescaling(NamedTuple):
    """`scales` to multiply by one factor, with their `priors` as tables for `scalars.tabulated`.

    They are noise sds, of `n_ratings` whose squared standardised errors sum to `misfit`. With no
    ratings they multiply the members' scales instead.
    """

    scales: np.ndarray
    priors: np.ndarray
    n_ratings: float = 0.0
    misfit: float = 0.0


@fast_kernel
def draw_rescaling(
    side: Side, slope: np.ndarray, curvature: np.ndarray, move: Rescaling, width: float
) -> float:
    """The factor, with the members integrated out; they must be drawn afresh next.

    With few ratings per member the factors can pass for noise, and given them it could hardly move.
    """
    return math.exp(slice_step(_log_density_of_rescaling, (side, slope, curvature, move), width))


@helper
def _log_density_of_rescaling(step: float, given: Any) -> float:
    side, slope, curvature, move = given
    (size, n_members), shrunk = side.deviation.shape, math.exp(-2 * step)
    weight, priors = (
        (shrunk, precisions(side, 1.0)) if move.n_ratings else (1.0, precisions(side, shrunk))
    )
    total = -move.n_ratings * step - weight * move.misfit / 2
    for n in range(len(move.scales)):
        total += tabulated(move.priors[n], math.log(move.scales[n]) + step)
    factor, at, solved = batch_room(size)
    for batch in range(-(-n_members // BATCH)):
        half_solve(side, priors, slope, curvature, batch, weight, factor, at, solved)
        for k in range(size):
            terms, prior = np.float32(0), priors[k]
            for b in range(BATCH):
                terms += solved[k, b] * solved[k, b] - prior * at[k, b] * at[k, b]
                terms += fast_log(factor[k, k, b] * factor[k, k, b] * prior)
            total += terms / 2
    return total
