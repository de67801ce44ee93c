"""Binary outcomes, made Gaussian by Pólya-Gamma augmentation.

Given ω ~ PG(b, x), the likelihood of log odds x = mean / noise, raised to the power b, is that of
a Gaussian rating noise · b(y − ½)/ω with the weight ω. The rest of a sweep sees only those.

Polson, Scott & Windle (2013). Bayesian inference for logistic models using Pólya-Gamma latent
variables. JASA 108.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_transfer.inference.gibbs.populations import log_prior_of_means, stretch
from bayes_transfer.inference.gibbs.scalars import (
    WIDEST_SLICE,
    fast_kernel,
    helper,
    slice_step,
    tabulated,
)
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side

_EXACT_TERMS = 2
_LEAST_WEIGHT = 1e-12


class Rescalings(NamedTuple):
    """Move n scales the noise and intercept of `domains[n]`, and maybe all biases or tastes."""

    domains: np.ndarray
    biases: np.ndarray
    tastes: np.ndarray


class Augmentation:
    """One chain's stand-ins for the ratings, as `user_cells` and `item_cells`."""

    def __init__(self, user_cells: Cells, item_cells: Cells, domains: Domains) -> None:
        self._observed = user_cells
        self.user_cells, self.item_cells = (
            cells._replace(rating=cells.rating.copy(), weight=cells.weight.copy())
            for cells in (user_cells, item_cells)
        )
        self._item_order = np.argsort(item_cells.row).astype(np.uint32)
        # Log odds are a ratio, so the data leave its two parts free to grow together.
        binary = domains.is_binary
        moves = [(np.arange(len(binary)) == d, False, False) for d in np.flatnonzero(binary)]
        moves += [(binary, True, True), (binary & (domains.has_biases == 0), False, True)]
        self._moves = Rescalings(*map(np.array, zip(*moves, strict=True)))

    def draw(
        self,
        users: Side,
        items: Side,
        domains: Domains,
        tables: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        """Draw every ω, then the binary domains' noise. `tables` holds both sides'."""
        weight = self.user_cells.weight
        sums = _draw_weights(self._observed, *tables, users, domains, weight, rng)
        _rescale(users, items, domains, sums, self._moves)
        _restate(self._observed, self.user_cells, self.item_cells, self._item_order, domains)


@fast_kernel
def polya_gamma(shape: float, tilt: float, rng: np.random.Generator) -> float:
    """A draw of PG(shape, tilt), which is an infinite weighted sum of Gamma(shape) variables.

    All but the first terms are replaced by one gamma variable with their mean and variance.
    """
    half = max(abs(tilt) / 2, 1e-3)
    tanh = 2 / (1 + math.exp(-2 * half)) - 1
    mean, variance = tanh / (4 * half), (tanh - half * (1 - tanh**2)) / (16 * half**3)
    total = 0.0
    for term in range(_EXACT_TERMS):
        weight = 0.5 / ((math.pi * (term + 0.5)) ** 2 + half**2)
        total += weight * rng.standard_gamma(shape)
        mean, variance = mean - weight, variance - weight**2
    return total + variance / mean * rng.standard_gamma(shape * mean**2 / variance)


@fast_kernel
def _draw_weights(
    cells: Cells,
    own: np.ndarray,
    partners: np.ndarray,
    users: Side,
    domains: Domains,
    weight: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw ω into `weight`, and return each domain's sums for a regression on a mean's parts.

    The parts are (1, biases, taste). Their weighted products come first, and their slopes last.
    """
    size, sums = len(users.scale), np.zeros((len(domains.noise), 4, 3))
    for d in range(len(domains.noise)):
        for c in range(cells.domain_starts[d], cells.domain_starts[d + 1]):
            i = cells.member[c]
            for n in range(cells.starts[c], cells.starts[c + 1]):
                j, taste = cells.partner[n], np.float32(0)
                for k in range(1, size):
                    taste += own[i, np.uint64(k)] * partners[j, np.uint64(k)]
                biases = domains.has_biases[d] * (own[i, size] + partners[j, size])
                if domains.is_binary[d]:
                    log_odds = (domains.intercept[d] + biases + taste) / domains.noise[d]
                    weight[n] = max(polya_gamma(cells.weight[n], log_odds, rng), _LEAST_WEIGHT)
                    bend, pull = weight[n], cells.weight[n] * (cells.rating[n] - 0.5)
                else:
                    bend = cells.weight[n] * users.weight[i]
                    pull = bend * cells.rating[n]
                parts = (1.0, np.float64(biases), np.float64(taste))
                for one in range(3):
                    sums[d, 3, one] += pull * parts[one]
                    for other in range(3):
                        sums[d, one, other] += bend * parts[one] * parts[other]
    return sums


@fast_kernel
def _rescale(
    users: Side,
    items: Side,
    domains: Domains,
    sums: np.ndarray,
    moves: Rescalings,
) -> None:
    grown = np.ones(2)
    for n in range(len(moves.biases)):
        move = (moves.domains[n], moves.biases[n], moves.tastes[n])
        given = (users, items, domains, sums, grown, move)
        factor = math.exp(slice_step(_log_density_of_rescaling, given, WIDEST_SLICE))
        for d in range(len(domains.noise)):
            if moves.domains[n, d]:
                domains.noise[d] *= factor
                domains.intercept[d] *= factor
        grown[0] *= factor if moves.biases[n] else 1
        grown[1] *= factor if moves.tastes[n] else 1
    stretch(items, 0, grown[0])
    for k in range(len(users.scale)):
        stretch(users, k, grown[min(k, 1)])


@helper
def _log_density_of_rescaling(step: float, given: Any) -> float:
    """Of one move by exp(step), after earlier ones have `grown` the biases and the tastes."""
    users, items, domains, sums, grown, (scaled, biases, tastes) = given
    of_biases, of_tastes = math.log(grown[0]) + biases * step, math.log(grown[1]) + tastes * step
    total = 0.0
    for side in (users, items):
        total += tabulated(side.scale_prior[0], math.log(side.scale[0]) + of_biases)
    for k in range(1, len(users.scale)):
        total += tabulated(users.scale_prior[k], math.log(users.scale[k]) + of_tastes)
        total += log_prior_of_means(users, k, of_tastes)
    for d in range(len(domains.noise)):
        own = step * scaled[d]
        noise, intercept = domains.noise[d] * math.exp(own), domains.intercept[d] * math.exp(own)
        total += tabulated(domains.noise_prior[d], math.log(noise)) + own
        total -= domains.intercept_precision[d] * (intercept - domains.intercept_centre[d]) ** 2 / 2
        parts = (intercept, math.exp(of_biases), math.exp(of_tastes))
        for one in range(3):
            total += parts[one] * sums[d, 3, one] / (noise if domains.is_binary[d] else noise**2)
            for other in range(3):
                total -= parts[one] * parts[other] * sums[d, one, other] / (2 * noise**2)
    return total


@fast_kernel
def _restate(
    observed: Cells, by_user: Cells, by_item: Cells, item_order: np.ndarray, domains: Domains
) -> None:
    """Give both sides the Gaussian ratings that stand in for the binary ones."""
    for d in range(len(domains.noise)):
        if domains.is_binary[d]:
            first, last = observed.domain_starts[d], observed.domain_starts[d + 1]
            for n in range(observed.starts[first], observed.starts[last]):
                pull = observed.weight[n] * (observed.rating[n] - 0.5)
                by_user.rating[n] = domains.noise[d] * pull / by_user.weight[n]
                by_item.rating[item_order[n]] = by_user.rating[n]
                by_item.weight[item_order[n]] = by_user.weight[n]
