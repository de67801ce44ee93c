import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_transfer as bt
from bayes_transfer.estimators.handover.outcomes import outcomes

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
BRIEF = {"inference": bt.NUTS(draws=400, tune=200, chains=2), "random_state": 0}


def known_noise(X, y):
    with pm.Model(coords={"feature": X.columns}) as model:
        w = pm.Normal("w", 0, 1, dims="feature")
        X = pm.Data("X", np.ascontiguousarray(X))
        pm.Normal("y", X @ w, 1, observed=pm.Data("y_observed", y))
    return model


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)) @ [[1, 0.8], [0, 0.6]], columns=["a", "b"])
    return X, X.to_numpy() @ [1, -1] + rng.normal(size=60)


@pytest.mark.parametrize("weight", [1.0, 0.25])
def test_it_matches_the_joint_posterior_with_its_correlations(rows, weight):
    X, y = rows
    source = known_noise(X[:40], y[:40])
    first = bt.fit_model(source, bt.NUTS(draws=2000, chains=2), random_state=0).idata
    handed = bt.posterior_as_prior(known_noise(X[40:], y[40:]), source, first, weight)
    w = bt.fit_model(handed, bt.NUTS(draws=2000, chains=2), random_state=1).idata["posterior"]["w"]

    weights = np.repeat([weight, 1], [40, 20])
    covariance = np.linalg.inv(weight * np.eye(2) + (X.T * weights) @ X)
    mean, sd = covariance @ (X.T * weights) @ y, np.sqrt(covariance.diagonal())
    error = np.sqrt(sum(1 / az.ess(each).min().item() for each in (w, first["posterior"]["w"])))
    draws = w.to_numpy().reshape(-1, 2)
    assert (abs(draws.mean(axis=0) - mean) < 4 * error * sd).all()
    assert (abs(np.cov(draws.T) - covariance) < 4 * np.sqrt(2) * error * np.outer(sd, sd)).all()


def test_the_estimator_wraps_a_model_of_ones_own(rows):
    X, y = rows
    domains = np.repeat(["source", "target"], [40, 20])
    model = bt.PosteriorAsPrior(model=known_noise, target="target", source_weight=1.0, **BRIEF)
    mean, sd = model.fit(X, y, domains=domains).predict(X, return_std=True)
    exact = X @ np.linalg.solve(np.eye(2) + X.T @ X, X.T @ y)
    assert (abs(mean - exact) < 4 * np.sqrt(2 * (sd**2 - 1) / 300)).all()
    assert "def known_noise" in model.model_code()


def test_a_model_that_standardises_its_own_rows_is_refused(rows):
    model = bt.PosteriorAsPrior(model=lambda X, y: known_noise(X - X.mean(), y), **BRIEF)
    with pytest.raises(ValueError, match="treat each row alike"):
        model.fit(*rows)


def test_a_posterior_with_two_modes_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("root", 0, 3) ** 2, 1, observed=np.full(20, 4.0))
    modes = np.random.default_rng(0).normal([[-2], [2]], 0.05, (2, 100))
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"root": (("chain", "draw"), modes)})})
    with pytest.raises(ValueError, match="several modes"):
        bt.posterior_as_prior(model, model, idata)


def test_variables_must_mean_the_same_in_both_models(rows):
    X, y = rows
    with pytest.raises(ValueError, match="'w' must be a free variable of both"):
        bt.posterior_as_prior(known_noise(X[["b", "a"]], y), known_noise(X, y), xr.DataTree())


def test_the_learned_weight_and_the_verdict_follow_relatedness():
    reports = {}
    for relatedness in (1, -1):
        split = bt.PosteriorAsPrior.simulate(relatedness, random_state=0, n_target=30)
        model = bt.PosteriorAsPrior(**split.arguments, **BRIEF).fit(split.X, split.y)
        reports[relatedness] = model.transfer_report()
    assert [each.verdict for each in reports.values()] == ["borrow", "do not borrow"]
    assert reports[-1].borrowed_rows_interval[1] < reports[1].borrowed_rows


@pytest.mark.parametrize(
    ("family", "parameters", "y"),
    [
        (pm.Normal, {"mu": None, "tau": 4}, 0.3),
        (pm.StudentT, {"nu": 4, "mu": None, "sigma": 2}, 0.3),
        (pm.LogNormal, {"mu": None, "sigma": 2}, 0.3),
        (pm.Gamma, {"mu": None, "sigma": 2}, 0.3),
        (pm.Beta, {"mu": None, "nu": 5}, 0.3),
        (pm.Bernoulli, {"logit_p": None}, 1),
        (pm.Binomial, {"n": 5, "p": None}, 2),
        (pm.Poisson, {"mu": None}, 2),
        (pm.NegativeBinomial, {"mu": None, "alpha": 3}, 2),
    ],
)
def test_each_family_has_the_density_that_pymc_gives_it(family, parameters, y):
    with pm.Model() as model:
        x = pm.Normal("x")
        given = {name: x if value is None else value for name, value in parameters.items()}
        observed = family("y", **given, observed=[y, y])
    twin, values = outcomes(model, xr.Dataset({"x": (("chain", "draw"), [[0.4]])}), 2)
    density = getattr(twin, "logpmf", None) or twin.logpdf
    expected = model.compile_fn(model.logp(observed, sum=False)[0], mode="FAST_COMPILE")({"x": 0.4})
    np.testing.assert_allclose(density(y, **values)[0], expected, rtol=1e-6)
