"""Each domain's likelihood as a Gaussian site: exact for normal outcomes, and matched for others.

A matched site has the true log likelihood's value, gradient and curvature, each averaged over the
domain's posterior. That is the fixed point of Gaussian variational inference, which biases small
domains far less than an expansion at the mode.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from bayes_transfer.blocks.linear.families import Family, Normal, Poisson
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites, Stack, Update

MAX_STEPS = 40
# Matching has settled when nothing moves by more than this many posterior sds.
SETTLED = 0.05
_DAMPING, _LARGEST_STEP = 0.7, 3.0
# No row's site may peak further than this from its predictor.
_FARTHEST_PULL = 200
# The least noise that normal outcomes are granted, in units: an exact fit must keep some spread.
_LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class Sample(Stack):
    """Labelled rows. `y` and `size` (trials, exposure or 1) are columns of shape (rows, 1)."""

    X: Array
    y: Array
    size: Array

    @classmethod
    def empty(cls, features: int) -> Self:
        return cls(np.zeros((0, features)), *np.zeros((2, 0, 1)))

    def predictors(self, weights: Array) -> Array:
        """Draws × rows × outputs, from draws × weights."""
        by_output = weights.reshape(len(weights), self.X.shape[1], -1)
        return np.tensordot(by_output, self.X, (1, 1)).mT

    def log_likelihood(self, family: Family, weights: Array, log_sigma: Array) -> Array:
        """Draws × rows."""
        sigma = np.exp(log_sigma)[:, None, None]
        return family.log_likelihood(self.y, self.size, self.predictors(weights), sigma)[..., 0]


@dataclass(frozen=True)
class Likelihood:
    """For each of several domains, some rows and a site that stands for rows no longer at hand."""

    family: Family
    samples: list[Sample]
    frozen: Sites

    @classmethod
    def of_sites(cls, family: Family, sites: Sites) -> Self:
        return cls(
            family, [Sample.empty(sites.shift.shape[1] // family.outputs)] * len(sites), sites
        )

    @property
    def conjugate(self) -> bool:
        return type(self.family) is Normal

    def __len__(self) -> int:
        return len(self.samples)

    def select(self, domains: list[int]) -> Self:
        return type(self)(self.family, [self.samples[d] for d in domains], self.frozen[domains])

    @cached_property
    def statistics(self) -> Sites:
        """The sufficient statistics of normal outcomes."""
        y, floor = self._y - self.family.centre, _LEAST_NOISE * self.family.unit
        precision, shift = self._in_weights(y, np.ones((len(y), 1, 1)))
        squares, count = self._totals(y**2 + floor**2), self._totals(np.ones_like(y))
        fresh = Sites(precision, shift, -squares / 2, count, *np.zeros((2, len(self))))
        return self.frozen + fresh

    def sites(self, at: Gaussians) -> Sites:
        """Sites in the weights that match the likelihood where `at` has its mass."""
        if self.conjugate:
            return self.statistics
        mean, cov = self._predictors(at)
        nodes, masses = _quadrature(mean, cov)
        arguments = self._y, self._size, nodes, np.exp(at.log_sigma[self._domain, None])
        value = np.tensordot(masses, self.family.log_likelihood(*arguments), 1)
        scores, curvatures = self.family.derivatives(*arguments)
        score, curvature = np.tensordot(masses, scores, 1), np.tensordot(masses, curvatures, 1)
        if not self.family.identity_link:
            curvature = _steady_curvature(score, scores, nodes - mean, masses)
        precision, shift = self._in_weights(score + np.matvec(curvature, mean), curvature)
        fresh = Sites(precision, shift, *np.zeros((4, len(self))))
        constant = self._totals(value) - fresh.expected(at.mean, at.cov)
        return self.frozen + replace(fresh, constant=constant)

    def sigma_site(self, *beliefs: tuple[Array, Gaussians]) -> tuple[Array, Array]:
        """The precision and shift in log sigma of the rows, under a mixture of weighted beliefs."""
        centre, step = beliefs[0][1].log_sigma, np.clip(beliefs[0][1].log_sigma_sd, 0.01, 0.5)
        points = centre + step * np.array([[-1], [0], [1]])
        values = [share * self._expected(at, points) for share, at in beliefs]
        below, middle, above = np.sum(values, axis=0)
        slope = (above - below) / (2 * step)
        # Where the likelihood is flat or convex, keep the site's peak near.
        precision = np.maximum((2 * middle - below - above) / step**2, np.abs(slope))
        return precision, slope + precision * centre

    def approach(self, at: Gaussians, posterior: Update, count: int) -> tuple[Gaussians, float]:
        """A safe step from `at` towards the posterior, and how many sds away that was."""
        gap = posterior.mean - at.mean
        sd = np.sqrt(np.diagonal(posterior.cov, axis1=1, axis2=2).clip(0))
        distance = np.max(np.abs(gap) / (sd + 1e-3 * self.family.unit))
        if self.conjugate:
            return replace(at, mean=posterior.mean, cov=posterior.cov), distance
        if not self.family.identity_link:
            gap = gap / np.array([*map(self._overshoot, self.samples, at.mean, gap)])[:, None]
        # What has not settled after many steps is usually swinging, so shorten them.
        damping = _DAMPING / (1 + (count / 25) ** 2)
        cov = at.cov + damping * (posterior.cov - at.cov)
        return replace(at, mean=at.mean + damping * gap, cov=cov), distance

    def settle(self, prior: Gaussians) -> tuple[Sites, Gaussians]:
        """Each domain's sites and posterior under a prior of its own."""
        at = replace(prior, cov=0 * prior.cov)
        sigma_precision, sigma_shift = np.zeros((2, len(self)))
        for count in range(MAX_STEPS):
            sites = self.sites(at)
            posterior = sites.given(at.log_sigma).update(prior)
            at, distance = self.approach(at, posterior, count)
            if self.family.has_sigma:
                sigma_precision, sigma_shift = self.sigma_site((np.ones(1), at))
                at, moved = self.update_sigma(at, sigma_precision, sigma_shift, prior)
                distance = max(distance, moved)
            if distance < SETTLED:
                break
        sites = self.with_sigma_site(sites, sigma_precision, sigma_shift, at.log_sigma)
        return sites, replace(at, mean=posterior.mean, cov=posterior.cov)

    def update_sigma(
        self,
        at: Gaussians,
        precision: Array,
        shift: Array,
        prior: Gaussians,
        powers: Array | int = 1,
    ) -> tuple[Gaussians, float]:
        """`at` with the posterior of log sigma, and how many sds that moved."""
        precision = powers * (precision + self.frozen.sigma_precision) + prior.log_sigma_sd**-2
        shift = powers * (shift + self.frozen.sigma_shift) + prior.log_sigma / prior.log_sigma_sd**2
        moved = replace(at, log_sigma=shift / precision, log_sigma_sd=precision**-0.5)
        return moved, np.max(np.abs(moved.log_sigma - at.log_sigma) / moved.log_sigma_sd)

    def with_sigma_site(self, sites: Sites, precision: Array, shift: Array, at: Array) -> Sites:
        """Add the site in log sigma, keeping the value `at` the point where both were matched."""
        if self.conjugate:
            return sites
        return replace(
            sites,
            constant=sites.constant - at * (shift - precision * at / 2),
            sigma_precision=sites.sigma_precision + precision,
            sigma_shift=sites.sigma_shift + shift,
        )

    def _overshoot(self, sample: Sample, mean: Array, gap: Array) -> float:
        """How many times too long a step is. A chance near 0 or 1 can move further than a rate."""
        predictor, move = np.abs(sample.predictors(np.array([mean, gap]))).max(axis=-1)
        allowed = _LARGEST_STEP + (0 if isinstance(self.family, Poisson) else predictor)
        return (move / allowed).max(initial=1)

    def _expected(self, at: Gaussians, log_sigmas: Array) -> Array:
        """The rows' log likelihood averaged over the weights, for several log sigmas of each."""
        if self.conjugate:
            misfit = self.statistics.expected(at.mean, at.cov)
            return misfit * np.exp(-2 * log_sigmas) - self.statistics.count * log_sigmas
        nodes, masses = _quadrature(*self._predictors(at))
        sigmas = np.exp(log_sigmas[:, None, self._domain, None])
        values = self.family.log_likelihood(self._y, self._size, nodes, sigmas)
        return np.array([self._totals(np.tensordot(masses, each, 1)) for each in values])

    def _predictors(self, at: Gaussians) -> tuple[Array, Array]:
        """The mean and covariance of every row's linear predictor."""
        outputs, means, covs = self.family.outputs, [], []
        for sample, mean, cov in zip(self.samples, at.mean, at.cov, strict=True):
            rows, features = sample.X.shape
            means.append(sample.X @ mean.reshape(features, outputs))
            half = (sample.X @ cov.reshape(features, -1)).reshape(rows, outputs, features, outputs)
            covs.append(np.einsum("nafb,nf->nab", half, sample.X))
        return np.concatenate(means), np.concatenate(covs)

    def _in_weights(self, shift: Array, curvature: Array) -> tuple[Array, Array]:
        """From each row's shift and curvature in its predictor to each domain's in its weights."""
        precisions, shifts = np.empty_like(self.frozen.precision), np.empty_like(self.frozen.shift)
        for d, (sample, (first, last)) in enumerate(zip(self.samples, self._spans, strict=True)):
            weighted = sample.X[:, None, :, None] * curvature[first:last, :, None, :]
            precisions[d] = np.tensordot(sample.X.T, weighted, 1).reshape(precisions[d].shape)
            shifts[d] = (sample.X.T @ shift[first:last]).ravel()
        return precisions, shifts

    def _totals(self, column: Array) -> Array:
        return np.bincount(self._domain, column[:, 0], len(self)).astype(float)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(pairwise(np.cumsum([0, *map(len, self.samples)])))

    @cached_property
    def _domain(self) -> Array:
        return np.repeat(np.arange(len(self)), [len(sample) for sample in self.samples])

    @cached_property
    def _y(self) -> Array:
        return np.concatenate([sample.y for sample in self.samples])

    @cached_property
    def _size(self) -> Array:
        return np.concatenate([sample.size for sample in self.samples])


