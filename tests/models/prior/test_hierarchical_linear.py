from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import preliz as pz
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.blocks.linear import matching
from bayes_transfer.blocks.linear.families import FAMILIES
from bayes_transfer.estimators import tabular
from bayes_transfer.estimators.regressor import Regressor as BaseRegressor
from bayes_transfer.inference.draws import flat_draws

Regressor, Classifier = bt.HierarchicalRegressor, bt.HierarchicalClassifier
ARMS = pd.DataFrame(
    {"domain": list("abcdezz"), "treated": [0] * 6 + [1], "n": [80, 120, 60, 150, 95, 20, 40]}
)
RESPONDERS = np.array([12, 22, 7, 30, 14, 4, 17])
TRIAL = {"target": "z", "family": "binomial", "trials": "n", "no_borrow": "treated"}


def fit(kind, split, **options):
    return kind(**split.arguments, **{"random_state": 0} | options).fit(split.X, split.y)


def loss(model, split):
    return -model.log_density(split.X_test, split.y_test).mean()


def assert_same_effects(ours, theirs, effective_draws=1000):
    np.testing.assert_allclose(
        (ours["mean"] - theirs["mean"]) / theirs["sd"], 0, atol=4 * np.sqrt(2 / effective_draws)
    )
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=4 * np.sqrt(2 / effective_draws))


def test_the_exam_example_passes_diagnostics_and_plots_its_trace():
    split = bt.datasets.load_exam(target=14, n_target=8, random_state=0)
    model = fit(Regressor, split)
    assert model.diagnostics().ok
    assert model.effects().loc["standLRT", "lower"] > 0
    assert "w_target" in az.plot_trace(model.idata_).data


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_recovers_its_slope_and_covers_new_outcomes(family):
    rng, shop = np.random.default_rng(0), np.tile(np.arange(40), 40)
    X = pd.DataFrame(
        {
            "domain": shop,
            "price": rng.normal(10, 2, len(shop)),
            "n": rng.integers(200, 400, len(shop)),
        }
    )
    eta = rng.normal(1, 0.5, 40)[shop] + rng.normal(-0.2, 0.03, 40)[shop] * X["price"].to_numpy()
    y = FAMILIES[family]().draw(X["n"].to_numpy(), eta, np.array(0.3), rng)
    size = {
        "binomial": {"trials": "n"},
        "poisson": {"exposure": "n"},
        "negative_binomial": {"exposure": "n"},
    }
    model = Regressor(family=family, random_state=0, **size.get(family, {})).fit(X[:800], y[:800])

    slope = model.effects().loc["price"]
    assert model.diagnostics().ok
    assert abs(slope["mean"] + 0.2) < 4 * slope["sd"]
    low, high = np.quantile(model.predict_draws(X[800:]), [0.05, 0.95], axis=0)
    assert np.mean((low <= y[800:]) & (y[800:] <= high)) == pytest.approx(
        0.9, abs=4 * np.sqrt(0.09 / 800)
    )


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_robust_borrowing_gains_from_related_sources_and_escapes_reversed_ones(kind):
    related, reversed_ = (
        kind.simulate(each, 0, n_sources=20, n_target=32, n_features=6) for each in (1, -1)
    )
    rows = related.X["domain"] == "target"
    alone = kind(random_state=0).fit(related.X[rows], related.y[rows])
    good, bad = fit(kind, related), fit(kind, reversed_)
    assert loss(good, related) < loss(alone, related)
    assert loss(bad, reversed_) < loss(fit(kind, reversed_, borrowing="hierarchy"), reversed_) - 0.1
    assert good.transfer_report().verdict == "borrow"
    assert bad.transfer_report().verdict == "do not borrow"
    assert "conflicts" in set(bad.transfer_report().features["status"])


def test_one_good_source_among_twenty_reversed_is_an_outlier_and_ranks_first():
    split = Regressor.simulate(-1, 0, n_sources=21, n_target=32)
    y = split.y.mask(split.X["domain"] == "source 7", -split.y)
    model = Regressor(**split.arguments, random_state=0).fit(split.X, y)
    sources = model.transfer_report().sources
    assert sources.index[0] == "source 7"
    assert sources["relevance"].iloc[0] > 0.5 > sources["relevance"].iloc[1]
    assert model.idata_["posterior"]["tau_slope"].mean() < 1.5 * split.truth["tau_slope"]


