"""From draws of the hyperparameters to the weights of any one domain."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.population import Population
from bayes_transfer.blocks.linear.sites import Array, Gaussians
from bayes_transfer.estimators.linear.data import DomainSummaries


@dataclass(frozen=True)
class Hierarchy:
    """Draws of the model's variables, from its prior or its posterior."""

    draws: xr.Dataset
    layout: Layout
    members: Membership
    covariance: str

    def flat(self, name: str) -> Array:
        """A variable, with chains and draws along one axis."""
        values = self._arrays[name]
        return values.reshape(-1, *values.shape[2:])

    def population(self, domain: int) -> Population:
        """A fitted domain's prior as a follower."""
        members = self.members
        log_sigma = self.flat("log_sigma")[:, domain] if "sigma" in self.draws else None
        return self._population(
            members.task[domain], members.scatters[domain], members.own_sd[domain], log_sigma
        )

    def newcomer(
        self, task: int, scatters: bool, own_sd: Array, rng: np.random.Generator
    ) -> Population:
        """The prior of a domain that the fit has not seen."""
        log_sigma = None
        if "sigma" in self.draws:
            log_sigma = rng.normal(np.log(self.flat("sigma")), self.flat("sigma_spread"))
        return self._population(task, scatters, own_sd, log_sigma)

    def prior_weights(
        self, domain: int, outlier_chance: Array | float, rng: np.random.Generator
    ) -> Array:
        population = self.population(domain)
        outlier = population.unrelated(self.layout.mean, self.members.own_sd[domain])
        leaves = rng.random(len(population.mean)) < outlier_chance
        return np.where(leaves[:, None], outlier.draw(rng), population.draw(rng))

    def source_weights(
        self, domain: int, summaries: DomainSummaries, rng: np.random.Generator
    ) -> Array:
        """The weights of a domain whose rows informed these draws."""
        population, power = self.population(domain), self.members.power[[domain]]
        weights, as_follower = population.condition(summaries.sites[[domain]].times(power), rng)
        if not self.members.may_leave[domain]:
            return weights
        outlier = population.unrelated(self.layout.mean, self.members.own_sd[domain])
        own, as_outlier = outlier.condition(summaries.own_sites[[domain]].times(power), rng)
        log_odds = as_outlier - as_follower + logit(self.flat("outlier_share"))
        return np.where((rng.random(len(own)) < expit(log_odds))[:, None], own, weights)

    def own_posteriors(self, summaries: DomainSummaries) -> Gaussians:
        """Each domain's weights, from its rows alone."""
        log_sigma = np.zeros(len(self.members.task))
        if "sigma" in self.draws:
            log_sigma = self.flat("log_sigma").mean(axis=0)
        prior = self.layout.own_prior(self.members.own_sd, 0)
        posterior = summaries.own_sites.times(self.members.power).given(log_sigma).update(prior)
        return replace(prior, mean=posterior.mean, cov=posterior.cov, log_sigma=log_sigma)

    def _population(
        self, task: int, scatters: bool, own_sd: Array, log_sigma: Array | None
    ) -> Population:
        borrowed, low_rank = self.layout.borrowed, self.layout.low_rank(self.covariance)
        mean = self.flat("w_task")[:, task] if "w_task" in self.draws else self.flat("w0")
        correlation = np.eye(len(low_rank))
        if "correlation" in self.draws:
            correlation = np.where(borrowed[low_rank, None], self.flat("correlation"), correlation)
        return Population(
            mean=np.where(borrowed, mean, self.layout.mean),
            sd=np.where(borrowed, scatters * self.flat("tau"), own_sd),
            correlation=correlation,
            log_sigma=np.zeros(len(mean)) if log_sigma is None else log_sigma,
            low_rank=low_rank,
        )

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        return {str(name): np.ascontiguousarray(each) for name, each in self.draws.items()}