def _quadrature(mean: Array, cov: Array) -> tuple[Array, Array]:
    """Nodes × rows × outputs, and the nodes' masses, for averages over normal predictors."""
    outputs = mean.shape[1]
    if outputs == 1:
        points, masses = hermegauss(5)
        return mean + points[:, None, None] * np.sqrt(cov[:, 0].clip(1e-8)), masses / masses.sum()
    axes = np.moveaxis(np.linalg.cholesky(outputs * cov + 1e-9 * np.eye(outputs)), -1, 0)
    return mean + np.concatenate([axes, -axes]), np.full(2 * outputs, 1 / (2 * outputs))


def _steady_curvature(score: Array, scores: Array, offsets: Array, masses: Array) -> Array:
    """The score's slope across the nodes, which is the mean curvature by Stein's identity.

    A row with extreme features has nodes far apart, and its curvature at each of them is zero.
    """
    change, spread = (
        np.einsum("k,kna,knb->nab", masses, offsets, each) for each in (scores, offsets)
    )
    if score.shape[1] == 1:
        curvature = np.maximum(-change / spread, 1e-12)
    else:
        slope = np.linalg.solve(spread, change)
        sizes, axes = np.linalg.eigh(-(slope + slope.mT) / 2)
        curvature = axes * sizes.clip(1e-12)[:, None] @ axes.mT
    size = np.linalg.norm(score, axis=1)[:, None, None] + 1e-300
    return curvature + score[:, :, None] * score[:, None, :] / (size * _FARTHEST_PULL)
