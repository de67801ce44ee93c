"""What every model in the catalogue promises. A new model is picked up with no change here."""

import pickle
import random
import zipfile
from functools import cache

import arviz as az
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

import bayes_transfer as bt
from tests.answers import answers_by_row, output

CATALOGUE = bt.catalogue()
MODELS = list(CATALOGUE.index)
BRIEF = {
    "nuts": bt.NUTS(draws=20, tune=40, chains=2, max_depth=5),
    "advi": bt.ADVI(steps=500, draws=100),
    "cvb": bt.CVB(),
    "gibbs": bt.Gibbs(sweeps=60),
}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
every_model = pytest.mark.parametrize("name", MODELS)
every_predictor = pytest.mark.parametrize(
    "name", [name for name in MODELS if hasattr(getattr(bt, name), "predict")]
)


@cache
def simulated(name):
    return getattr(bt, name).simulate(random_state=0)


def unfitted(name, **options):
    """The model under its fastest engine, briefly."""
    engines = CATALOGUE.loc[name, "engines"]
    engine = next(each for each in ("cvb", "gibbs", "advi") if each in engines)
    defaults = {"inference": BRIEF[engine], "random_state": 0}
    return getattr(bt, name)(**simulated(name).arguments | defaults | options)


@cache
def fitted(name):
    return unfitted(name).fit(simulated(name).X, simulated(name).y)


def assert_same_answers(model, name, X=None, rtol=1e-6):
    X_test = simulated(name).X_test
    np.testing.assert_allclose(
        output(model, X_test if X is None else X),
        output(fitted(name), X_test),
        rtol=rtol,
        atol=1e-9,
    )


