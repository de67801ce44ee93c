"""Moves that change no rating's mean, and so answer to the priors alone.

The data hold each side still while the other is drawn, so without these moves the chain would
creep along such directions.
"""

import math
from typing import Any

import numpy as np

from bayes_transfer.inference.gibbs.scalars import (
    WIDEST_SLICE,
    fast_kernel,
    gaussian_step,
    helper,
    slice_step,
)
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side, mean_of_run


@fast_kernel
def shift_factors(
    side: Side, partners: Side, domains: Domains, cells: Cells, sums: np.ndarray
) -> None:
    """Add t to a factor of every member, and take t times the partners' factor from their biases
    and, for its average, from the intercepts.

    A domain without biases does change. Only its `cells` of partners need `sums`, which stay true.
    """
    bias, prior = partners.deviation[0], partners.scale[0] ** -2
    factor = np.empty_like(bias)
    for k in range(1, len(side.scale)):
        for run in range(len(partners.groups)):
            mean = mean_of_run(partners, k, run)
            for j in range(partners.runs[run], partners.runs[run + 1]):
                factor[j] = mean + partners.deviation[k, j]
        average = _centre(factor)
        precision, slope = prior * _dot(factor, factor), prior * _dot(factor, bias)
        for g in range(side.mean.shape[1]):
            precision += side.mean_precision[k, g]
            slope += side.mean_precision[k, g] * (side.mean_centre[k, g] - side.mean[k, g])
        for d in range(len(domains.noise)):
            weighted = average * domains.intercept_precision[d]
            precision += weighted * average
            slope += weighted * (domains.intercept[d] - domains.intercept_centre[d])
            for c in _cells_without_biases(domains, cells, d):
                j = cells.member[c]
                weight = (1 if domains.is_binary[d] else partners.weight[j]) / domains.noise[d] ** 2
                precision += weight * sums[0, c] * factor[j] ** 2
                slope += weight * sums[1, c] * factor[j]

        step = gaussian_step(precision, slope)
        _add(bias, factor, -step)
        for g in range(side.mean.shape[1]):
            side.mean[k, g] += step
        for d in range(len(domains.noise)):
            domains.intercept[d] -= step * average
            for c in _cells_without_biases(domains, cells, d):
                sums[1, c] -= step * sums[0, c] * factor[cells.member[c]]


@helper
def _cells_without_biases(domains: Domains, cells: Cells, d: int) -> range:
    return range(cells.domain_starts[d], cells.domain_starts[d + (domains.has_biases[d] == 0)])


@helper
def _centre(values: np.ndarray) -> float:
    """Subtract the average, and return it."""
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    average = np.float32(total / len(values))
    for i in range(len(values)):
        values[i] -= average
    return float(average)


@fast_kernel
def mix_factors(users: Side, items: Side) -> None:
    """Shear and rotate each pair of factors."""
    for k in range(1, len(users.scale)):
        for m in range(1, k):
            # u_k += t·u_m and v_m −= t·v_k.
            user_precision, user_slope = _prior_along(users, k, m)
            item_precision, item_slope = _prior_along(items, m, k)
            step = gaussian_step(user_precision + item_precision, user_slope - item_slope)
            _shear(users, k, m, step)
            _shear(items, m, k, -step)

            one, other = users.deviation[k], users.deviation[m]
            scatter = (_dot(one, one) - _dot(other, other), _dot(one, other))
            angle = slice_step(_log_density_of_angle, (users, items, k, m, scatter), WIDEST_SLICE)
            for side in (users, items):
                _rotate(side.deviation[k], side.deviation[m], angle)
                _rotate(side.mean[k], side.mean[m], angle)


@helper
def _prior_along(side: Side, k: int, m: int) -> tuple[float, float]:
    """The precision and slope of the log prior in t, when factor k gains t times factor m."""
    prior, direction = side.scale[k] ** -2, side.deviation[m]
    precision = prior * _dot(direction, direction)
    slope = -prior * _dot(direction, side.deviation[k])
    for g in range(side.mean.shape[1]):
        weighted = side.mean_precision[k, g] * side.mean[m, g]
        precision += weighted * side.mean[m, g]
        slope += weighted * (side.mean_centre[k, g] - side.mean[k, g])
    return precision, slope


@helper
def _log_density_of_angle(angle: float, given: Any) -> float:
    users, items, k, m, (difference, cross) = given
    cos, sin = math.cos(angle), math.sin(angle)
    moved_to_k = 2 * sin * cos * cross - sin**2 * difference
    total = moved_to_k * (users.scale[k] ** -2 - users.scale[m] ** -2)
    for side in (users, items):
        for g in range(side.mean.shape[1]):
            one = cos * side.mean[k, g] + sin * side.mean[m, g] - side.mean_centre[k, g]
            other = cos * side.mean[m, g] - sin * side.mean[k, g] - side.mean_centre[m, g]
            total += side.mean_precision[k, g] * one**2 + side.mean_precision[m, g] * other**2
    return -total / 2


@helper
def _shear(side: Side, k: int, m: int, step: float) -> None:
    _add(side.deviation[k], side.deviation[m], step)
    _add(side.mean[k], side.mean[m], step)


@helper
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(one)):
        total += one[i] * other[i]
    return float(total)


@helper
def _add(values: np.ndarray, direction: np.ndarray, step: float) -> None:
    for i in range(len(values)):
        values[i] += np.float32(step) * direction[i]


@helper
def _rotate(one: np.ndarray, other: np.ndarray, angle: float) -> None:
    cos, sin = np.float32(math.cos(angle)), np.float32(math.sin(angle))
    for i in range(len(one)):
        one[i], other[i] = cos * one[i] + sin * other[i], cos * other[i] - sin * one[i]
