from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_transfer as bt


def fit(split, X=None, y=None, **options):
    model = bt.ComSoc(**split.arguments | options, random_state=0)
    return model.fit(split.X if X is None else X, y)


@pytest.fixture(scope="module")
def split():
    return bt.ComSoc.simulate(random_state=1, n_users=150)


@pytest.fixture(scope="module")
def model(split):
    return fit(split)


def test_the_likelihood_sums_over_networks_and_topics():
    split = bt.ComSoc.simulate(random_state=0, n_users=6, n_items=6, n_friends=1, n_choices=2)
    built, rng = bt.ComSoc(**split.arguments).build(split.X), np.random.default_rng(0)
    items = list(built.coords["item"])
    theta, pi = rng.dirichlet(np.ones(3), (3, 6)), rng.dirichlet(np.ones(3), 6)
    phi, psi = rng.dirichlet(np.ones(len(items)), 3), rng.dirichlet(np.ones(6), (2, 3))
    expected = 0
    for u, item in split.X[["user", "item"]].dropna().values:
        routes = product(range(3), range(3))
        expected += np.log(
            sum(pi[u, g] * theta[g, u, k] * phi[k, items.index(item)] for g, k in routes)
        )
    for g, name in enumerate(built.coords["network"]):
        ties = split.X.loc[split.X["domain"] == name, ["user", "friend"]].astype(int).values
        for u, v in {(a, b) for a, b in np.vstack([ties, ties[:, ::-1]]) if a != b}:
            expected += np.log(sum(theta[g, u, k] * psi[g, k, v] for k in range(3)))
    point = {built["theta"]: theta, built["pi"]: pi, built["phi"]: phi, built["psi"]: psi}
    assert sum(built.potentials).eval(point, mode="FAST_COMPILE") == pytest.approx(expected)


def test_a_network_that_follows_tastes_outweighs_one_that_does_not(model):
    report = model.transfer_report()
    assert report.sources.loc["friends", "relevance"] > 3 * report.sources["relevance"].iloc[1]
    assert report.verdict == "borrow"


def test_users_without_items_inherit_their_friends_tastes(split, model):
    users = split.truth["without_items"]
    best = [int(model.recommend(user, 1).index[0].split()[1]) for user in users]
    assert np.mean(np.array(best) % 3 == split.truth["taste"][users]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_networks_are_not_worth_borrowing(seed):
    split = bt.ComSoc.simulate(relatedness=0, random_state=seed, n_users=150)
    assert fit(split).transfer_report().verdict != "borrow"


@pytest.mark.parametrize("user", [0, 149, 1000])
def test_the_chances_of_every_item_and_of_a_new_one_sum_to_1(model, user):
    asked = pd.DataFrame({"user": user, "item": [*model.items_, "unheard of"]})
    assert np.exp(model.log_density(asked)).sum() == pytest.approx(1)


def test_recommendations_leave_out_what_was_chosen_even_after_saving(split, model, tmp_path):
    seen = split.X.loc[split.X["user"] == 0, "item"].dropna()
    assert set(model.recommend(0, 99).index) == set(model.items_) - set(seen)
    model.save(tmp_path / "model.bt")
    loaded = bt.load(tmp_path / "model.bt")
    pd.testing.assert_frame_equal(loaded.recommend(0, exclude_seen=seen), model.recommend(0))
    with pytest.raises(ValueError, match="exclude_seen"):
        loaded.recommend(0)


def test_the_report_takes_a_prior_on_a_variable_that_its_rival_lacks(split):
    model = fit(split, priors={"share": pm.Dirichlet.dist(np.full(3, 2.0))})
    assert model.transfer_report().verdict == "borrow"


def test_counts_in_y_are_repeated_rows(split):
    counted = split.X.value_counts(dropna=False, sort=False).reset_index()
    model = fit(split, counted.drop(columns="count"), counted["count"])
    repeated = fit(split, counted.loc[counted.index.repeat(counted["count"])])
    np.testing.assert_allclose(model.log_density(split.X_test), repeated.log_density(split.X_test))


def test_without_networks_it_does_worse_and_has_nothing_to_borrow(split, model):
    alone = fit(split, split.X.loc[split.X["domain"] == "shop", ["domain", "user", "item"]])
    assert alone.score(split.X_test) < model.score(split.X_test)
    assert alone.transfer_report().verdict == "cannot tell"


def test_rows_that_are_not_items_or_friends_are_refused(split):
    with pytest.raises(ValueError, match="Only the target may have items"):
        fit(split, target="friends")
    with pytest.raises(ValueError, match="item and friend columns is empty"):
        fit(split, split.X.assign(friend=None))
    with pytest.raises(ValueError, match="same id in every domain"):
        fit(split, split.X.assign(user=split.X["user"] + 1000 * split.X["item"].notna()))
    with pytest.raises(ValueError, match=r"cannot be 4\.5"):
        fit(split, y=np.full(len(split.X), 4.5))
