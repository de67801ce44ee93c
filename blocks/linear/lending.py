"""The prior that the sources lend a target: a mixture of accounts of how it is related to them.

Its relation between features and outcome follows the population, is like one source's, or is its
own. In each case its level and noise are either lent too, or detached: left to vague priors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayes_transfer.blocks.linear.layout import OWN_SIGNALS, Layout
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.mixture_posterior import systematic
from bayes_transfer.blocks.linear.population import Population
from bayes_transfer.blocks.linear.sites import Array, Gaussians

FOLLOWS, LIKE_ONE, OWN = "follows the population", "is like one source", "has its own"
# The share of `robust_weight` that goes to being like one source.
_LIKE_ONE_SHARE = 0.25
# The chance that a target which borrows its slopes is detached, per unit of `robust_weight`.
_DETACHED = 0.4
_SOURCES_TRIED = 6
_MANY_WEIGHTS = 100


@dataclass(frozen=True)
class TargetPrior:
    """The mixture's components, with each one's account, and its prior chance.

    `share` is its chance among those of the same account that are equally `detached`.
    """

    beliefs: Gaussians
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
    reach
        How much the target's own priors are widened; see `Layout.own_sd`.
    """

    layout: Layout
    population: Population
    sources: Gaussians
    outlying: Array
    reach: Array
    robust_weight: float

    def prior(self, likelihood: Likelihood, rng: np.random.Generator) -> TargetPrior:
        """The mixture. The target's `likelihood` only picks which sources are worth trying."""
        weight, has_slopes = self.robust_weight, self.layout.slopes.any()
        n = 4 if len(self.layout.mean) <= _MANY_WEIGHTS else 2
        followers, shares = self.population.as_mixture(
            self.layout, *(n, n) if has_slopes else (16, 1)
        )
        coarse = (
            self.population.as_mixture(self.layout, 1, n) if has_slopes else (followers, shares)
        )
        equal = np.full(len(self.own), 1 / len(self.own))
        own = self.typical[[0] * len(self.own)].overwritten(self.layout.relation, self.own)
        like_weight = self._like_one_share * weight
        accounts = [
            (FOLLOWS, 1 - weight, _DETACHED * weight, (followers, shares), coarse),
            (OWN, weight - like_weight, 0.5, (own, equal), (own, equal)),
        ]
        if like_weight:
            tried = self._likely_sources(likelihood, rng)
            accounts.append((LIKE_ONE, like_weight, _DETACHED * weight, tried, tried))
        parts = []
        for account, chance, apart, lent, (beliefs, share) in accounts:
            parts.append((lent[0], account, False, lent[1], chance * (1 - apart) * lent[1]))
            parts.append((self.detach(beliefs), account, True, share, chance * apart * share))
        columns = (
            np.concatenate([np.broadcast_to(part[i], len(part[0])) for part in parts])
            for i in range(1, 5)
        )
        return TargetPrior(Gaussians.joined([part[0] for part in parts]), *columns)

    def account_weights(self, accounts: Array) -> Array:
        """The chance of each of these accounts, given that the target borrows at all."""
        like, follow = self._like_one_share * self.robust_weight, max(1 - self.robust_weight, 1e-9)
        return np.where(accounts == LIKE_ONE, like, follow) / (like + follow)

    @property
    def _like_one_share(self) -> float:
        return _LIKE_ONE_SHARE * self.layout.slopes.any()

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

    def _likely_sources(
        self, likelihood: Likelihood, rng: np.random.Generator
    ) -> tuple[Gaussians, Array]:
        """A sample of the sources by rough posterior, weighted so as to stand for them all."""
        # Followers are spoken for already, so outliers get more of this account.
        prior = self.outlying + 1 / len(self.sources)
        prior /= prior.sum()
        sites, posterior = likelihood.settle(self.own[-1:])
        rough = sites.given(posterior.log_sigma).update(self.detach(self.like_each_source))
        proposal = softmax(np.log(prior) + rough.log_evidence)
        chosen, times = np.unique_counts(systematic(proposal, _SOURCES_TRIED, rng))
        return self.like_each_source[chosen], (
            prior[chosen] / proposal[chosen]
        ) * times / _SOURCES_TRIED
