"""A quick point estimate of the hierarchy, by expectation-maximisation.

It says where each domain's likelihood should be matched, and where and on what scale the sampler
should start. None of its estimates is reported.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.likelihood import MAX_STEPS, SETTLED, Likelihood
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites, Update

TYPICAL_SIGMA_SPREAD = 0.15


@dataclass(frozen=True)
class Pilot:
    """Where the estimate settled.

    Attributes
    ----------
    sites, own_sites
        Each domain's likelihood, matched as a follower and as an outlier, and raised to no power.
    follows
        The probability that each domain is a follower.
    centres
        Tasks × weights: the means that followers scatter around.
    spread
        The sd of that scatter, for each weight.
    information, pooled_information
        Tasks × weights × weights: the precision of `centres`, with that scatter and with none.
    sigma_estimate, sigma_precision
        What each domain's rows say of its log sigma.
    """

    sites: Sites
    own_sites: Sites
    follows: Array
    centres: Array
    spread: Array
    information: Array
    pooled_information: Array
    sigma_estimate: Array
    sigma_precision: Array


def run_pilot(likelihood: Likelihood, layout: Layout, members: Membership) -> Pilot:
    power, task = members.power, members.task
    own_prior = layout.own_prior(members.own_sd, np.log(layout.unit / 2))
    own_sites, own = likelihood.settle(own_prior)
    heard = power * (np.trace(own_sites.precision, axis1=1, axis2=2) > 0)
    centres, spread = _robust_start(own.mean, heard > 0, layout, members)
    at, outlier, size = own, own, layout.slope_unit
    sigma_precision = sigma_shift = np.zeros(len(power))

    for _ in range(MAX_STEPS):
        sd = np.where(layout.borrowed, np.outer(members.scatters, spread), members.own_sd)
        prior = replace(layout.own_prior(sd, 0), mean=centres[task])
        sites = likelihood.sites(at)
        given = sites.times(power).given(at.log_sigma)
        follower = given.update(prior)
        if likelihood.family.has_sigma:
            own_sites = likelihood.sites(outlier)
        alone = own_sites.times(power).given(at.log_sigma).update(own_prior)
        evidence = np.column_stack([follower.log_evidence, alone.log_evidence])
        follows = softmax(evidence + members.log_chances, axis=1)[:, 0]

        information = _by_task(follows, follower.curvature, members) * np.outer(
            *[layout.borrowed] * 2
        )
        precision = np.where(layout.plain, size, layout.own_sd()) ** -2.0
        centre_cov = np.linalg.inv(information + np.diag(precision))
        gradient = _by_task(follows, follower.gradient, members) * layout.borrowed
        step = np.matvec(centre_cov, gradient - precision * (centres - layout.mean))
        centres = centres + step
        posterior = _with_centres(follower, prior, step[task], centre_cov[task], layout)

        old, spread = spread, _spread(posterior, prior, centre_cov[task], follows, layout)
        learned = np.vecdot(centre_cov, information.mT)[:, layout.plain].sum()
        size = np.sqrt(
            ((centres[:, layout.plain] ** 2).sum() + layout.slope_unit**2) / (learned + 1)
        )
        at, distance = likelihood.approach(at, posterior)
        if likelihood.family.has_sigma:
            outlier, _ = likelihood.approach(outlier, alone)
            sigma_precision, sigma_shift = likelihood.sigma_site(
                (follows, at), (1 - follows, outlier)
            )
            typical = _sigma_population(at, heard > 0, own_prior)
            matched_at = at.log_sigma
            at, moved = likelihood.update_sigma(at, sigma_precision, sigma_shift, typical, power)
            outlier, distance = replace(outlier, log_sigma=at.log_sigma), max(distance, moved)
        if max(distance, np.abs(np.log(spread / old)).max()) < SETTLED:
            break

    if likelihood.family.has_sigma:
        sites, own_sites = (
            likelihood.with_sigma_site(each, sigma_precision, sigma_shift, matched_at)
            for each in (sites, own_sites)
        )
    sigma_precision = sigma_precision + likelihood.frozen.sigma_precision
    sigma_estimate = (sigma_shift + likelihood.frozen.sigma_shift) / (sigma_precision + 1e-12)
    pooled = _by_task(follows, given.precision, members)
    return Pilot(
        sites, own_sites, follows, centres, spread, information, pooled, sigma_estimate,
        power * sigma_precision,
    )  # fmt: skip


def _robust_start(
    estimates: Array, heard: Array, layout: Layout, members: Membership
) -> tuple[Array, Array]:
    """Medians, so that the majority of each task's domains defines its population."""
    centres = np.tile(layout.mean, (members.n_tasks, 1))
    for task in np.unique(members.task[heard]):
        centres[task] = np.median(estimates[heard & (members.task == task)], axis=0)
    centres = np.where(layout.borrowed, centres, layout.mean)
    squares = (estimates - centres[members.task])[heard] ** 2
    spread = np.where(layout.intercept, layout.unit, layout.slope_unit) / 10
    for group in (layout.intercept, layout.slopes):
        if group.any() and heard.any():
            spread[group] += np.sqrt(np.median(squares[:, group].mean(axis=1)))
    return centres, spread


def _by_task(shares: Array, values: Array, members: Membership) -> Array:
    return np.tensordot(shares * (members.task == np.arange(members.n_tasks)[:, None]), values, 1)


def _with_centres(
    follower: Update, prior: Gaussians, step: Array, centre_cov: Array, layout: Layout
) -> Update:
    """The followers' posteriors after their centre moves by `step`, and with its uncertainty."""
    pull = (np.eye(step.shape[1]) - prior.cov @ follower.curvature) * layout.borrowed
    return replace(
        follower,
        mean=follower.mean + np.matvec(pull, step),
        cov=follower.cov + pull @ centre_cov @ pull.mT,
        gradient=follower.gradient - np.matvec(follower.curvature, step),
    )


def _spread(
    posterior: Update, prior: Gaussians, centre_cov: Array, follows: Array, layout: Layout
) -> Array:
    """MacKay's update: squared deviations over the number that the data determine, plus a prior."""
    variance = np.diagonal(prior.cov, axis1=1, axis2=2)
    curvature = posterior.curvature
    contrast = np.diagonal(curvature, axis1=1, axis2=2) - np.vecdot(
        curvature @ centre_cov, curvature
    )
    squares, freedom = (
        follows @ (variance * posterior.gradient) ** 2,
        follows @ (variance * contrast),
    )
    spread = np.where(layout.intercept, layout.unit, layout.slope_unit) / 5
    for group in (layout.intercept, layout.slopes):
        determined = max(freedom[group].sum(), 0)
        spread[group] = np.sqrt((squares[group].sum() + spread[group] ** 2) / (determined + 1))
    return spread


def _sigma_population(at: Gaussians, heard: Array, vague: Gaussians) -> Gaussians:
    """The prior of each domain's log sigma that the others imply."""
    if heard.sum() < 2:
        return vague
    estimates, errors = at.log_sigma[heard], at.log_sigma_sd[heard]
    scatter = ((estimates - estimates.mean()) ** 2 + errors**2).sum()
    variance = (scatter + 2 * TYPICAL_SIGMA_SPREAD**2) / (len(estimates) + 2)
    mean = np.full(len(at), estimates.mean())
    return replace(vague, log_sigma=mean, log_sigma_sd=np.full(len(at), np.sqrt(variance)))
