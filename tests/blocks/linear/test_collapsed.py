"""The fused likelihood and the conditional draws, against dense Gaussians over the rows."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from bayes_transfer.blocks.linear.collapsed import collapsed_likelihood, summarise
from bayes_transfer.blocks.linear.families import Normal
from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.population import Population
from bayes_transfer.blocks.linear.sites import Gaussians, Sites

# An intercept, a column that is not borrowed, one with the user's prior, and two plain slopes.
LAYOUT = Layout(
    intercept=np.array([1, 0, 0, 0, 0], bool),
    borrowed=np.array([1, 0, 1, 1, 1], bool),
    mean=np.array([0, 0.4, -0.2, 0, 0]),
    sd=np.array([np.nan, 0.8, 0.5, np.nan, np.nan]),
    unit=1.0,
    slope_unit=0.6,
)
SIZES = (0, 2, 5, 12, 30)
MEMBERS = Membership(
    task=np.array([0, 1, 0, 1, 0]),
    n_tasks=2,
    scatters=np.array([1, 1, 0, 1, 1], bool),
    may_leave=np.array([0, 1, 1, 1, 0], bool),
    power=np.ones(5),
    own_sd=np.tile(LAYOUT.own_sd(), (5, 1)),
)


def regressions(rng):
    samples = [
        Sample(rng.normal(size=(n, 5)), rng.normal(size=(n, 1)), np.ones((n, 1))) for n in SIZES
    ]
    # With no unit, outcomes get no floor under their noise.
    return samples, Likelihood(Normal(unit=0), samples, Sites.empty(5, 5)).statistics


def scatter_factor(rng, covariance):
    """L, with the identity for the weight that is not borrowed."""
    low_rank = LAYOUT.low_rank(covariance)
    L = np.tril(rng.normal(0, 0.4, (len(low_rank),) * 2))
    L[-1] = np.eye(len(L))[-1]
    return low_rank, L


def dense_log_density(sample, mean, cov, sigma):
    if not len(sample):
        return 0.0
    total = sample.X @ cov @ sample.X.T + sigma**2 * np.eye(len(sample))
    return stats.multivariate_normal(sample.X @ mean, total).logpdf(sample.y[:, 0])


def brute_force(samples, low_rank, mean, tau, L, log_sigma, outlier_share):
    total = 0.0
    for d, sample in enumerate(samples):
        cov = tau**2 * np.eye(5)
        cov[np.ix_(low_rank, low_rank)] = np.tril(L) @ np.tril(L).T
        scale = np.where(LAYOUT.borrowed, MEMBERS.scatters[d], MEMBERS.own_sd[d])
        centre = np.where(LAYOUT.borrowed, mean[MEMBERS.task[d]], LAYOUT.mean)
        sigma, chance = np.exp(log_sigma[d]), outlier_share * MEMBERS.may_leave[d]
        follower = dense_log_density(sample, centre, cov * np.outer(scale, scale), sigma)
        outlier = dense_log_density(sample, LAYOUT.mean, np.diag(MEMBERS.own_sd[d] ** 2), sigma)
        total += np.log((1 - chance) * np.exp(follower) + chance * np.exp(outlier))
    return total


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("covariance", ["scalar", "full"])
def test_value_and_gradients_match_brute_force(covariance, seed):
    rng = np.random.default_rng(seed)
    samples, sites = regressions(rng)
    low_rank, L = scatter_factor(rng, covariance)
    values = [rng.normal(0, 0.3, (2, 5)), np.array(0.3), L, rng.normal(0, 0.3, 5), np.array(0.2)]
    inputs = [pt.tensor(dtype="float64", shape=(None,) * value.ndim) for value in values]
    summary = summarise(sites, sites, LAYOUT, MEMBERS, low_rank)
    summary = summary._replace(
        first_row=summary.first_row.astype("int32"), task_of=summary.task_of.astype("int32")
    )
    log_p = collapsed_likelihood(type(summary)(*map(pytensor.shared, summary)), *inputs)
    fast = pytensor.function(inputs, [log_p, *pytensor.grad(log_p, inputs)], mode="FAST_COMPILE")
    value, *gradients = fast(*values)

    assert value == pytest.approx(brute_force(samples, low_rank, *values))
    for k, gradient in enumerate(gradients):

        def slow(flat, k=k):
            return brute_force(
                samples, low_rank, *values[:k], flat.reshape(values[k].shape), *values[k + 1 :]
            )

        np.testing.assert_allclose(
            gradient.ravel(), approx_fprime(values[k].ravel(), slow), atol=1e-4
        )


@pytest.mark.parametrize("covariance", ["scalar", "full"])
@pytest.mark.parametrize("domain", [1, 3])
def test_conditional_draws_have_the_dense_posteriors_moments(domain, covariance):
    rng, n, sigma = np.random.default_rng(0), 20_000, 0.7
    samples, sites = regressions(rng)
    low_rank, C = scatter_factor(rng, covariance)
    mean, sd, sample = rng.normal(size=5), np.array([0.9, 0.8, 0.3, 0.4, 0.4]), samples[domain]
    cov = np.diag(sd**2)
    cov[np.ix_(low_rank, low_rank)] = np.outer(sd[low_rank], sd[low_rank]) * (C @ C.T)
    population = Population(
        np.tile(mean, (n, 1)), np.tile(sd, (n, 1)), C, np.full(n, np.log(sigma)), low_rank
    )
    draws, log_evidence = population.condition(sites[[domain]], rng)

    gain = (
        cov
        @ sample.X.T
        @ np.linalg.inv(sample.X @ cov @ sample.X.T + sigma**2 * np.eye(len(sample)))
    )
    root = np.linalg.cholesky(cov - gain @ sample.X @ cov)
    white = np.linalg.solve(root, (draws - mean - gain @ (sample.y[:, 0] - sample.X @ mean)).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / np.sqrt(n))
    np.testing.assert_allclose(np.cov(white), np.eye(5), atol=4 * np.sqrt(2 / n))
    in_sigma = -len(sample) * np.log(np.sqrt(2 * np.pi) * sigma)
    assert log_evidence[0] + in_sigma == pytest.approx(dense_log_density(sample, mean, cov, sigma))


def test_with_unit_scales_the_mean_is_ridge_on_augment_features():
    samples, sites = regressions(np.random.default_rng(0))
    sites = sites.given(np.zeros(5))

    def around(mean):
        return sites.update(
            Gaussians(np.tile(mean, (5, 1)), np.tile(np.eye(5), (5, 1, 1)), *np.zeros((2, 5)))
        )

    at_zero = around(np.zeros(5))
    w0 = np.linalg.solve(at_zero.curvature.sum(axis=0) + np.eye(5), at_zero.gradient.sum(axis=0))
    augmented = np.vstack([np.kron(np.r_[1, np.eye(5)[d]], s.X) for d, s in enumerate(samples)])
    y = np.concatenate([sample.y[:, 0] for sample in samples])
    shared, *own = Ridge(alpha=1, fit_intercept=False).fit(augmented, y).coef_.reshape(6, 5)
    np.testing.assert_allclose(around(w0).mean, shared + own, atol=1e-9)
