"""A quick point estimate of the hierarchy, by expectation-maximisation.

It says where each domain's likelihood should be matched, and where and on what scale the sampler
should start. None of its estimates is reported.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.likelihood import MAX_STEPS, SETTLED, Likelihood
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites, Update

TYPICAL_SIGMA_SPREAD = 0.15
# The beta prior on the share of sources that are outliers. A looser one lets a whole cluster of
# sources leave at once, which gives the posterior a second mode.
OUTLIER_SHARE_PRIOR = (4.0, 156.0)


@dataclass(frozen=True)
class Centres:
    """The posterior of each task's mean weights, and the data's curvature and gradient there."""

    mean: Array
    cov: Array
    information: Array
    gradient: Array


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
        The means that followers scatter around.
    spread
        The sd of that scatter, for each weight.
    pooled_information
        What `centres.information` would be with no scatter.
    log_sigma, sigma_estimate, sigma_precision
        Each domain's log sigma, and what its own rows say of that.
    unsettled
        How far the last step still moved any domain, in posterior sds.
    """

    sites: Sites
    own_sites: Sites
    follows: Array
    centres: Centres
    spread: Array
    pooled_information: Array
    log_sigma: Array
    sigma_estimate: Array
    sigma_precision: Array
    unsettled: float


def run_pilot(likelihood: Likelihood, layout: Layout, members: Membership) -> Pilot:
    power, task, has_sigma = members.power, members.task, likelihood.family.has_sigma
    own_prior = layout.own_prior(members.own_sd, np.log(layout.unit / 2))
    own_sites, at = likelihood.settle(own_prior)
    heard = power * np.trace(own_sites.precision, axis1=1, axis2=2) > 0
    means, spread = _robust_start(at.mean, heard, layout, members)
    outlier, slope_size, share = at, layout.slope_unit, _outlier_share(np.zeros(0))
    sigma_site, log_sigma = (np.zeros(len(power)), np.zeros(len(power))), at.log_sigma

    for count in range(MAX_STEPS):
        sd = np.where(layout.borrowed, np.outer(members.scatters, spread), members.own_sd)
        prior = replace(layout.own_prior(sd, 0), mean=means[task])
        sites, log_sigma = likelihood.sites(at), at.log_sigma
        own_sites = likelihood.sites(outlier) if has_sigma else own_sites
        given = sites.times(power).given(log_sigma)
        follower, alone = (
            given.update(prior),
            own_sites.times(power).given(log_sigma).update(own_prior),
        )
        log_odds = alone.log_evidence - follower.log_evidence + logit(share)
        follows = 1 - members.may_leave * expit(log_odds)
        share = _outlier_share(follows[members.may_leave])

        centres = _update_centres(means, follower, follows, slope_size, layout, members)
        posterior = _with_centres(
            follower, prior, (centres.mean - means)[task], centres.cov[task], layout
        )
        means, slope_size, old = centres.mean, _slope_size(centres, layout), spread
        spread = _spread(posterior, prior, centres.cov[task], follows, layout)
        at, distance = likelihood.approach(at, posterior, count)
        if has_sigma:
            outlier, _ = likelihood.approach(outlier, alone, count)
            sigma_site = likelihood.sigma_site((follows, at), (1 - follows, outlier))
            typical = _sigma_population(at, heard, own_prior)
            at, moved = likelihood.update_sigma(at, *sigma_site, typical, power)
            outlier, distance = replace(outlier, log_sigma=at.log_sigma), max(distance, moved)
        if max(distance, np.abs(np.log(spread / old)).max()) < SETTLED:
            break

    precision = sigma_site[0] + likelihood.frozen.sigma_precision
    shift = sigma_site[1] + likelihood.frozen.sigma_shift
    return Pilot(
        sites=likelihood.with_sigma_site(sites, *sigma_site, log_sigma),
        own_sites=likelihood.with_sigma_site(own_sites, *sigma_site, log_sigma),
        follows=follows,
        centres=centres,
        spread=spread,
        pooled_information=_by_task(follows, given.precision, members),
        log_sigma=log_sigma,
        sigma_estimate=np.divide(shift, precision, out=log_sigma.copy(), where=precision > 0),
        sigma_precision=power * precision,
        unsettled=distance,
    )


def _outlier_share(follows: Array) -> float:
    outliers, followers = OUTLIER_SHARE_PRIOR
    return (outliers + (1 - follows).sum()) / (outliers + followers + len(follows))


def _update_centres(
    means: Array,
    follower: Update,
    follows: Array,
    slope_size: float,
    layout: Layout,
    members: Membership,
) -> Centres:
    """One Newton step, which is exact given the sites."""
    borrowed = layout.borrowed
    information = _by_task(follows, follower.curvature, members) * np.outer(borrowed, borrowed)
    gradient = _by_task(follows, follower.gradient, members) * borrowed
    precision = np.where(layout.plain, slope_size, layout.own_sd()) ** -2.0
    cov = np.linalg.inv(information + np.diag(precision))
    means = means + np.matvec(cov, gradient - precision * (means - layout.mean))
    return Centres(means, cov, information, precision * (means - layout.mean))


def _slope_size(centres: Centres, layout: Layout) -> float:
    determined = np.vecdot(centres.cov, centres.information.mT)[:, layout.plain].sum()
    squares = (centres.mean[:, layout.plain] ** 2).sum()
    return np.sqrt((squares + layout.slope_unit**2) / (determined + 1))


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
