"""Each domain's likelihood as a Gaussian site: exact for normal outcomes, matched for others."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_transfer.blocks.linear.families import Family, Poisson
from bayes_transfer.blocks.linear.matching import Block, Sample, in_blocks
from bayes_transfer.blocks.linear.products import Products
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites, Update

MAX_STEPS = 40
# Matching has settled when nothing moves by more than this many posterior sds.
SETTLED = 0.05
_DAMPING, _LARGEST_STEP = 0.7, 3.0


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
        return self.family.conjugate

    def __len__(self) -> int:
        return len(self.samples)

    def select(self, domains: list[int]) -> Self:
        return type(self)(self.family, [self.samples[d] for d in domains], self.frozen[domains])

    @cached_property
    def statistics(self) -> Sites:
        """The sufficient statistics of normal outcomes."""
        sizes = [len(each) for each in self.samples]
        if not any(sizes):
            return self.frozen
        rows, domain = Sample.joined(self.samples), np.repeat(np.arange(len(self)), sizes)
        products = Products.of(self.family, rows.X, rows.y[:, 0], domain, len(self))
        return self.frozen + products.as_sites(self.family)

    def sites(self, at: Gaussians) -> Sites:
        """Sites in the weights that match the likelihood where `at` has its mass."""
        if self.conjugate:
            return self.statistics
        sites = self.frozen.map(np.array)
        for domains, block in self._blocks:
            sites.add_at(domains, block.sites(at[domains]))
        return sites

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
        values = np.zeros(log_sigmas.shape)
        for domains, block in self._blocks:
            values[:, domains] += block.expected(at[domains], log_sigmas[:, domains])
        return values

    @cached_property
    def _blocks(self) -> list[tuple[list[int], Block]]:
        return list(in_blocks(self.family, self.samples))
