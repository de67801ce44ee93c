from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.estimators.ratings import Pairs
from bayes_transfer.estimators.ratings.clicks import Popularity, non_clicks

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
simulate = bt.TPCF.simulate
SPLIT = simulate(random_state=0)


def fit(split=SPLIT, rows=slice(None), y=None, **options):
    options = split.arguments | {"inference": bt.Gibbs(200, 1), "random_state": 0} | options
    return bt.TPCF(**options).fit(split.X[rows], (split.y if y is None else y)[rows])


@cache
def of_clicks():
    split = simulate(random_state=0, n_users=80, n_items=60, n_target=30, feedback=["implicit"] * 2)
    return split, fit(split)


def test_the_likelihood_of_the_graph_is_the_one_that_predicts():
    model = fit()
    draw = model.idata_["posterior"].to_dataset().isel(chain=[0], draw=[0])
    point = {rv: draw[rv.name][0, 0].to_numpy().astype(float) for rv in model.model_.free_RVs}
    expected = model.model_["r"].eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
    spread = model._scale.spread[model._training.pairs.domain]
    found = model._log_likelihood(model._training, draw)[0, 0] + np.log(spread)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["implicit", "binary"])
def test_a_user_with_only_clicks_gets_personalised_ratings(kind):
    split = simulate(
        random_state=0, n_users=80, n_items=60, n_target=15, feedback=[kind, "ratings"]
    )
    model = fit(split, (split.X["domain"] != "target") | (split.X["user"] >= 20))
    X, y = split.X_test[split.X_test["user"] < 20], split.y_test[split.X_test["user"] < 20]
    gains = model.log_density(X, y) - model.log_density(X.assign(user=999), y)
    by_user = pd.Series(gains).groupby(X["user"].to_numpy()).mean()
    assert by_user.mean() > 3 * by_user.sem()


def test_likes_are_predicted_as_calibrated_probabilities():
    split = simulate(random_state=0, n_users=80, n_items=30, feedback=["ratings", "binary"])
    model = fit(split)
    chance = model.predict(split.X_test)
    density = model.log_density(split.X_test, split.y_test)
    np.testing.assert_allclose(np.exp(density), np.where(split.y_test, chance, 1 - chance))
    for half in (chance < 0.5, chance >= 0.5):
        errors = (split.y_test - chance)[half].groupby(split.X_test["user"]).mean()
        assert abs(errors.mean()) < 4 * errors.sem()
    assert set(model.predict_draws(split.X_test[:20]).ravel()) == {0, 1}
    assert set(model.predict_interval(split.X_test[:20]).round(6).ravel()) == {0, 1}


def test_every_new_domain_is_predicted_alike():
    asked = pd.DataFrame({"domain": ["here", "there"], "user": 0, "item": 0})
    here, there = fit(new_domains="allow").predict(asked)
    assert here == there


def test_clicks_are_recalled_better_than_by_popularity():
    split, model = of_clicks()
    found = model.recall(split.X_test, n=5)
    assert found["recall"]["model"] - found["recall"]["popularity"] > 3 * np.hypot(*found["se"])
    assert model.score(split.X_test) == model.recall(split.X_test)["recall"]["model"]
    report = model.transfer_report()
    assert report.verdict == "borrow"
    assert report.tables["Held-out clicks"].index[0] == "with sources"


def test_recall_counts_the_clicks_among_the_recommendations(monkeypatch):
    monkeypatch.setattr("bayes_transfer.estimators.ratings.recall._MOST_DRAWS", 1000)
    split, model = of_clicks()
    clicks = split.X_test[split.X_test["user"] < 15]
    lists = {user: model.recommend(user, n=5).index for user in range(15)}
    hits = [item in lists[user] for user, item in zip(clicks["user"], clicks["item"], strict=True)]
    assert model.recall(clicks, n=5)["recall"]["model"] == np.mean(hits)


@pytest.mark.parametrize("n_negatives", [1, 8])
def test_chances_of_a_click_are_those_among_all_pairs_not_the_sampled_ones(n_negatives):
    split, _ = of_clicks()
    # Factors would raise the total, by fitting the very clicks that it counts.
    model = fit(split, n_factors=0, n_negatives=n_negatives)
    user, item = np.indices((80, 60)).reshape(2, -1)
    chance = model.predict(pd.DataFrame({"domain": "source 1", "user": user, "item": item}))
    clicks = (split.X["domain"] == "source 1").sum()
    assert abs(chance.sum() - clicks) < 4 * np.sqrt(clicks)


def test_non_clicks_are_sampled_with_the_chance_that_predictions_undo():
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((30, 20)) < np.outer(rng.random(30), rng.random(20)))
    clicks = Pairs(user, item, np.zeros(len(user), int))
    drawn = Pairs.join([non_clicks(clicks, 2, rng) for _ in range(200)])
    counts = pd.DataFrame(vars(drawn)).value_counts()
    pairs = Pairs(*counts.index.to_frame().to_numpy().T)
    assert not {*zip(user, item, strict=True)} & {*zip(pairs.user, pairs.item, strict=True)}
    chance = np.exp(Popularity.count(clicks, 1, 30, 20).log_chances(pairs, 2))
    assert (abs(counts - 200 * chance) < 5 * np.sqrt(200 * chance * (1 - chance))).all()


def test_clicks_need_no_y_and_count_once():
    split, model = of_clicks()
    twice = pd.concat([split.X, split.X], ignore_index=True)
    again = bt.TPCF(**model.get_params()).fit(twice)
    np.testing.assert_array_equal(again.predict(split.X_test), model.predict(split.X_test))
    blank = fit(y=SPLIT.y.mask(SPLIT.X["domain"] == "source 1"))
    np.testing.assert_array_equal(blank.predict(SPLIT.X_test), fit().predict(SPLIT.X_test))


def test_a_lower_source_weight_moves_towards_the_target_alone():
    alone = fit(rows=SPLIT.X["domain"] == "target", feedback="ratings").predict(SPLIT.X_test)
    gaps = [abs(fit(source_weight=each).predict(SPLIT.X_test) - alone) for each in (1, 0.01)]
    assert (gaps[0] - 2 * gaps[1]).mean() > 3 * stats.sem(gaps[0] - 2 * gaps[1])


def test_only_a_domains_own_items_are_recommended_if_no_other_has_them():
    split = bt.SharedPMF.simulate(random_state=0)
    assert set(fit(split).recommend(0, n=99, exclude_seen=False).index) == set(range(12, 24))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feedback": "clicks"}, "must be one of"),
        ({"feedback": {"source 1": "clicks"}}, r"feedback\['source 1'\]"),
        ({"feedback": {"sorce 1": "implicit"}}, "closest known"),
        ({"feedback": "binary"}, "'target' has binary feedback"),
        ({"feedback": {"source 2": "implicit"}}, "use 'binary'"),
        ({"feedback": "ratings"}, "implicit feedback: use bt.TPCF"),
        ({"source_weight": 0}, "source_weight"),
        ({"source_weight": 0.5, "target": None}, "needs a target"),
        ({"n_negatives": 0}, "n_negatives"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
