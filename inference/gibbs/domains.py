"""Draw the intercepts and the noise, from each cell's sums of errors."""

import math
from typing import Any

import numpy as np

from bayes_transfer.inference.gibbs.scalars import (
    fast_kernel,
    gamma,
    gaussian_step,
    helper,
    slice_step,
    slice_width,
    tabulated,
)
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side


@fast_kernel
def draw_intercepts(domains: Domains, side: Side, cells: Cells, sums: np.ndarray) -> None:
    """Move each intercept, while the biases of `side` give way as far as their conditionals do."""
    bias, prior = side.deviation[0], side.scale[0] ** -2
    weight, error = np.empty(len(cells.member)), np.empty(len(cells.member))
    bias_precision, bias_slope, moved = (
        np.empty(len(bias)),
        np.empty(len(bias)),
        np.zeros(len(bias)),
    )
    for i in range(len(bias)):
        bias_precision[i], bias_slope[i] = prior, -prior * bias[i]
    for d in range(len(domains.noise)):
        for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
            i = cells.member[c]
            precision = (1 if domains.is_binary[d] else side.weight[i]) / domains.noise[d] ** 2
            weight[c], error[c] = precision * sums[0, c], precision * sums[1, c]
            bias_precision[i] += domains.has_biases[d] * weight[c]
            bias_slope[i] += domains.has_biases[d] * error[c]

    for d in range(len(domains.noise)):
        precision = domains.intercept_precision[d]
        slope = precision * (domains.intercept_centre[d] - domains.intercept[d])
        for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
            i, on_bias = cells.member[c], domains.has_biases[d] * weight[c]
            precision += weight[c] * (1 - on_bias / bias_precision[i])
            slope += error[c] - on_bias * (moved[i] + bias_slope[i] / bias_precision[i])
        step = gaussian_step(precision, slope)
        domains.intercept[d] += step
        for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
            i = cells.member[c]
            moved[i] -= step * domains.has_biases[d] * weight[c] / bias_precision[i]
    for i in range(len(bias)):
        bias[i] += moved[i]


@fast_kernel
def draw_noise(
    domains: Domains, weight: np.ndarray, cells: Cells, sums: np.ndarray, reach: float
) -> None:
    """Draw the noise sds and the shape ν with the users' weights integrated out, then the weights.

    Given the rest, a user's weight is Gamma(ν + half_count, ν + misfit).
    Binary domains play no part.
    """
    n_domains = len(domains.noise)
    half_count, misfit = np.zeros(len(weight)), np.zeros(len(weight))
    cell_misfit, counts = np.empty(len(cells.member)), np.zeros(n_domains + 1)
    for d in range(n_domains):
        if domains.is_binary[d]:
            continue
        for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
            cell_misfit[c] = sums[2, c] / (2 * domains.noise[d] ** 2)
            half_count[cells.member[c]] += sums[0, c] / 2
            misfit[cells.member[c]] += cell_misfit[c]
            counts[d] += sums[0, c]
        counts[n_domains] += counts[d]

    # Each domain alone, and last all together, since users tie their domains' noise.
    for d in range(n_domains + (n_domains > 1)):
        if d == n_domains:
            first, last = 0, n_domains
            members, parts = np.arange(len(misfit)).astype(np.uint32), misfit.copy()
        elif domains.is_binary[d]:
            continue
        else:
            first, last = d, d + 1
            begin, end = cells.domain_starts[first], cells.domain_starts[last]
            members, parts = cells.member[begin:end], cell_misfit[begin:end]
        given = (domains, first, last, counts[d], members, parts, half_count, misfit)
        step = slice_step(_log_density_of_noise, given, slice_width(reach, len(members)))
        for each in range(first, last):
            if not domains.is_binary[each]:
                domains.noise[each] *= math.exp(step)
        for c in range(len(members)):
            misfit[members[c]] += parts[c] * math.expm1(-2 * step)

    width = slice_width(reach, len(misfit))
    domains.log_shape[0] += slice_step(_log_density_of_shape, (domains, half_count, misfit), width)
    shape = math.exp(domains.log_shape[0])
    for i in range(len(misfit)):
        weight[i] = gamma(shape + half_count[i]) / (shape + misfit[i])


@helper
def _log_density_of_noise(step: float, given: Any) -> float:
    """Of multiplying some domains' noise by exp(step). They make up `parts` of members' misfits."""
    domains, first, last, count, members, parts, half_count, misfit = given
    shape, growth = math.exp(domains.log_shape[0]), math.expm1(-2 * step)
    total = -count * step
    for d in range(first, last):
        if not domains.is_binary[d]:
            total += tabulated(domains.noise_prior[d], math.log(domains.noise[d]) + step)
    for c in range(len(members)):
        i = members[c]
        total -= (shape + half_count[i]) * math.log(shape + misfit[i] + parts[c] * growth)
    return total


@helper
def _log_density_of_shape(step: float, given: Any) -> float:
    domains, half_count, misfit = given
    log_shape = domains.log_shape[0] + step
    shape = math.exp(log_shape)
    total = tabulated(domains.log_shape_prior[0], log_shape)
    if total == -np.inf:
        return total
    for i in range(len(misfit)):
        posterior_shape = shape + half_count[i]
        total += math.lgamma(posterior_shape) - posterior_shape * math.log(shape + misfit[i])
    return total + len(misfit) * (shape * log_shape - math.lgamma(shape))
