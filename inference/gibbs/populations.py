"""Draw each coordinate's means and scale, with the members' values of it integrated out.

Most items have few ratings, so given their values the scale could hardly move. Instead each member
keeps its rank in its own conditional distribution, and is carried along.
"""

import math
from typing import Any

import numpy as np

from bayes_transfer.inference.gibbs.scalars import (
    fast_kernel,
    gaussian_step,
    helper,
    slice_step,
    tabulated,
)
from bayes_transfer.inference.gibbs.state import Side

_TERMS = 16


@fast_kernel
def draw_populations(
    side: Side,
    users: Side,
    is_users: bool,
    slope: np.ndarray,
    curvature: np.ndarray,
    give: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Update every coordinate of `side` in turn. `slope` and `curvature` are used up.

    The scale of an item factor is fixed at 1. It is drawn all the same, and then handed to the
    users: u → c·u with v → v/c changes no rating.
    """
    size, n_members = side.deviation.shape
    pull = np.zeros(slope.shape[1], np.float32)
    rank, change = np.empty(n_members, np.float32), np.empty(n_members, np.float32)
    _let_factors_follow_bias(side, slope, curvature, give)
    for k in range(size):
        # A member's log likelihood is pull·x − bend·x²/2, where x is its deviation.
        bend, deviation = curvature[k, k], side.deviation[k]
        prior = np.float32(side.scale[k] ** -2)
        for i in range(n_members):
            pull[i] = slope[k, i] + bend[i] * deviation[i]
            rank[i] = (prior * deviation[i] - slope[k, i]) / np.sqrt(bend[i] + prior)
            change[i] = -deviation[i]
        if k > 0 and side.mean.shape[1]:
            steps = _mean_steps(side, k, pull, bend, rng)
            for i in range(n_members):
                pull[i] -= bend[i] * steps[side.group[i]]
                change[i] += steps[side.group[i]]

        handed_over = k > 0 and not is_users
        given = (side, users, k, handed_over, pull, bend)
        side.scale[k] *= math.exp(slice_step(_log_density_of_stretch, given, rng))

        prior = np.float32(side.scale[k] ** -2)
        for i in range(n_members):
            spread = np.float32(1) / np.sqrt(bend[i] + prior)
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
def _let_factors_follow_bias(
    side: Side, slope: np.ndarray, curvature: np.ndarray, give: np.ndarray
) -> None:
    """Restate the bias's slope and curvature along `give`, which integrates the factors out too.

    A factor whose partners have a nonzero mean acts much like a bias, and would pin its scale.
    """
    size, n_members = side.deviation.shape
    # This product has a closed form, but rounding in `give` would make that one wrong.
    along = np.zeros((size, n_members), np.float32)
    for k in range(size):
        for m in range(size):
            bend = curvature[max(k, m), min(k, m)]
            for i in range(n_members):
                along[k, i] += bend[i] * give[m, i]
    for k in range(1, size):
        prior = np.float32(side.scale[k] ** -2)
        for i in range(n_members):
            slope[0, i] += give[k, i] * (slope[k, i] - prior * side.deviation[k, i])
        for i in range(n_members):
            along[0, i] += give[k, i] * (along[k, i] + prior * give[k, i])
            curvature[k, 0, i] = along[k, i]
    for i in range(n_members):
        curvature[0, 0, i] = max(along[0, i], np.float32(0))


@helper
def _mean_steps(
    side: Side, k: int, pull: np.ndarray, bend: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move each group's mean, and return how far."""
    n_groups = side.mean.shape[1]
    precision, slope = np.zeros(n_groups), np.zeros(n_groups)
    variance = np.float32(side.scale[k] ** 2)
    for run in range(len(side.runs) - 1):
        bends = pulls = 0.0
        for i in range(side.runs[run], side.runs[run + 1]):
            share = np.float32(1) / (np.float32(1) + bend[i] * variance)
            bends += share * bend[i]
            pulls += share * pull[i]
        precision[side.group[side.runs[run]]] += bends
        slope[side.group[side.runs[run]]] += pulls
    steps = np.empty(n_groups, np.float32)
    for g in range(n_groups):
        prior = side.mean_precision[k, g]
        towards_prior = prior * (side.mean_centre[k, g] - side.mean[k, g])
        steps[g] = gaussian_step(precision[g] + prior, slope[g] + towards_prior, rng)
        side.mean[k, g] += steps[g]
    return steps


@helper
def _log_density_of_stretch(step: float, given: Any) -> float:
    """Of multiplying coordinate k's scale by exp(step)."""
    side, users, k, handed_over, pull, bend = given
    owner = users if handed_over else side
    total = tabulated(owner.scale_prior[k], math.log(owner.scale[k]) + step)
    if handed_over:
        total += log_prior_of_means(users, k, step) + log_prior_of_means(side, k, -step)

    variance = (side.scale[k] * math.exp(step)) ** 2
    # A logarithm is slow, so terms are multiplied for as long as their product cannot overflow.
    explained, products = 0.0, np.ones(len(pull) // _TERMS)
    for term in range(_TERMS):
        first = np.uint64(term * len(products))
        for place in range(len(products)):
            i = first + np.uint64(place)
            spread = np.float32(1) + bend[i] * np.float32(variance)
            explained += pull[i] * (pull[i] / spread)
            products[place] *= spread
    product = 1.0
    for terms in products:
        product *= terms
        if product > 1e100:
            total, product = total - math.log(product) / 2, 1.0
    return total + (variance * explained - math.log(product)) / 2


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
