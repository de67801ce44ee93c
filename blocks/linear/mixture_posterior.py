"""One domain's posterior under a prior that is a mixture of Gaussians.

For normal outcomes it is exact: conjugate in the weights, with sigma summed on a grid. For the
others each component is matched by a Gaussian, and importance sampling corrects both its evidence
and its draws to the true likelihood.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Stack

# Beyond this many rows a likelihood is as good as Gaussian, and correcting it is slow.
MAX_CORRECTED_ROWS = 2000
_EVIDENCE_DRAWS, _CANDIDATES_PER_DRAW, _DRAWS_PER_BATCH = 200, 4, 500
_LEAST_EFFECTIVE_SHARE = 0.02
_GRID = np.linspace(-1, 1, 41)


@dataclass(frozen=True)
class WeightDraws(Stack):
    """Draws of a domain's weights and log sigma, and the component that each came from."""

    weights: Array
    log_sigma: Array
    component: Array


class MixturePosterior:
    """Each component's `log_evidence`, and draws under any prior chances of the components."""

    log_evidence: Array
    # Whether the last draws could be corrected in full.
    exact = True

    @staticmethod
    def of(
        likelihood: Likelihood, prior: Gaussians, rng: np.random.Generator
    ) -> "MixturePosterior":
        """Update every component of `prior` by the likelihood of one domain."""
        if likelihood.conjugate:
            return _Conjugate(likelihood, prior)
        return _Corrected(likelihood, prior, rng)

    def chances(self, prior_chances: Array) -> Array:
        with np.errstate(divide="ignore"):
            return softmax(np.log(prior_chances) + self.log_evidence)

    def draw(self, prior_chances: Array, n: int, rng: np.random.Generator) -> WeightDraws:
        return self._draw(self.chances(prior_chances), n, rng)[rng.permutation(n)]

    def _draw(self, chances: Array, n: int, rng: np.random.Generator) -> WeightDraws:
        raise NotImplementedError


def systematic(chances: Array, n: int, rng: np.random.Generator) -> Array:
    """n sorted positions, drawn with these chances and as evenly as can be."""
    bounds = np.cumsum(chances)
    return np.searchsorted(bounds / bounds[-1], (rng.random() + np.arange(n)) / n, side="right")


def _allot(chances: Array, n: int, rng: np.random.Generator) -> Iterable[tuple[int, int]]:
    """Components, and how many of n draws each one makes."""
    return Counter(systematic(chances, n, rng).tolist()).items()


def lightened(likelihood: Likelihood, vague: Gaussians) -> Likelihood:
    """One domain's likelihood, as a site if that loses nothing or it has very many rows."""
    if likelihood.conjugate:
        return Likelihood.of_sites(likelihood.family, likelihood.statistics)
    if len(likelihood.samples[0]) <= MAX_CORRECTED_ROWS:
        return likelihood
    return Likelihood.of_sites(likelihood.family, likelihood.settle(vague)[0])


