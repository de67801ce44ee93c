from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
SPLIT = bt.SharedPMF.simulate(random_state=0)
X, Y, X_TEST = SPLIT.X, SPLIT.y, SPLIT.X_test


def fit(X=X, y=Y, **options):
    options = SPLIT.arguments | {"inference": bt.Gibbs(sweeps=40), "random_state": 0} | options
    return bt.SharedPMF(**options).fit(X, y)


@cache
def fitted():
    return fit(inference=bt.Gibbs(sweeps=600))


def rows(user, item):
    return pd.DataFrame({"user": user, "item": item})


def test_overlapping_ids_must_be_explained():
    with pytest.raises(ValueError, match=r"30 of the 30 user ids.*shared_users=True"):
        fit(shared_users=None)
    with pytest.raises(ValueError, match=r"12 of the 12 item ids.*shared_items=True"):
        fit(X.assign(item=X["item"] % 12))
    with pytest.raises(ValueError, match=r"item 0 is known only from another domain"):
        fitted().predict(rows([0], [0]))


def test_ids_that_are_not_shared_are_as_good_as_distinct():
    def distinct(frame):
        return frame.assign(user=frame["domain"] + frame["user"].astype(str))

    apart, renamed = fit(shared_users=False), fit(distinct(X), shared_users=None)
    np.testing.assert_array_equal(apart.predict(X_TEST), renamed.predict(distinct(X_TEST)))
    assert apart.idata_["posterior"]["user"][0] == "source 1/0"


@pytest.mark.parametrize(
    ("user", "message"), [("1", "same type"), (None, "empty"), (" ", "empty"), (" 1", "same type")]
)
def test_a_doubtful_id_never_passes_as_someone_new(user, message):
    with pytest.raises(ValueError, match=message):
        fitted().predict(rows([user], [12]))
    spoiled = X.astype({"user": object})
    spoiled.loc[0, "user"] = user
    with pytest.raises(ValueError, match=r"empty|Spell them alike"):
        fit(spoiled)


def test_newcomers_get_the_populations_prediction_with_a_wider_interval():
    model, users = fitted(), np.arange(30)
    known, known_sd = model.predict(rows(users, 12), return_std=True)
    new, new_sd = model.predict(rows([98, 99], 12), return_std=True)
    assert new[0] == new[1]
    assert abs(new[0] - known.mean()) < 2 * known.std() / np.sqrt(30)
    assert new_sd[0] > known_sd.max()
    _, old_item_sd = model.predict(rows(0, np.arange(12, 24)), return_std=True)
    assert model.predict(rows([0], [99]), return_std=True)[1][0] > old_item_sd.mean()


def test_a_newcomers_draws_are_joint_and_match_the_predicted_spread():
    asked = rows([99, 99, 98, 0, 99], [12, 12, 12, 99, 99])
    draws = fitted().predict_draws(asked)
    _, sd = fitted().predict(asked, return_std=True)
    error = (draws - draws.mean(axis=0)) ** 2
    assert (abs(error.mean(axis=0) - sd**2) < 4 * error.std(axis=0) / np.sqrt(len(draws))).all()
    correlation = np.corrcoef(draws.T)
    assert correlation[0, 1] > 0.4 > correlation[0, 2]


def test_repeated_pairs_are_averaged_and_counted():
    twice = pd.concat([X, X], ignore_index=True)
    model = fit(twice, np.r_[Y - 0.25, Y + 0.25])
    np.testing.assert_allclose(model._observed(model._training), Y)
    assert f"averaged with the first: {len(X)}." in model.transfer_report().notes[-1]
    assert model.sample_prior(twice, draws=3).shape == (3, len(twice))


def test_rows_without_a_rating_are_skipped():
    model = fit(pd.concat([X, X_TEST]), pd.concat([Y, SPLIT.y_test * np.nan]))
    np.testing.assert_array_equal(model.predict(X_TEST), fit().predict(X_TEST))
    assert model._n_unrated == len(X_TEST)
    with pytest.raises(ValueError, match="every y is missing"):
        fit(y=Y * np.nan)


def test_a_click_log_is_refused():
    for y in (np.ones(len(X)), Y.where(X["domain"] == "target", 1)):
        with pytest.raises(ValueError, match="implicit feedback"):
            fit(y=y)


def test_each_domain_may_have_its_own_units():
    model = fit(y=Y.where(X["domain"] == "target", 20 * Y + 5) * 1e6)
    for ours, plain in zip(model.predict(X_TEST, True), fit().predict(X_TEST, True), strict=True):
        np.testing.assert_allclose(ours / 1e6, plain, atol=1e-3)


@pytest.mark.parametrize("n_target", [1, 2])
def test_a_tiny_target_is_predicted_but_not_judged(n_target):
    kept = (X["domain"] != "target") | (X.groupby("domain").cumcount() < n_target)
    model = fit(X[kept], Y[kept])
    assert np.isfinite(model.log_density(X_TEST, SPLIT.y_test)).all()
    assert model.transfer_report().verdict == "cannot tell"


def test_one_domain_is_plain_factorisation():
    model = fit(X.drop(columns="domain"), target=None, shared_users=None)
    assert "no sources" in model.transfer_report().summary
    assert "factor" in model.plot().get_title()
    assert len(model.recommend(0)) == 8


def test_recommendations_are_the_best_unseen_items_of_the_domain():
    unseen = X_TEST[X_TEST["user"] == 3]
    mean, sd = fitted().predict(unseen, return_std=True)
    expected = pd.DataFrame({"rating": mean, "sd": sd}, unseen["item"]).nlargest(5, "rating")
    pd.testing.assert_frame_equal(fitted().recommend(3, n=5), expected)
    assert set(fitted().recommend(3, 99, "source 1", exclude_seen=False).index) == set(range(12))
    assert fitted().recommend(3, domain="source 1").empty
    assert len(fitted().recommend("newcomer", n=99)) == 12


def test_a_saved_model_must_be_told_what_was_seen(tmp_path):
    fitted().save(tmp_path / "model.bt")
    loaded = bt.load(tmp_path / "model.bt")
    with pytest.raises(ValueError, match="who rated what"):
        loaded.recommend(3)
    seen = X.query("user == 3 and domain == 'target'")["item"]
    pd.testing.assert_frame_equal(loaded.recommend(3, exclude_seen=seen), fitted().recommend(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": -1}, "n_factors"),
        ({"n_factors": 10**6}, "n_factors"),
        ({"shared_users": "yes"}, "shared_users"),
        ({"user": "customer"}, "no column 'customer'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
