import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import bayes_transfer as bt
from bayes_transfer.inference import nuts
from bayes_transfer.inference.density import Density, density_for
from bayes_transfer.inference.program import compiling
from bayes_transfer.inference.structure import Structure
from tests.answers import output
from tests.inference.test_runner import exact, group_means, sample

JAX = bt.NUTS(backend="jax")
BRIEF = replace(JAX, draws=10, tune=10, chains=2, max_depth=3)
# The others would take minutes to compile.
QUICK = ("HierarchicalNaiveBayes", "PosteriorAsPrior", "BayesianPLDA", "HierarchicalCRF")


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
@pytest.mark.filterwarnings("error:Skipping")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK))
        for name in bt.catalogue().index
    ],
)
def test_every_stage_of_a_model_has_the_same_density_under_jax(name, monkeypatch):
    stages = []

    def recorded(model, backend):
        stages.append((backend, density_for(model, backend)))
        return stages[-1][1]

    monkeypatch.setattr(nuts, "density_for", recorded)
    split = getattr(bt, name).simulate(random_state=0)
    model = getattr(bt, name)(**split.arguments | {"inference": BRIEF, "random_state": 0})
    assert np.isfinite(output(model.fit(split.X, split.y), split.X_test)).all()
    assert {backend for backend, _ in stages} == {"jax"}
    default = unlinked if "cvb" in model.engines else Density.__call__
    for _, density in stages:
        point = density.start(Structure(), np.random.default_rng(0), jitter=1)
        with compiling():
            expected = np.append(*default(density, point))
        np.testing.assert_allclose(np.append(*density(point)), expected, rtol=1e-7, atol=1e-7)


def unlinked(density, point):
    """The default backend's graph and kernels, without the minute that numba takes to link them."""
    program = density.program
    function = program.compile([*program.values, *program.data], [program.joined], "FAST_COMPILE")
    (joined,) = function(*density._split(point), *density.data)
    return joined[0], joined[1:]


def test_a_regressors_posterior_is_the_same_under_both_backends():
    split = bt.HierarchicalRegressor.simulate(random_state=0)
    model = bt.HierarchicalRegressor(**split.arguments).build(split.X, split.y)
    fits = [
        bt.fit_model(model, bt.NUTS(draws=500, backend=backend), random_state=seed)
        for seed, backend in enumerate(["numba", "jax"])
    ]
    numba, jax = (fit.diagnostics.summary for fit in fits)
    variance = sum(each["sd"] ** 2 / each["ess_bulk"] for each in (numba, jax))
    assert (abs(numba["mean"] - jax["mean"]) < 4.5 * np.sqrt(variance)).all()
    for group in ("posterior", "sample_stats"):
        first, second = (fit.idata[group].to_dataset() for fit in fits)
        assert first.sizes == second.sizes
        assert first.dtypes == second.dtypes


@pytest.mark.parametrize("settings", [JAX, bt.ADVI(backend="jax")], ids=["nuts", "advi"])
def test_each_fit_sees_its_own_data_and_a_seed_fixes_its_draws(settings):
    for values in (sample((3, 5)), sample((3, 5)) + 4):
        fit = bt.fit_model(group_means(values), settings, random_state=0)
        (mean, sd), summary = exact(values), fit.diagnostics.summary
        assert fit.diagnostics.ok
        assert np.all(abs(summary["mean"] - mean) < 4 * sd / np.sqrt(1000))
    again = bt.fit_model(group_means(values), settings, random_state=0)
    assert again.idata["posterior"].equals(fit.idata["posterior"])


def test_nuts_steps_back_from_points_outside_the_support():
    with pm.Model() as model:
        pm.HalfNormal("x", default_transform=None)
    with pytest.warns(bt.InferenceWarning, match="diverge"):
        assert (bt.fit_model(model, JAX, random_state=0).idata["posterior"]["x"] > 0).all()


def test_an_index_out_of_range_is_refused():
    with pm.Model() as model:
        mean = pm.Normal("mean", shape=3)
        pm.Normal("y", mean[pm.Data("group", [1, 2, 3])], observed=np.zeros(3))
    with pytest.raises(IndexError, match="out of bounds"):
        bt.fit_model(model, JAX)


def test_ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        bt.fit_model(group_means(sample((3, 5))), replace(JAX, draws=1_000_000))
    signal.signal(signal.SIGINT, previous)


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match=r"backend must be one of \['numba', 'jax'\]"):
        bt.NUTS(backend="gpu")


def test_only_a_fit_needs_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    settings, model = bt.NUTS(backend="jax"), group_means(sample((3, 5)))
    assert Density(model).size == 3
    with pytest.raises(ImportError, match=r"needs JAX.*\[jax\]"):
        bt.fit_model(model, settings)


SCRIPT = """
import sys, bayes_transfer as bt, pymc as pm
from bayes_transfer.blocks.admixture import admixture

with pm.Model() as model:
    pm.Potential("words", admixture(pm.Dirichlet("theta", [[1, 1]]), [[1, 0], [0, 1]], [[3, 1]]))
bt.fit_model(model)
# ArviZ may load JAX by itself, so look for what we would load with it.
assert not {"pytensor.link.jax.dispatch", "bayes_transfer.blocks.jax_forms"} & set(sys.modules)
bt.fit_model(model, bt.NUTS(backend="jax"))
import jax
assert jax.numpy.ones(1).dtype == "float32"
# PyMC's own route to JAX finds the forms, and the precision that it expects.
point = model.initial_point()
assert abs(model.compile_logp(mode="JAX")(point) - model.compile_logp()(point)) < 1e-12
"""


def test_jax_is_left_alone_until_asked_for_and_its_settings_after_that():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
