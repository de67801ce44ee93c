"""The two-stage fit on Gaussian sites, against the same models written out in full."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import digamma, expit, polygamma

import bayes_transfer as bt


def test_small_logistic_domains_match_nuts_on_every_weight():
    split = bt.HierarchicalClassifier.simulate(0.8, 0, n_sources=8, n_source_rows=15, n_features=2)
    model = bt.HierarchicalClassifier(**split.arguments, borrowing="hierarchy", random_state=0)
    data = model.fit(split.X, split.y)._training
    unit, slope_unit = data.layout.unit, data.layout.slope_unit

    with pm.Model() as joint:
        tau = pm.HalfNormal("tau", 0.5 * np.array([unit, slope_unit]))[[0, 1, 1]]
        slope_size = pm.LogNormal("slope_size", np.log(slope_unit), 1)
        w0 = pm.Normal("w0", 0, pm.math.stack([2.5 * unit, slope_size, slope_size]))
        w = w0 + tau * pm.Normal("z", shape=(len(model.domains_), 3))
        pm.Deterministic("w_target", w[data.target])
        log_odds = data.family.centre + (data.rows.X * w[data.domain]).sum(axis=1)
        pm.Bernoulli("y", logit_p=log_odds, observed=split.y)
    settings = bt.NUTS(draws=2000, target_accept=0.95)
    exact = bt.fit_model(joint, settings, random_state=0).idata["posterior"]

    ours, theirs = model.idata_["posterior"]["w_target"].to_numpy(), exact["w_target"].to_numpy()
    sd = theirs.std(axis=(0, 1))
    error = np.sqrt(1 / az.ess(exact)["w_target"].min().item() + 1 / 2000)
    np.testing.assert_allclose(
        (ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / sd, 0, atol=4 * error
    )
    np.testing.assert_allclose(ours.std(axis=(0, 1)), sd, rtol=4 * error)


@pytest.mark.parametrize("responders", [4, 13], ids=["agreeing", "conflicting"])
def test_historical_controls_give_the_robust_meta_analytic_posterior(responders):
    arms = pd.DataFrame({"domain": list("abcdez"), "n": [80, 120, 60, 150, 95, 20]})
    y = np.array([12, 26, 5, 33, 14, responders])
    model = bt.HierarchicalRegressor(target="z", family="binomial", trials="n", random_state=0)
    found = model.fit(arms, y).effects().loc["intercept"]

    centre = model._training.family.centre
    log_odds, step = np.linspace(-7, 5, 601, retstep=True)
    mean, tau = (
        each.ravel() for each in np.meshgrid(np.linspace(-4, 1, 126), np.arange(0.02, 3, 0.04))
    )
    follower = stats.norm.pdf(log_odds, mean[:, None], tau[:, None]) * step
    vague = stats.norm.pdf(log_odds, centre, 2) * step
    likelihood = stats.binom.pmf(y[:, None], arms[["n"]], expit(log_odds))
    shares = stats.beta(4, 156).ppf(np.arange(0.025, 1, 0.05))[:, None, None]
    sources = (1 - shares) * (follower @ likelihood[:-1].T) + shares * (likelihood[:-1] @ vague)
    hyper = (
        stats.norm.pdf(mean, centre, 5)
        * stats.halfnorm.pdf(tau)
        * sources.prod(axis=2).mean(axis=0)
    )
    masses = (0.75 * hyper @ follower / hyper.sum() + 0.25 * vague) * likelihood[-1]
    exact_mean = np.average(log_odds, weights=masses)
    exact_sd = np.sqrt(np.average((log_odds - exact_mean) ** 2, weights=masses))

    assert found["mean"] == pytest.approx(exact_mean, abs=4 * exact_sd / np.sqrt(2000))
    assert found["sd"] == pytest.approx(exact_sd, rel=4 / np.sqrt(2000))


def test_a_power_prior_is_pooling_with_the_sources_rows_discounted():
    arms = pd.DataFrame({"domain": list("abz"), "n": [400, 600, 50]})
    model = bt.HierarchicalRegressor(
        target="z",
        family="binomial",
        trials="n",
        borrowing="power",
        source_weight=0.3,
        random_state=0,
    )
    found = model.fit(arms, [80, 150, 20]).effects().loc["intercept"]
    # Under a flat prior on the log odds, the rate is beta.
    successes, failures = 0.3 * 230 + 20, 0.3 * 770 + 30
    sd = np.sqrt(polygamma(1, [successes, failures]).sum())
    assert found["mean"] == pytest.approx(
        digamma(successes) - digamma(failures), abs=4 * sd / np.sqrt(1000)
    )
    assert found["sd"] == pytest.approx(sd, rel=4 / np.sqrt(2000))
    assert model.transfer_report().borrowed_rows == pytest.approx(300, rel=0.1)