def test_a_shared_level_and_noise_are_no_reason_to_borrow():
    split = Regressor.simulate(1, 0, n_target=32, n_features=6)
    is_source = split.X["domain"] != "target"
    shuffled = split.y.mask(is_source, np.random.default_rng(0).permutation(split.y))
    model = Regressor(**split.arguments, random_state=0).fit(split.X, shuffled)
    assert model.transfer_report().verdict == "do not borrow"


@pytest.mark.parametrize(
    ("shift", "scale", "verdict"), [(100, 1, "borrow"), (0, 100, "do not borrow")]
)
def test_a_target_on_another_scale_is_still_predicted(shift, scale, verdict):
    split = Regressor.simulate(1, 0, n_target=40, n_features=6, n_test=1000)
    y = split.y.mask(split.X["domain"] == "target", shift + scale * split.y)
    model = Regressor(**split.arguments, random_state=0).fit(split.X, y)
    assert model.transfer_report().verdict == verdict
    assert (
        np.std((model.predict(split.X_test) - shift) / scale - split.y_test)
        < 1.3 * split.truth["sigma"]
    )


def test_a_noisier_target_gets_wider_intervals():
    split = Regressor.simulate(1, 0, n_target=60)
    extra = np.random.default_rng(0).normal(0, 3, len(split.y)) * (split.X["domain"] == "target")
    model = Regressor(**split.arguments, random_state=0).fit(split.X, split.y + extra)
    _, sd = model.predict(split.X_test[:2].assign(domain=["target", "source 1"]), return_std=True)
    np.testing.assert_allclose(sd, [np.hypot(3, 0.7), 0.7], rtol=4 / np.sqrt(2 * 60))


