from dataclasses import replace
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_transfer as bt

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
simulate = bt.SharedPMF.simulate


def fit(split, rows=slice(None), X=None, **options):
    options = split.arguments | {"inference": bt.Gibbs(sweeps=300), "random_state": 0} | options
    return bt.SharedPMF(**options).fit((split.X if X is None else X)[rows], split.y[rows])


def gains_over_target_only(model, split):
    alone = fit(split, split.X["domain"] == "target")
    return model.log_density(split.X_test, split.y_test) - alone.log_density(
        split.X_test, split.y_test
    )


@cache
def without_overlap():
    split = simulate(random_state=0, n_users=80, n_items=30, n_target=5, shared_users=False)
    return split, fit(split)


@cache
def with_shared_users():
    split = simulate(random_state=0, n_users=100, n_items=25, n_target=5)
    return split, fit(split)


def test_the_likelihood_of_the_graph_is_the_one_that_predicts():
    _, model = with_shared_users()
    draw = model.idata_["posterior"].to_dataset().isel(chain=[0], draw=[0])
    graph = model.model_
    point = {rv: draw[rv.name][0, 0].to_numpy().astype(float) for rv in graph.free_RVs}
    rating = graph["rating"].get_value()
    expected = pm.logp(graph["r"], rating).eval(
        point, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    spread = model._scale.spread[model._training.pairs.domain]
    found = model._log_likelihood(model._training, draw)[0, 0] + np.log(spread)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_dense_source_of_rank_two_lends_its_rank_to_strangers():
    split, model = without_overlap()
    scales = model.transfer_report().tables["Factors"]["scale"]
    assert scales[2] > 3 * scales[3]
    assert gains_over_target_only(model, split).mean() > 0


def test_renaming_source_users_changes_nothing():
    split, model = without_overlap()
    renamed = split.X["user"].where(split.X["domain"] == "target", 1000 - split.X["user"])
    again = fit(split, X=split.X.assign(user=renamed))
    np.testing.assert_array_equal(again.predict(split.X_test), model.predict(split.X_test))


def test_without_overlap_there_is_no_verdict():
    report = without_overlap()[1].transfer_report()
    assert (report.verdict, report.borrowed_rows) == ("cannot tell", 0)
    assert report.sources["relevance"].tolist() == [0.5]
    assert np.isfinite(report.gain)


def test_the_reported_gain_is_that_on_fresh_ratings_of_a_somewhat_smaller_target():
    split, model = with_shared_users()
    report, gains = model.transfer_report(), gains_over_target_only(model, split)
    assert report.verdict == "borrow"
    assert gains.mean() > 5 * stats.sem(gains)
    # A held-out rating's user has 3.2 others left in the training folds, on average, not 5.
    turn = split.X.sample(frac=1, random_state=0).groupby(["domain", "user"]).cumcount()
    kept = (split.X["domain"] != "target") | (turn.sort_index() < 3)
    smaller = replace(split, X=split.X[kept], y=split.y[kept])
    most = gains_over_target_only(fit(smaller), smaller).mean()
    assert gains.mean() - 3 * report.gain_se < report.gain < most + 3 * report.gain_se
    rmse = report.tables["Held-out target ratings"]["rmse"]
    assert rmse["with sources"] < rmse["biases only, with sources"]


def test_intervals_cover():
    split, model = with_shared_users()
    low, high = model.predict_interval(split.X_test).T
    covered = ((low < split.y_test) & (split.y_test < high)).groupby(split.X_test["item"]).mean()
    assert abs(covered.mean() - 0.9) < 4 * covered.sem()


@pytest.mark.parametrize("seed", range(2))
def test_unrelated_tastes_are_not_worth_borrowing(seed):
    split = simulate(relatedness=0, random_state=seed, n_users=60, n_items=15, n_target=8)
    assert fit(split, check_ids=bool(seed)).transfer_report().verdict == "do not borrow"


def test_wrong_ids_are_unlinked_and_then_do_no_harm(tmp_path):
    split = simulate(relatedness=0, random_state=0, n_users=100, n_items=30, n_target=4)
    model, trusting = fit(split), fit(split, check_ids=False)
    np.testing.assert_array_equal(
        model.predict(split.X_test), fit(split, shared_users=False).predict(split.X_test)
    )
    gains = np.subtract(
        *(each.log_density(split.X_test, split.y_test) for each in (model, trusting))
    )
    assert gains.mean() > 4 * stats.sem(gains)
    assert "user ids of ['target'] do not match" in str(model.diagnostics())
    assert "do not match" not in str(with_shared_users()[1].diagnostics())
    assert model.transfer_report().borrowed_rows == 0
    model.save(tmp_path / "model.bt")
    np.testing.assert_array_equal(
        bt.load(tmp_path / "model.bt").predict(split.X), model.predict(split.X)
    )


def test_a_reversed_source_is_never_worse_than_strangers():
    split, _ = with_shared_users()
    split = replace(split, y=split.y.where(split.X["domain"] == "target", -split.y))
    ours, apart = (
        fit(split, shared_users=each).log_density(split.X_test, split.y_test)
        for each in (True, False)
    )
    assert (ours - apart).mean() > 0


def test_a_large_report_refits_whole_users_nearest_the_target(monkeypatch):
    split, whole = without_overlap()
    monkeypatch.setattr(bt.SharedPMF, "_most_unlinked", 600)
    report = fit(split, inference=bt.Gibbs(4)).transfer_report()
    assert "use 1,000 of the 2,800 ratings" in " ".join(report.notes)
    assert abs(report.gain - whole.transfer_report().gain) < 3 * report.gain_se


def test_the_source_with_the_right_users_ranks_first():
    split = simulate(random_state=0, n_users=50, n_items=15, n_target=6, n_sources=3)
    X = split.X.copy()
    X.loc[X["domain"] == "source 1", "user"] = (X["user"] + 1) % 50
    X.loc[X["domain"] == "source 3", "user"] += 50
    model = fit(split, X=X)
    assert model._users.apart == (0,)
    relevance = model.transfer_report().sources["relevance"]
    assert relevance.index.tolist() == ["source 2", "source 3", "source 1"]
    assert relevance["source 2"] > 0.95
    assert relevance["source 3"] == 0.5 > relevance["source 1"]


def test_shared_items_transfer_as_shared_users_do():
    split, _ = with_shared_users()
    options = {"user": "item", "item": "user", "shared_users": None}
    shared, apart = (fit(split, shared_items=each, **options) for each in (True, False))
    assert shared.score(split.X_test, split.y_test) > apart.score(split.X_test, split.y_test) + 0.1


def test_advi_keeps_its_factors():
    split, model = with_shared_users()
    by_advi, biases = fit(split, inference="advi"), fit(split, n_factors=0)
    worst, best = (each.score(split.X_test, split.y_test) for each in (biases, model))
    assert by_advi.score(split.X_test, split.y_test) > (worst + best) / 2


def test_factors_recover_the_planted_tastes():
    split, model = with_shared_users()
    factors = model.transform(split.X_test)
    planted = split.truth["users"][0, split.X_test["user"], 1:]
    design = np.column_stack([np.ones(len(factors)), factors[:, :10]])
    unexplained = np.linalg.lstsq(design, planted)[1]
    assert factors.shape == (len(split.X_test), 20)
    assert (unexplained < 0.2 * len(planted) * planted.var(axis=0)).all()


def test_auto_leaves_gibbs_only_for_a_prior_that_it_cannot_take():
    split = simulate(random_state=0)
    for prior, engine in [(pm.Normal.dist(0, 2), "gibbs"), (pm.Laplace.dist(0, 1), "nuts")]:
        model = bt.SharedPMF(**split.arguments, priors={"m": prior})
        fresh, data = model._encoded_copy(split.X, split.y, None)
        assert fresh._auto_engine(data).name == engine
    with pytest.raises(ValueError, match="cannot be replaced"):
        fit(split, priors={"z_u": pm.Laplace.dist(0, 1)})


@pytest.mark.parametrize("rank", [0, 3])
def test_ratings_without_noise_are_recovered(rank):
    split = simulate(random_state=0, n_users=200, n_items=60, n_target=50, rank=rank, noise=0)
    model = fit(split)
    assert model.score(split.X_test, split.y_test) > 0.99
    assert "almost no noise" in str(model.diagnostics())
