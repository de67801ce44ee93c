from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.evaluation.calibration import Calibration, _place, calibrate

RATINGS = bt.SharedPMF.simulate(random_state=0, n_users=12, n_items=6, n_target=3)


class TooPrecise(bt.SharedPMF):
    """A planted error: each rating counts three times."""

    def _build(self, data):
        rows = np.tile(np.arange(len(data.rating)), 3)
        return super()._build(replace(data, pairs=data.pairs[rows], rating=data.rating[rows]))


def by_gibbs(kind, **options):
    model = kind(**RATINGS.arguments, n_factors=2, inference=bt.Gibbs(sweeps=300, chains=1))
    return calibrate(
        model, RATINGS.X, RATINGS.y, **{"simulations": 30, "random_state": 0} | options
    )


def conjugate(narrowing=1.0, bias=0.0, simulations=2000):
    """One observation with unit noise of a standard normal mean, whose posterior is known."""
    rng = np.random.default_rng(0)
    true = rng.standard_normal(simulations)
    centre = rng.normal(true) / 2 + bias
    draws = rng.normal(centre, narrowing * np.sqrt(0.5), (1000, simulations))
    results = _place(true, draws, rng).assign(
        variable="mean", entry=0, simulation=range(simulations)
    )
    return Calibration(results, passed_diagnostics=1.0)


@pytest.mark.parametrize("narrowing", [1, 0.7, 1.5])
def test_the_figures_match_a_closed_form(narrowing):
    found = conjugate(narrowing)
    figures = found.summary.loc["mean"]
    coverage = 2 * stats.norm.cdf(narrowing * stats.norm.ppf(0.95)) - 1
    assert found.ok == (narrowing == 1)
    assert abs(figures["coverage"] - coverage) < 4 * np.sqrt(coverage * (1 - coverage) / 2000)
    # At 2,000 simulations these have relative standard errors of 2%.
    assert figures["width"] == pytest.approx(narrowing, rel=0.08)
    assert 1 - figures["learned"] == pytest.approx(narrowing * np.sqrt(0.5), rel=0.08)


def test_a_biased_posterior_fails():
    assert not conjugate(bias=0.2).ok


def test_a_constant_quantity_has_uniform_ranks():
    ranks = _place(np.ones(500), np.ones((50, 500)), np.random.default_rng(0))["rank"]
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_gibbs_is_calibrated():
    found = by_gibbs(bt.SharedPMF)
    assert found.ok, found
    assert found.summary.loc["mean_rating", "learned"] > 0.5


def test_nuts_is_calibrated():
    split = bt.HierarchicalNaiveBayes.simulate(random_state=0, n_target=100)
    settings = bt.NUTS(draws=200, tune=150, chains=1)
    model = bt.HierarchicalNaiveBayes(**split.arguments, inference=settings)
    found = calibrate(model, split.X, split.y, simulations=30, random_state=0)
    assert found.ok, found


def test_a_planted_error_in_the_likelihood_is_caught():
    assert not by_gibbs(TooPrecise).ok


def test_workers_change_nothing():
    serial, parallel = (by_gibbs(bt.SharedPMF, simulations=2, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(serial.results, parallel.results)
