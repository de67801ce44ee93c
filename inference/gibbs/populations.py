"""Draw each coordinate's means and scale, with the members' values of it integrated out.

Most items have few ratings, so given their values the scale could hardly move. Instead each member
keeps its rank in its own conditional distribution, and is carried along.
"""

import math
from typing import Any

import numpy as np

from bayes_transfer.blocks.fast_log import fast_log
from bayes_transfer.inference.gibbs.scalars import (
    GRID_STEP,
    WIDEST_SLICE,
    accepts,
    fast_kernel,
    gaussian_step,
    helper,
    log_chance_of_step,
    slice_step,
    tabulated,
)
from bayes_transfer.inference.gibbs.state import Side

_ONE = np.float32(1)
# Milder than the members', since a scale that swings from side to side is slow to find its tails.
_RELAXATION = -0.5


@fast_kernel
def draw_populations(
    side: Side,
    users: Side,
    is_users: bool,
    slope: np.ndarray,
    curvature: np.ndarray,
    give: np.ndarray,
    by_slices: bool,
) -> None:
    """Update every coordinate of `side` in turn. `slope` and `curvature` are used up.

    The scale of an item factor is fixed at 1. It is drawn all the same, and then handed to the
    users: u → c·u with v → v/c changes no rating.
    """
    size, n_members = side.deviation.shape
    pull = np.empty(n_members, np.float32)
    rank, change = np.empty_like(pull), np.empty_like(pull)
    for i in range(n_members):
        curvature[0, 0, i] = max(curvature[0, 0, i], np.float32(0))
    for k in range(size):
        # A member's log likelihood is pull·x − bend·x²/2, where x is its deviation.
        bend, deviation = curvature[k, k], side.deviation[k]
        prior = np.float32(side.scale[k] ** -2)
        for i in range(n_members):
            pull[i] = slope[k, i] + bend[i] * deviation[i]
            rank[i] = (prior * deviation[i] - slope[k, i]) / np.sqrt(bend[i] + prior)
        for i in range(n_members):
            change[i] = -deviation[i]
        if k > 0 and side.mean.shape[1]:
            _move_means(side, k, pull, bend, change)

        given = (side, users, k, k > 0 and not is_users, pull, bend)
        if by_slices:
            side.scale[k] *= math.exp(slice_step(_log_density_of_stretch, given, WIDEST_SLICE))
        else:
            side.scale[k] *= math.exp(_relaxed_stretch(given))

        prior = np.float32(side.scale[k] ** -2)
        for i in range(n_members):
            spread = _ONE / np.sqrt(bend[i] + prior)
            deviation[i] = (pull[i] * spread + rank[i]) * spread
            change[i] += deviation[i]
        for later in range(k + 1, size):
            for i in range(n_members):
                slope[later, i] -= curvature[later, k, i] * change[i]
            for i in range(n_members if k == 0 else 0):
                side.deviation[later, i] += give[later, i] * change[i]

    for k in range(1, 1 if is_users else size):
        stretch(users, k, side.scale[k])
        stretch(side, k, 1 / side.scale[k])
        side.scale[k] = 1


@helper
def _move_means(side: Side, k: int, pull: np.ndarray, bend: np.ndarray, change: np.ndarray) -> None:
    """Move each group's mean, and keep its members' `pull` and `change` true."""
    n_groups = side.mean.shape[1]
    precision, slope = np.zeros(n_groups), np.zeros(n_groups)
    variance = np.float32(side.scale[k] ** 2)
    for run, g in enumerate(side.groups):
        bends = pulls = np.float32(0)
        for i in range(side.runs[run], side.runs[run + 1]):
            share = _ONE / (_ONE + bend[i] * variance)
            bends += share * bend[i]
            pulls += share * pull[i]
        precision[g] += bends
        slope[g] += pulls
    steps = np.empty(n_groups, np.float32)
    for g in range(n_groups):
        prior = side.mean_precision[k, g]
        towards_prior = prior * (side.mean_centre[k, g] - side.mean[k, g])
        steps[g] = gaussian_step(precision[g] + prior, slope[g] + towards_prior)
        side.mean[k, g] += steps[g]
    for run, g in enumerate(side.groups):
        step = steps[g]
        for i in range(side.runs[run], side.runs[run + 1]):
            pull[i] -= bend[i] * step
            change[i] += step


@helper
def _relaxed_stretch(given: Any) -> float:
    """A Metropolis step that proposes the overrelaxed draw of the nearest Gaussian."""
    here, slope, precision = _near_stretch(0.0, given)
    step = gaussian_step(precision, slope, _RELAXATION)
    forth = log_chance_of_step(step, precision, slope, _RELAXATION)
    there, slope, precision = _near_stretch(step, given)
    back = log_chance_of_step(-step, precision, slope, _RELAXATION)
    return step if accepts(there - here + back - forth) else 0.0


@helper
def _log_density_of_stretch(step: float, given: Any) -> float:
    return _near_stretch(step, given)[0]


@fast_kernel
def _near_stretch(step: float, given: Any) -> tuple[float, float, float]:
    """The log density of multiplying coordinate k's scale by exp(step), with its slope and its
    expected curvature."""
    side, _, k, _, pull, bend = given
    variance = np.float32((side.scale[k] * math.exp(step)) ** 2)
    total, slope, information = 0.0, np.float32(0), np.float32(0)
    for i in range(len(pull)):
        spread = _ONE + bend[i] * variance
        share = _ONE / spread
        explained = variance * pull[i] * share * pull[i]
        total += explained - fast_log(spread)
        slope += explained * share - (_ONE - share)
        information += (_ONE - share) * (_ONE - share)
    prior = _log_prior_of_stretch(step, given)
    rise = (_log_prior_of_stretch(step + GRID_STEP, given) - prior) / GRID_STEP
    prior_slope = rise if np.isfinite(rise) else 0.0
    return total / 2 + prior, float(slope) + prior_slope, 2 * float(information) + 2


@helper
def _log_prior_of_stretch(step: float, given: Any) -> float:
    side, users, k, handed_over, _, _ = given
    owner = users if handed_over else side
    total = tabulated(owner.scale_prior[k], math.log(owner.scale[k]) + step)
    if handed_over:
        total += log_prior_of_means(users, k, step) + log_prior_of_means(side, k, -step)
    return total


@helper
def log_prior_of_means(side: Side, k: int, step: float) -> float:
    """After multiplying them by exp(step), with that change's Jacobian."""
    total, factor = 0.0, math.exp(step)
    for g in range(side.mean.shape[1]):
        gap = side.mean[k, g] * factor - side.mean_centre[k, g]
        total += step - side.mean_precision[k, g] * gap**2 / 2
    return total


@helper
def stretch(side: Side, k: int, factor: float) -> None:
    side.scale[k] *= factor
    for g in range(side.mean.shape[1]):
        side.mean[k, g] *= factor
    for i in range(side.deviation.shape[1]):
        side.deviation[k, i] *= np.float32(factor)