def engine_cases():
    """Compiling the topic models for NUTS and ADVI would take a quarter of the suite's time."""
    for name, engines in CATALOGUE["engines"].items():
        for engine in engines:
            slow = "cvb" in engines and engine != "cvb"
            yield pytest.param(name, engine, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("name", [name for name in MODELS if "cvb" in CATALOGUE["engines"][name]])
def test_a_count_model_has_the_gradient_that_nuts_and_advi_need(name):
    model = fitted(name).model_
    logp = model.logp()
    outputs = [logp, *pytensor.grad(logp, model.value_vars)]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        values = model.compile_fn(outputs)(model.initial_point(random_seed=0))
    assert all(np.isfinite(each).all() for each in values)


@pytest.mark.parametrize(("name", "engine"), list(engine_cases()))
def test_simulate_fit_predict_diagnose(name, engine):
    split = simulated(name)
    model = unfitted(name, inference=BRIEF[engine])
    model.fit(split.X, split.y)
    answers = answers_by_row(model, split.X_test)
    assert split.truth
    assert len(answers) == len(split.X_test)
    assert np.isfinite(np.concatenate(answers)).all()
    assert model.diagnostics().engine == engine
    assert model.diagnostics().ok == (not model.diagnostics().problems)
    assert np.isfinite(model.diagnostics().summary["mean"]).all()
    assert {"chain", "draw"} <= set(model.idata_["posterior"].dims)


@every_model
def test_the_default_fit_passes_its_diagnostics(name):
    split = simulated(name)
    diagnostics = unfitted(name, inference="auto").fit(split.X, split.y).diagnostics()
    assert diagnostics.ok, diagnostics


@every_model
def test_its_docstring_explains_every_option(name):
    explained = getattr(bt, name).__doc__.partition("Parameters\n")[2]
    headings = ", ".join(line for line in explained.splitlines() if not line.startswith(" "))
    assert set(unfitted(name).get_params()) <= set(headings.split(", "))


@every_model
def test_a_senseless_number_is_refused_by_the_name_of_its_option(name):
    split = simulated(name)
    for option, default in getattr(bt, name)().get_params().items():
        if type(default) in (int, float):
            for value in (-1, np.nan, "many"):
                with pytest.raises(ValueError, match=option):
                    unfitted(name, **{option: value}).build(split.X, split.y)


@every_model
def test_it_is_a_pymc_model_before_fitting(name):
    split, model = simulated(name), unfitted(name)
    assert "pm.Model(" in model.model_code()
    assert isinstance(model.build(split.X, split.y), pm.Model)
    assert len(model.sample_prior(split.X, draws=7)) == 7
    with pytest.raises(NotFittedError):
        output(model, split.X_test)
    with pytest.raises(ValueError, match="no_such_variable"):
        unfitted(name, priors={"no_such_variable": pm.Normal.dist()}).build(split.X, split.y)
    # A variable named *_raw is only a sampler's coordinate for another.
    free = {each.name for each in fitted(name).model_.free_RVs if not each.name.endswith("_raw")}
    assert set(fitted(name).priors_) >= free


@every_model
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_can_check_it(name):
    tree = fitted(name).to_arviz(draws=100)
    assert np.isfinite(az.loo(tree).elpd)
    for group in ("prior_predictive", "posterior_predictive"):
        assert tree[group]["y"].shape[2:] == tree["observed_data"]["y"].shape


@every_model
def test_it_shows_what_transferred(name):
    model = fitted(name)
    report = model.transfer_report()
    assert report.summary in str(report)
    assert "<table" in report._repr_html_()
    for ax in (model.plot(), model.diagram()):
        ax.figure.canvas.draw()
        assert ax.has_data()
    plt.close("all")


@every_predictor
def test_predictions_agree_with_each_other(name):
    model, split = fitted(name), simulated(name)
    report, density = model.transfer_report(), model.log_density(split.X_test, split.y_test)
    assert report.verdict in ("borrow", "do not borrow", "cannot tell")
    assert report.sources["relevance"].between(0, 1).all()
    assert np.isfinite(density).all()
    if is_classifier(model):
        proba = pd.DataFrame(model.predict_proba(split.X_test), columns=model.classes_)
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        np.testing.assert_array_equal(model.predict(split.X_test), proba.idxmax(axis=1))
        np.testing.assert_allclose(
            np.exp(density), [proba.loc[i, y] for i, y in enumerate(split.y_test)]
        )
        assert len(set(model.suggest_labels(split.X_test, 5))) == 5
    if is_regressor(model):
        draws = model.predict_draws(split.X_test)
        mean, sd = model.predict(split.X_test, return_std=True)
        low, high = model.predict_interval(split.X_test, prob=0.8).T
        assert abs(np.mean((draws - mean) / sd)) < 4 / np.sqrt(draws.size)
        # The two differ where the outcome is discrete.
        inside, touching = (low < draws) & (draws < high), (low <= draws) & (draws <= high)
        error = 4 * 0.4 / np.sqrt(draws.size)
        assert inside.mean() - error < 0.8 < touching.mean() + error


@every_model
def test_a_row_is_answered_whatever_surrounds_it(name):
    split, model = simulated(name), fitted(name)
    order = np.random.default_rng(0).permutation(len(split.X_test))[:20]
    X = split.X_test.iloc[order, ::-1].assign(extra="ignored").drop(columns=split.domain)
    together = answers_by_row(model, split.X_test)
    expected = np.concatenate([together[row] for row in order])
    np.testing.assert_allclose(output(model, X), expected, rtol=1e-4, atol=1e-6)


@every_model
def test_the_seed_decides_everything_and_the_callers_state_is_left_alone(name, monkeypatch):
    split = simulated(name)
    X, y = split.X.copy(), None if split.y is None else split.y.copy()
    fitted(name)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    before = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    model = clone(unfitted(name)).fit(X, y)
    assert_same_answers(model, name, rtol=0)
    assert before == pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    assert model.idata_["posterior"].equals(fitted(name).idata_["posterior"])
    assert X.equals(split.X)
    assert y is None or y.equals(split.y)


@every_model
@pytest.mark.parametrize("form", ["nullable, with a repeating index", "polars"])
def test_the_form_of_the_frame_changes_nothing(name, form):
    def reformed(data):
        if data is None:
            return None
        if form == "polars":
            return pl.from_pandas(data)
        numbers = np.arange(len(data))[::-1] % 7
        return data.convert_dtypes().set_axis(pd.MultiIndex.from_arrays([numbers, numbers % 2]))

    split = simulated(name)
    assert_same_answers(
        unfitted(name).fit(reformed(split.X), reformed(split.y)), name, reformed(split.X_test)
    )


@every_model
def test_a_doubtful_domain_is_refused_and_the_old_fit_survives(name):
    split, model = simulated(name), pickle.loads(pickle.dumps(fitted(name)))
    target = str(split.target)
    for value, message in [
        (target + "x", "closest known"),
        (target.upper() + " ", "same type, case"),
        (None, "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            output(model, split.X_test.assign(**{split.domain: value}))
    with pytest.raises(ValueError, match="no column"):
        model.fit(split.X.drop(columns=split.domain), split.y)
    with pytest.raises(ValueError, match="closest known"):
        unfitted(name, target=target + "x").fit(split.X, split.y)
    assert_same_answers(model, name)


@every_model
def test_new_domains_are_accepted_on_request(name):
    split = simulated(name)
    sources = split.X[split.domain] != split.target
    model = unfitted(name, new_domains="allow").fit(
        split.X[sources], None if split.y is None else split.y[sources]
    )
    assert np.isfinite(output(model, split.X_test)).all()
    assert np.isfinite(output(model, split.X_test.assign(**{split.domain: "elsewhere"}))).all()
    assert model.transfer_report().verdict in (None, "cannot tell")


@every_model
def test_without_a_target_each_row_needs_its_domain(name):
    split = simulated(name)
    model = unfitted(name, target=None).fit(split.X, split.y)
    assert np.isfinite(output(model, split.X_test)).all()
    assert model.transfer_report().summary
    assert model.transfer_report(split.target).target == split.target
    with pytest.raises(ValueError, match="needs its domain column"):
        output(model, split.X_test.drop(columns=split.domain))


@every_predictor
def test_x_and_y_with_conflicting_indexes_are_refused(name):
    split = simulated(name)
    y = split.X[split.domain] if split.y is None else split.y
    with pytest.raises(ValueError, match="different indexes"):
        unfitted(name).fit(split.X, y[::-1])


@every_model
def test_a_saved_model_is_whole_but_for_its_rows(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model.bt")
    loaded = bt.load(tmp_path / "model.bt")
    assert_same_answers(loaded, name, rtol=0)
    assert repr(loaded.get_params()) == repr(model.get_params())
    assert str(loaded.transfer_report()) == str(model.transfer_report())
    assert str(loaded.diagnostics()) == str(model.diagnostics())
    assert loaded.priors_ == model.priors_
    assert not {"observed_data", "constant_data"} & set(loaded.idata_.children)
    with zipfile.ZipFile(tmp_path / "model.bt") as archive:
        shapes = [
            np.load(archive.open(each)).shape for each in archive.namelist() if each.endswith("npy")
        ]
    assert not any(len(simulated(name).X) in shape for shape in shapes)
    loaded.save(tmp_path / "again.bt")
    assert_same_answers(bt.load(tmp_path / "again.bt"), name, rtol=0)
