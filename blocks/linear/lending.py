"""The prior that the sources lend a target: a mixture of accounts of how it is related to them.

Each account says what the target's relation between features and outcome is. Under each, its level
and noise are either lent too, or detached: left to vague priors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayes_transfer.blocks.linear.layout import OWN_SIGNALS, Layout
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.mixture_posterior import systematic
from bayes_transfer.blocks.linear.population import Population
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Stack

FOLLOWS = "follows the population"
LIKE_ONE = "is like one source"
MIRRORED = "is the population's, reversed"
RESCALED = "is its own, plus some multiple of the population's"
OWN = "is its own"
# How `robust_weight` is shared out if there are slopes. Without any, all of it goes to OWN.
_ALTERNATIVES = {LIKE_ONE: 0.15, MIRRORED: 0.2, RESCALED: 0.65}
# The chance that a target which borrows its slopes is detached, per unit of `robust_weight`.
_DETACHED = 0.4
_SOURCES_TRIED = 6
_MANY_WEIGHTS = 100

# Gaussians, and each one's share of their mixture.
type Mixture = tuple[Gaussians, Array]


@dataclass(frozen=True)
class Roles(Stack):
    """Each component's account and prior chance, and its `share` among those of the same role."""

    account: Array
    detached: Array
    share: Array
    chance: Array


@dataclass(frozen=True)
class Lender:
    """What the sources have to lend one target.

    Attributes
    ----------
    population
        Draws of the target's prior as a follower.
    sources, outlying
        Each source's posterior from its own rows, and the probability that it is an outlier.
    row_information
        The precision in the weights of an average source row; for normal outcomes, at sigma 1.
    reach
        How much the target's own priors are widened; see `Layout.own_sd`.
    mirror
        The intercept that reversing the outcome would leave as it is.
    """

    layout: Layout
    population: Population
    sources: Gaussians
    outlying: Array
    row_information: Array
    reach: Array
    robust_weight: float
    mirror: float = 0.0

    def prior(self, likelihood: Likelihood, rng: np.random.Generator) -> tuple[Gaussians, Roles]:
        """The mixture. The target's `likelihood` only picks which sources are worth trying."""
        beliefs, roles = [], []
        for account, chance in self.chances.items():
            apart = 0.5 if account in (OWN, RESCALED) else _DETACHED * self.robust_weight
            lent, share = self._mixture(account, likelihood, rng)
            # Once the level is forgotten, followers need fewer components.
            kept = self.followers(detached=True) if account == FOLLOWS else (lent, share)
            halves = (False, 1 - apart, lent, share), (True, apart, self.detach(kept[0]), kept[1])
            for detached, half, gaussians, shares in halves:
                accounts, flags = (np.full(len(shares), label) for label in (account, detached))
                beliefs.append(gaussians)
                roles.append(Roles(accounts, flags, shares, chance * half * shares))
        return Gaussians.joined(beliefs), Roles.joined(roles)

    @cached_property
    def chances(self) -> dict[str, float]:
        """The prior chance of each account. OWN is always there, as the yardstick."""
        if not (self.robust_weight and self.layout.slopes.any()):
            return {FOLLOWS: 1 - self.robust_weight, OWN: self.robust_weight}
        # Sources with no clear relation would only lend the claim that nothing matters.
        slopes = self.typical.mean[0] * self.layout.slopes
        information = self.row_information * np.outer(self.layout.slopes, self.layout.slopes)
        signal, doubt = slopes @ information @ slopes, (information * self.typical.cov[0]).sum()
        follows = (1 - self.robust_weight) * np.clip(2 * signal / (signal + doubt or 1), 1 / 3, 1)
        others = {account: share * self.robust_weight for account, share in _ALTERNATIVES.items()}
        return {FOLLOWS: follows, **others, OWN: max(0, 1 - self.robust_weight - follows)}

    @cached_property
    def typical(self) -> Gaussians:
        """One Gaussian for a follower."""
        return self.population.as_mixture(self.layout, 1, 1)[0]

    @cached_property
    def own(self) -> Gaussians:
        """The priors of a target that borrows nothing, narrowest first."""
        sd = np.array([self.layout.own_sd(signal, self.reach) for signal in OWN_SIGNALS])
        return self.layout.own_prior(sd, self.typical.log_sigma[0])

    @cached_property
    def like_each_source(self) -> Gaussians:
        """Near a source's own weights: slopes scatter half as far as they do in the population."""
        scatter = (self.population.sd**2).mean(axis=0) / np.where(self.layout.slopes, 4, 1)
        near = replace(self.sources, cov=self.sources.cov + np.diag(scatter))
        return self.typical[[0] * len(near)].overwritten(self.layout.borrowed, near)

    @cached_property
    def source_chances(self) -> Array:
        """Which source a target is like. Followers are spoken for already, so outliers get more."""
        weights = self.outlying + 1 / len(self.sources)
        return weights / weights.sum()

    def followers(self, detached: bool) -> Mixture:
        if not self.layout.slopes.any():
            return self.population.as_mixture(self.layout, 16, 1)
        n = 4 if len(self.layout.mean) <= _MANY_WEIGHTS else 2
        return self.population.as_mixture(self.layout, 1 if detached else n, n)

    def detach(self, beliefs: Gaussians) -> Gaussians:
        """Keep what the beliefs say of the relation, and forget the rest."""
        return self.own[[-1] * len(beliefs)].overwritten(self.layout.relation, beliefs)

    def scrambled(self, beliefs: Gaussians) -> Gaussians:
        """Slopes of the same size in no particular direction, so that size alone is no evidence."""
        slopes = self.layout.slopes
        if not slopes.any():
            return self.own[[-1] * len(beliefs)]
        squares = beliefs.mean**2 + np.diagonal(beliefs.cov, axis1=1, axis2=2)
        cov = squares[:, slopes].mean(axis=1)[:, None, None] * np.eye(len(slopes))
        return self.detach(replace(beliefs, mean=0 * beliefs.mean, cov=cov))

    def _mixture(self, account: str, likelihood: Likelihood, rng: np.random.Generator) -> Mixture:
        if account == FOLLOWS:
            return self.followers(detached=False)
        if account == LIKE_ONE:
            return self._likely_sources(likelihood, rng)
        mean, relation = self.typical.mean, self.layout.relation
        if account == MIRRORED:
            reverse = -mean + 2 * self.mirror * self.layout.intercept
            return self.typical.overwritten(
                self.layout.borrowed, replace(self.typical, mean=reverse)
            ), np.ones(1)
        own = replace(self.own, cov=self.own.cov + np.outer(mean, mean) * (account == RESCALED))
        return self.typical[[0] * len(own)].overwritten(relation, own), np.full(
            len(own), 1 / len(own)
        )

    def _likely_sources(self, likelihood: Likelihood, rng: np.random.Generator) -> Mixture:
        """A sample of the sources by rough posterior, weighted so as to stand for them all."""
        prior = self.source_chances
        sites, posterior = likelihood.settle(self.own[-1:])
        rough = sites.given(posterior.log_sigma).update(self.detach(self.like_each_source))
        proposal = softmax(np.log(prior) + rough.log_evidence)
        chosen, times = np.unique_counts(systematic(proposal, _SOURCES_TRIED, rng))
        shares = prior[chosen] / proposal[chosen] * times / _SOURCES_TRIED
        return self.like_each_source[chosen], shares