class _Conjugate(MixturePosterior):
    def __init__(self, likelihood: Likelihood, prior: Gaussians) -> None:
        sites, self._prior = likelihood.statistics, prior
        self._rows, self._count = sites.as_rows(0), sites.count[0]
        rotated = [self._rows.decorrelated(cov) for cov in prior.cov]
        residuals = np.array([r.y - r.X @ m for (r, _), m in zip(rotated, prior.mean, strict=True)])
        variances = np.array([variance for _, variance in rotated])

        # Zoom the grid in on each component's posterior of log sigma.
        centre, reach = prior.log_sigma[:, None], np.full((len(prior), 1), 12.0)
        for _ in range(5):
            self._nodes, self._step = centre + reach * _GRID, reach * (_GRID[1] - _GRID[0])
            log_joint = self._log_joint(residuals[:, None], variances[:, None])
            self._masses = softmax(log_joint, axis=1)
            centre = np.vecdot(self._masses, self._nodes)[:, None]
            sd = np.sqrt(np.vecdot(self._masses, (self._nodes - centre) ** 2))[:, None]
            reach = 6 * np.maximum(sd, self._step / 2)
        self.log_evidence = logsumexp(log_joint, axis=1) + np.log(self._step[:, 0])

    def _log_joint(self, residuals: Array, variances: Array) -> Array:
        noise = np.exp(2 * self._nodes)
        ratios = variances / noise[..., None]
        misfit = ((residuals**2 / (1 + ratios)).sum(axis=-1) - 2 * self._rows.leftover) / noise
        volume = np.log1p(ratios).sum(axis=-1) + self._count * np.log(2 * np.pi * noise)
        mean, sd = self._prior.log_sigma[:, None], self._prior.log_sigma_sd[:, None]
        return stats.norm.logpdf(self._nodes, mean, sd) - (misfit + volume) / 2

    def _draw(self, chances: Array, n: int, rng: np.random.Generator) -> WeightDraws:
        parts = []
        for j, count in _allot(chances, n, rng):
            log_sigma = self._nodes[j, systematic(self._masses[j], count, rng)]
            log_sigma += self._step[j] * rng.uniform(-0.5, 0.5, count)
            sigma, cov = np.exp(log_sigma)[:, None], self._prior.cov[j]
            rows, variances = self._rows.decorrelated(cov)
            # Matheron's rule: move a prior draw by what it fails to explain of noisy data.
            start = self._prior.draw(j, count, rng)
            miss = rows.y - start @ rows.X.T + sigma * rng.normal(size=(count, len(rows.y)))
            weights = start + (miss / (sigma**2 + variances)) @ (rows.X @ cov)
            parts.append(WeightDraws(weights, log_sigma, np.full(count, j)))
        return WeightDraws.joined(parts)


class _Corrected(MixturePosterior):
    def __init__(self, likelihood: Likelihood, prior: Gaussians, rng: np.random.Generator) -> None:
        self._likelihood, self._prior = likelihood, prior
        sites, self._matched = likelihood.select([0] * len(prior)).settle(prior)
        self._sites = sites.given(self._matched.log_sigma)
        ratios = [self._propose(j, _EVIDENCE_DRAWS, rng)[1] for j in range(len(prior))]
        self._corrections = logsumexp(ratios, axis=1) - np.log(_EVIDENCE_DRAWS)
        self.log_evidence = self._sites.update(prior).log_evidence + self._corrections

    def _draw(self, chances: Array, n: int, rng: np.random.Generator) -> WeightDraws:
        allotted = _allot(chances, _CANDIDATES_PER_DRAW * n, rng)
        parts, ratios = zip(*(self._propose(j, count, rng) for j, count in allotted), strict=True)
        candidates = WeightDraws.joined(parts)
        log_weights = np.concatenate(ratios) - self._corrections[candidates.component]
        # Among hundreds of weights one candidate can take all the mass: correct only in part.
        self.exact = True
        while (softmax(log_weights) ** 2).sum() * len(log_weights) * _LEAST_EFFECTIVE_SHARE > 1:
            log_weights, self.exact = 0.8 * log_weights, False
        return candidates[systematic(softmax(log_weights), n, rng)]

    def _propose(self, j: int, n: int, rng: np.random.Generator) -> tuple[WeightDraws, Array]:
        """Draws from a matched component, and the log of the true density over theirs."""
        family, (sample,) = self._likelihood.family, self._likelihood.samples
        weights, log_sigma = self._matched.draw(j, n, rng), np.zeros(n)
        ratio = -self._sites.log_value(j, weights, log_sigma)
        if family.has_sigma:
            proposal = self._matched.log_sigma[j], 1.5 * self._matched.log_sigma_sd[j]
            prior = self._prior.log_sigma[j], self._prior.log_sigma_sd[j]
            log_sigma = rng.normal(*proposal, n)
            ratio += stats.norm.logpdf(log_sigma, *prior) - stats.norm.logpdf(log_sigma, *proposal)
        ratio += self._likelihood.frozen.log_value(0, weights, log_sigma)
        for first in range(0, n, _DRAWS_PER_BATCH):
            batch = slice(first, first + _DRAWS_PER_BATCH)
            ratio[batch] += sample.log_likelihood(family, weights[batch], log_sigma[batch]).sum(
                axis=1
            )
        return WeightDraws(weights, log_sigma, np.full(n, j)), ratio
