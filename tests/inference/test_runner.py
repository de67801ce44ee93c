import gc
import os
import signal
import threading
import warnings
import weakref

import arviz as az
import joblib
import numpy as np
import preliz as pz
import pymc as pm
import pytensor.sparse
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.inference.density import Density
from bayes_transfer.inference.priors import describe_priors, draw_prior, with_priors
from bayes_transfer.inference.structure import Structure


def group_means(values, prior_sd=2.0):
    """Each row of `values` is a group with unit noise, so the posterior has a closed form."""
    with pm.Model(coords={"group": [f"g{i}" for i in range(len(values))]}) as model:
        data = pm.Data("values", values)
        mean = pm.Normal("mean", 0, pm.Data("prior_sd", prior_sd), dims="group")
        pm.Deterministic("total", mean.sum())
        pm.Normal("y", mean[:, None], 1, observed=data)
    return model


def exact(values, prior_sd=2.0):
    precision = values.shape[1] + prior_sd**-2
    return values.sum(axis=1) / precision, precision**-0.5


def sample(shape, seed=0):
    return np.random.default_rng(seed).normal(1, 1, shape)


def funnel():
    with pm.Model() as model:
        scale = pm.LogNormal("scale", 0, 3)
        pm.Normal("x", 0, scale, shape=8)
    return model


@pytest.mark.parametrize(("shape", "prior_sd"), [((3, 5), 2.0), ((6, 40), 0.1), ((1, 1), 5.0)])
def test_nuts_matches_the_closed_form_whatever_data_it_was_compiled_for(shape, prior_sd):
    values = sample(shape)
    fit = bt.fit_model(group_means(values, prior_sd), random_state=0)
    mean, sd = exact(values, prior_sd)
    summary = fit.diagnostics.summary
    assert fit.diagnostics.ok
    assert np.all(abs(summary["mean"] - mean) < 4 * sd / np.sqrt(summary["ess_bulk"]))
    assert np.all(abs(summary["sd"] / sd - 1) < 4 / np.sqrt(summary["ess_tail"]))
    posterior = fit.idata["posterior"]
    np.testing.assert_allclose(posterior["total"], posterior["mean"].sum("group"))


@pytest.mark.parametrize("shift", [0, 300])
def test_advi_finds_an_independent_normal_posterior(shift):
    values = sample((3, 20)) + shift
    fit = bt.fit_model(group_means(values), bt.ADVI(draws=4000), random_state=0)
    mean, sd = exact(values)
    assert fit.diagnostics.ok
    assert "only that the optimiser converged" in str(fit.diagnostics)
    assert np.all(abs(fit.diagnostics.summary["mean"] - mean) < 4 * sd / np.sqrt(4000))
    assert np.all(abs(fit.diagnostics.summary["sd"] / sd - 1) < 4 / np.sqrt(2 * 4000))


def test_advi_that_is_cut_short_fails():
    with pytest.warns(bt.InferenceWarning, match="not converged"):
        assert not bt.fit_model(group_means(sample((3, 5))), bt.ADVI(steps=20)).diagnostics.ok


def test_new_data_and_settings_reuse_the_compiled_code():
    first = Density(group_means(sample((3, 5))))
    assert Density(group_means(sample((7, 2)), prior_sd=0.3)).program is first.program
    assert Density(funnel()).program is not first.program


def test_a_constant_shuffled_in_place_is_another_graph():
    values = np.array([1.0, 2.0, 3.0])

    def program():
        with pm.Model() as model:
            pm.Normal("x", values)
        return Density(model).program

    first = program()
    values[:] = values[::-1].copy()
    assert program() is not first


def test_sparse_constants_that_differ_slightly_are_different_graphs():
    def program(entry):
        matrix = pytensor.sparse.as_sparse_variable(sparse.csr_matrix([[entry]]))
        with pm.Model() as model:
            pm.Potential("p", pytensor.sparse.dot(matrix, pm.Normal("x", shape=(1, 1))).sum())
        return Density(model).program

    assert program(1e-8) is program(1e-8)
    assert program(1e-8) is not program(5e-8)


def test_compiled_code_does_not_keep_the_data_alive():
    with pm.Model() as model:
        pm.Laplace("kept", pm.Data("centre", np.zeros(5)), 1)
    values = weakref.ref(model["centre"].get_value(borrow=True))
    Density(model)
    del model
    gc.collect()
    assert values() is None


def test_data_that_only_a_custom_logp_reads_are_used():
    with pm.Model() as model:
        centre = pm.Data("centre", 1.0)
        pm.CustomDist("x", logp=lambda value: -((value - centre) ** 2))
    assert Density(model)(np.zeros(1))[0] == -1
    model.set_data("centre", 3.0)
    assert Density(model)(np.zeros(1))[0] == -9


def test_a_start_drawn_from_the_prior_does_not_depend_on_earlier_fits():
    with pm.Model() as model:
        pm.Normal("x", initval="prior")
    first, second = (
        Density(model).start(Structure(), np.random.default_rng(0), jitter=1) for _ in range(2)
    )
    assert first == second


@pytest.mark.parametrize("check_bounds", [True, False])
def test_bounds_are_checked_as_the_model_says_whatever_block_is_open(check_bounds):
    with pm.Model(check_bounds=check_bounds) as model:
        pm.Normal("x", sigma=pm.Data("sd", -1.0))
    with pm.Model(check_bounds=not check_bounds):
        assert np.isneginf(Density(model)(np.zeros(1))[0]) == check_bounds


