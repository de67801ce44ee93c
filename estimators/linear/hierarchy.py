"""From draws of the hyperparameters to the weights of any one domain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats
from scipy.special import expit, logit, softmax

from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.mixture_posterior import systematic
from bayes_transfer.blocks.linear.population import Population
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites
from bayes_transfer.estimators.linear.data import DomainSummaries

_RESAMPLED_DRAWS, _FEWEST_EFFECTIVE_DRAWS = 1000, 100


@dataclass(frozen=True)
class Hierarchy:
    """Draws of the model's variables, from its prior or posterior, with chains laid end to end."""

    draws: dict[str, Array]
    layout: Layout
    members: Membership
    covariance: str

    def population(self, domain: int) -> Population:
        """A fitted domain's prior as a follower."""
        members = self.members
        log_sigma = self.draws["log_sigma"][:, domain] if "sigma" in self.draws else None
        return self._population(
            members.task[domain], members.scatters[domain], members.own_sd[domain], log_sigma
        )

    def newcomer(
        self, task: int, scatters: bool, own_sd: Array, rng: np.random.Generator
    ) -> Population:
        """The prior of a domain that the fit has not seen."""
        log_sigma = None
        if "sigma" in self.draws:
            log_sigma = rng.normal(np.log(self.draws["sigma"]), self.draws["sigma_spread"])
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
        return self._conditioned(domain, summaries, rng)[0]

    def without(
        self, domain: int, summaries: DomainSummaries, rng: np.random.Generator
    ) -> Self | None:
        """The draws reweighted as if they had not seen a domain; None if too few would count."""
        log_weights = -self._conditioned(domain, summaries, rng)[1]
        if "sigma" in self.draws:
            site = summaries.likelier_sites[[domain]].times(self.members.power[[domain]])
            log_weights += self._log_weights_of_sigma(domain, site)
        weights = softmax(log_weights)
        if not weights @ weights < 1 / _FEWEST_EFFECTIVE_DRAWS:
            return None
        chosen = systematic(weights, _RESAMPLED_DRAWS, rng)
        return replace(self, draws={name: each[chosen] for name, each in self.draws.items()})

    def own_posteriors(self, summaries: DomainSummaries) -> Gaussians:
        """Each domain's weights, from its rows alone."""
        log_sigma = np.zeros(len(self.members.task))
        if "sigma" in self.draws:
            log_sigma = self.draws["log_sigma"].mean(axis=0)
        prior = self.layout.own_prior(self.members.own_sd, 0)
        posterior = summaries.own_sites.times(self.members.power).given(log_sigma).update(prior)
        return replace(prior, mean=posterior.mean, cov=posterior.cov, log_sigma=log_sigma)

    def _conditioned(
        self, domain: int, summaries: DomainSummaries, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """For each draw, a source's weights and its log evidence up to a term in sigma."""
        population, power = self.population(domain), self.members.power[[domain]]
        weights, as_follower = population.condition(summaries.sites[[domain]].times(power), rng)
        if not self.members.may_leave[domain]:
            return weights, as_follower
        outlier = population.unrelated(self.layout.mean, self.members.own_sd[domain])
        own, as_outlier = outlier.condition(summaries.own_sites[[domain]].times(power), rng)
        share = self.draws["outlier_share"]
        log_odds = as_outlier - as_follower + logit(share)
        leaves = rng.random(len(own)) < expit(log_odds)
        log_evidence = as_follower + np.log1p(-share) + np.logaddexp(0, log_odds)
        return np.where(leaves[:, None], own, weights), log_evidence

    def _log_weights_of_sigma(self, domain: int, site: Sites) -> Array:
        """Undo the term in sigma, and swap the prior of the domain's sigma for a rough posterior.

        Its sigma is not used again, so it may have any distribution; this one evens the weights.
        """
        u, count = self.draws["log_sigma"][:, domain], site.count[0]
        mean, sd = np.log(self.draws["sigma"]), self.draws["sigma_spread"]
        precision, shift = site.sigma_precision[0], site.sigma_shift[0]
        term = u * (shift - precision * u / 2 - count)
        rows = site.as_rows(0)
        if (freedom := count - len(rows.y)) >= 1:
            precision, shift = 2 * freedom, freedom * np.log(-2 * rows.leftover / freedom)
        precision, shift = precision + sd**-2, shift + mean / sd**2
        rough = stats.norm.logpdf(u, shift / precision, precision**-0.5)
        return rough - stats.norm.logpdf(u, mean, sd) - term

    def _population(
        self, task: int, scatters: bool, own_sd: Array, log_sigma: Array | None
    ) -> Population:
        borrowed, low_rank = self.layout.borrowed, self.layout.low_rank(self.covariance)
        mean = self.draws["w_task"][:, task] if "w_task" in self.draws else self.draws["w0"]
        correlation = np.eye(len(low_rank))
        if "correlation" in self.draws:
            correlation = np.where(borrowed[low_rank, None], self.draws["correlation"], correlation)
        return Population(
            mean=np.where(borrowed, mean, self.layout.mean),
            sd=np.where(borrowed, scatters * self.draws["tau"], own_sd),
            correlation=correlation,
            log_sigma=np.zeros(len(mean)) if log_sigma is None else log_sigma,
            low_rank=low_rank,
        )