def test_several_classes_borrow_and_their_effects_sum_to_zero():
    split = Classifier.simulate(1, 0, n_classes=4)
    model = fit(Classifier, split)
    assert loss(model, split) < loss(fit(Classifier, split, source_weight=0), split)
    np.testing.assert_allclose(model.effects()["mean"].groupby("term").sum(), 0, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_features_with_extreme_values_still_settle(n_classes):
    split = Classifier.simulate(1, 1, n_classes=n_classes)
    X = split.X.assign(x0=np.exp(2 * split.X["x0"]), x1=np.exp(2 * split.X["x1"]))
    assert Classifier(**split.arguments, random_state=0).fit(X, split.y).diagnostics().ok


def test_an_unseen_domain_follows_its_own_task():
    split = Regressor.simulate(1, 0)
    tasks = {f"source {s}": "up" if s <= 4 else "down" for s in range(1, 9)}
    tasks |= {"target": "up", "new up": "up", "new down": "down"}
    y = split.y.mask(split.X["domain"].map(tasks) == "down", -split.y)
    model = Regressor(tasks=tasks, new_domains="allow", random_state=0).fit(split.X, y)
    for name, sign in (("new up", 1), ("new down", -1)):
        assert model.score(split.X_test.assign(domain=name), sign * split.y_test) > 0.4
    with pytest.raises(ValueError, match="no task for the domain 'stray'"):
        model.predict(split.X_test.assign(domain="stray"))


def test_with_a_full_covariance_evidence_on_one_weight_moves_a_correlated_one():
    rng, domain = np.random.default_rng(0), np.repeat(np.arange(30), 40)
    X = pd.DataFrame(
        {"domain": domain, "a": rng.normal(size=1200), "b": rng.normal(size=1200) * (domain > 0)}
    )
    slope = np.r_[1.0, rng.normal(0, 0.6, 29)][domain]
    y = rng.normal(slope * (X["a"] + X["b"]), 0.5)
    options = {"target": 0, "borrowing": "hierarchy", "random_state": 0}
    full, scalar = (
        Regressor(covariance=each, **options).fit(X, y).effects() for each in ("full", "scalar")
    )
    assert full.loc["b", "lower"] > 0.5
    assert scalar.loc["b", "lower"] < 0


def test_priors_are_in_the_users_units():
    split = Regressor.simulate(1, 0)
    X = split.X.assign(x0=1000 * split.X["x0"])
    priors = {"x0": pz.Normal(0.5, 0.001), "tau_intercept": pz.LogNormal(np.log(40), 0.01)}
    model = Regressor(**split.arguments, no_borrow="x0", priors=priors, random_state=0).fit(
        X, 100 * split.y
    )
    assert model.effects().loc["x0", "mean"] == pytest.approx(0.5, abs=0.005)
    assert model.idata_["posterior"]["tau_intercept"].mean() == pytest.approx(40, rel=0.05)
    assert model.priors_["x0"] == "Normal(0.5, 0.001)"


def test_a_column_that_is_not_borrowed_learns_nothing_from_the_sources():
    split = Regressor.simulate(1, 0)
    is_target = split.X["domain"] == "target"
    X = split.X.assign(x0=split.X["x0"].mask(is_target, split.X["x0"][~is_target].mean()))
    model = Regressor(
        **split.arguments, no_borrow=["x0"], priors={"x0": pz.Normal(3, 2)}, random_state=0
    )
    prior = pd.DataFrame({"mean": [3.0], "sd": [2.0]}, index=["x0"])
    assert_same_effects(model.fit(X, split.y).effects().loc[["x0"]], prior)


def test_borrowing_less_widens_the_control_rate():
    def sd(**options):
        return (
            Regressor(**TRIAL, **options, random_state=0)
            .fit(ARMS, RESPONDERS)
            .effects()["sd"]
            .iloc[0]
        )

    assert sd(robust_weight=0) < sd(robust_weight=0.6) < sd(robust_weight=1)
    assert sd(borrowing="power", source_weight=1) < sd(borrowing="commensurate")
    assert sd(borrowing="power", source_weight=0) == pytest.approx(sd(robust_weight=1), rel=0.2)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_updating_a_loaded_model_with_a_new_target_matches_a_joint_fit(kind, tmp_path):
    split = kind.simulate(1, 0)
    old = split.X["domain"] != "target"
    kind(random_state=1).fit(split.X[old], split.y[old]).save(tmp_path / "sources.bt")
    updated = bt.load(tmp_path / "sources.bt").update(split.X[~old], split.y[~old], target="target")
    assert_same_effects(updated.effects(), fit(kind, split).effects())


def test_reusing_the_sources_fit_changes_no_draw():
    split = Regressor.simulate(1, 0)
    fit(Regressor, split)
    X, y = split.X[:-3], split.y[:-3]
    reused = Regressor(**split.arguments, random_state=0).fit(X, y)
    Regressor._recent_sources.clear()
    afresh = Regressor(**split.arguments, random_state=0).fit(X, y)
    assert reused.idata_["posterior"].equals(afresh.idata_["posterior"])


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_another_sample_of_the_target_reuses_the_sources_fit(kind):
    split = kind.simulate(1, 0)
    own = np.flatnonzero(split.X["domain"] == "target")
    kind._recent_sources.clear()
    for left_out in (own[:4], own[4:]):
        X, y = (each.drop(each.index[left_out]) for each in (split.X, split.y))
        kind(**split.arguments, random_state=0).fit(X, y)
    assert len(kind._recent_sources) == 1


def test_sparse_input_gives_the_dense_answer():
    split = Regressor.simulate(1, 0)
    X, domains = split.X.drop(columns="domain").clip(lower=0).to_numpy(), split.X["domain"]
    dense, thin = (
        Regressor(target="target", random_state=0).fit(each, split.y, domains=domains).predict(each)
        for each in (X, sparse.csr_matrix(X))
    )
    np.testing.assert_allclose(thin, dense)


def test_suggested_rows_cover_what_is_unknown_without_repeating_each_other():
    split = Regressor.simulate(1, 0, n_target=2)
    pool = pd.DataFrame(np.repeat(np.vstack([np.zeros(3), 3 * np.eye(3)]), 10, axis=0)).add_prefix(
        "x"
    )
    chosen = fit(Regressor, split, robust_weight=1).suggest_labels(pool, 4)
    assert {1, 2, 3} <= set(chosen // 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "family must be one of"),
        ({"borrowing": "all"}, "borrowing must be one of"),
        ({"robust_weight": 2}, "from 0 to 1"),
        ({"source_weight": {"q": 0.5}}, "'q'"),
        ({"no_borrow": "treatment"}, "closest features are 'treated'"),
        ({"family": "normal"}, "trials= needs"),
        ({"trials": None}, "must not exceed the trials"),
        ({"borrowing": "power", "target": None}, "needs a target"),
        ({"priors": {"tau_slope": pz.HalfNormal(1)}}, "variables are.*tau_intercept"),
        ({"priors": {"treated": pz.Cauchy(0, 1)}}, "must be one normal"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**TRIAL | options).fit(ARMS, RESPONDERS)


def test_counts_must_be_whole_and_trials_are_needed_again_to_predict():
    with pytest.raises(ValueError, match="must hold counts"):
        Regressor(**TRIAL).fit(ARMS, RESPONDERS / ARMS["n"])
    with pytest.raises(ValueError, match="no column 'n'"):
        Regressor(**TRIAL, random_state=0).fit(ARMS, RESPONDERS).predict(ARMS.drop(columns="n"))


def test_too_many_weights_are_refused_before_anything_is_made_dense():
    X = sparse.random(1000, 1_000_000, 1e-6, "csr", rng=0)
    with pytest.raises(ValueError, match="1,000,000 weights"):
        Regressor().fit(X, np.arange(1000.0))


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_moments_of_the_weights_give_those_of_the_draws(family):
    split = Regressor.simulate(1, 0)
    model = fit(Regressor, split, family=family)
    by_draw = BaseRegressor._moments(model, model._new_rows(split.X), True)
    np.testing.assert_allclose(model.predict(split.X, return_std=True), by_draw.T, atol=1e-12)


def test_blocks_of_rows_change_no_answer(monkeypatch):
    split = Classifier.simulate(1, 0, n_classes=3)
    tasks = {name: len(name) for name in [*split.X["domain"].unique(), "newest", "new site"]}
    options = {"tasks": tasks, "new_domains": "allow", "inference": bt.NUTS(draws=400, tune=200)}
    X = split.X_test.assign(domain=np.resize(list(tasks), len(split.X_test)))
    model = fit(Classifier, split, **options)
    proba, sites = model.predict_proba(X), model._summaries.sites
    monkeypatch.setattr(tabular, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(matching, "_PREDICTORS_PER_BLOCK", 120)
    np.testing.assert_allclose(model.predict_proba(X), proba)
    in_pieces = model._encoded_copy(split.X, split.y, None)[1].pilot.sites
    np.testing.assert_allclose(in_pieces.precision[:-1], sites.precision[:-1], atol=1e-9)


def test_a_source_is_left_out_as_in_a_fit_without_it():
    model, rng = fit(Regressor, Regressor.simulate(1, 0, n_sources=5)), np.random.default_rng(0)
    data = replace(model._training, frozen=model._training.frozen.times(np.arange(6) != 5))
    refitted = [model._hierarchy().without(d, model._summaries, rng) is None for d in range(5)]
    assert sum(refitted) < 3
    for source in {np.argmax(refitted), np.argmin(refitted)}:
        rest = replace(data, target=source)
        exact = model._run(model._model_for(rest), rest).idata["posterior"]
        found = model._hierarchy_without(source).draws
        for name in ("w0", "tau_slope", "sigma"):
            theirs = flat_draws(exact[name])
            error = (found[name].mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
            # Either way there are a hundred effective draws or more.
            np.testing.assert_allclose(error, 0, atol=4 / np.sqrt(100))


def test_a_classifier_also_asks_for_the_rows_that_would_teach_it_most():
    split = Classifier.simulate(1, 0, n_target=2)
    pool = pd.DataFrame(np.vstack([np.zeros((100, 3)), np.eye(3).repeat(10, axis=0)]))
    chosen = fit(Classifier, split, robust_weight=1).suggest_labels(pool.add_prefix("x"), 40)
    assert (chosen >= 100).sum() > 40 * 30 / 130 + 4