class Doubled(pytensor.graph.Op):
    """An Op in plain Python, which numba must call back and PyTensor cannot cache."""

    itypes = otypes = (pytensor.tensor.dscalar,)

    def perform(self, node, inputs, storage):
        storage[0][0] = np.asarray(2 * inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return [2 * cotangents[0]]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_nuts_runs_a_users_own_op():
    with pm.Model() as model:
        pm.Normal("y", Doubled()(pm.Normal("x")), observed=pm.Data("seen", 5.0))
    summary = bt.fit_model(model, random_state=0).diagnostics.summary
    assert np.all(abs(summary["mean"] - 2) < 4 / np.sqrt(5 * summary["ess_bulk"]))


def test_the_compiled_density_is_pymcs():
    model = funnel()
    point = np.random.default_rng(0).normal(size=9)
    named = {"scale_log__": point[0], "x": point[1:]}
    logp, gradient = Density(model)(point)
    assert logp == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(named))
    np.testing.assert_allclose(gradient, model.compile_dlogp(mode="FAST_COMPILE")(named))


@pytest.mark.parametrize("engine", ["nuts", "advi"])
def test_a_seed_fixes_the_draws_on_any_number_of_cores(engine, monkeypatch):
    def draws(seed, cores):
        monkeypatch.setattr(joblib, "cpu_count", lambda: cores)
        return bt.fit_model(group_means(sample((3, 5))), engine, random_state=seed).idata.posterior

    assert draws(1, cores=1).equals(draws(1, cores=2))
    assert not draws(1, cores=1).equals(draws(2, cores=1))


def test_a_funnel_warns_at_the_callers_line():
    with pytest.warns(bt.InferenceWarning, match="failed its diagnostics") as caught:
        fit = bt.fit_model(funnel(), random_state=0)
    assert not fit.diagnostics.ok
    assert caught[0].filename == __file__


def test_a_narrow_failure_gets_a_second_try_on_request():
    short = bt.NUTS(draws=120, chains=4)
    model = group_means(sample((40, 5)))
    with warnings.catch_warnings(action="ignore"):
        fit = bt.fit_model(model, short, random_state=0, second_try=True)
    assert fit.idata["posterior"].sizes["draw"] == 240
    assert "first run failed" in str(fit.diagnostics)


def test_ctrl_c_raises_and_the_next_fit_works():
    model = group_means(sample((3, 100_000)))
    bt.fit_model(group_means(sample((3, 5))))
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bt.fit_model(model, bt.NUTS(draws=1_000_000))
    signal.signal(signal.SIGINT, previous)
    assert bt.fit_model(group_means(sample((3, 5))), random_state=0).diagnostics.ok


def test_arviz_reads_the_result():
    fit = bt.fit_model(group_means(sample((3, 5))), random_state=0)
    assert list(az.summary(fit.idata, var_names="mean").index) == [
        "mean[g0]",
        "mean[g1]",
        "mean[g2]",
    ]


def test_models_that_cannot_be_fitted_are_refused():
    with pm.Model() as discrete:
        pm.Bernoulli("coin", 0.5)
    with pytest.raises(ValueError, match=r"Sum out \['coin'\]"):
        bt.fit_model(discrete)
    with pytest.raises(ValueError, match="not finite at the start"):
        bt.fit_model(group_means(sample((3, 5)), prior_sd=-1.0))
    with pytest.raises(MemoryError, match="fewer draws"):
        bt.fit_model(group_means(sample((3, 5))), bt.NUTS(draws=10**12))
    with pytest.raises(ValueError, match="inference must be"):
        bt.fit_model(funnel(), "mcmc")


@pytest.mark.parametrize(
    "prior", [pz.Normal(3, 0.1), pm.Normal.dist(3, 0.1)], ids=["preliz", "pymc"]
)
def test_a_replaced_prior_is_the_one_sampled(prior):
    values = sample((3, 5))
    model = with_priors(group_means(values), {"mean": prior})
    summary = bt.fit_model(model, random_state=0).diagnostics.summary
    mean, sd = exact(values - 3, prior_sd=0.1)
    assert np.all(abs(summary["mean"] - 3 - mean) < 4 * sd / np.sqrt(summary["ess_bulk"]))
    assert describe_priors(model) == {"mean": "Normal(3, 0.1)"}
    drawn = draw_prior(model, 400, np.random.default_rng(0))["mean"]
    assert abs(float(drawn.mean()) - 3) < 4 * 0.1 / np.sqrt(drawn.size)


def test_a_changed_prior_scale_reuses_the_compiled_code():
    first, second = (
        Density(with_priors(group_means(sample((n, 5))), {"mean": pz.Normal(0, sd)}))
        for n, sd in [(3, 1), (4, 0.37)]
    )
    assert first.program is second.program


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"scael": pz.HalfNormal(1)}, r"\['scale', 'x'\]"),
        ({"scale": pz.Normal(0, 1)}, "same support"),
        ({"x": pm.Normal.dist(np.zeros(3))}, "shape"),
        ({"x": pz.Poisson(1)}, "continuous"),
        ({"x": 1.0}, "must be a distribution"),
    ],
)
def test_unusable_priors_are_refused(priors, message):
    with pytest.raises((ValueError, TypeError), match=message):
        with_priors(funnel(), priors)
