import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_transfer as bt

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
simulate = bt.RatingPatternModel.simulate
SPLIT = simulate(random_state=0, n_users=120, n_items=40, n_target=10)
SMALL = simulate(random_state=0, n_users=4, n_items=3, n_target=2, n_sources=2, shared_users=True)


def fit(split=SPLIT, kind=bt.RatingPatternModel, y=None, **options):
    model = kind(**split.arguments | {"random_state": 0} | options)
    return model.fit(split.X, split.y if y is None else y)


fitted = cache(fit)


@pytest.mark.parametrize("n_specific", [0, 2])
def test_the_graph_and_the_predictions_sum_over_every_pair_of_clusters(n_specific):
    model = fit(SMALL, n_user_clusters=3, n_item_clusters=2, n_specific=n_specific)
    draw = model.idata_["posterior"].to_dataset().isel(chain=[0], draw=[0])
    p = {rv.name: draw[rv.name][0, 0].to_numpy().astype(float) for rv in model.model_.free_RVs}
    i, j, d, r = model._training.columns
    common, own = p["s"][d].T if n_specific else (1, 0)
    chance = np.zeros(len(r))
    for k, c in itertools.product(range(3), range(2)):
        chance += common * p["theta"][i, k] * p["psi"][j, c] * p["codebook"][c, k, r]
        if n_specific:
            chance += own * p["theta"][i, k] * p["own_psi"][j, c] * p["own_codebook"][c, d, k, r]
    point = {model.model_[name]: value for name, value in p.items()}
    in_graph = model.model_["r"].eval(point, mode="FAST_COMPILE")
    np.testing.assert_allclose(in_graph, np.log(chance).sum())
    found = model._log_likelihood(model._training, draw)[0, 0]
    np.testing.assert_allclose(found, np.log(chance), atol=1e-5)


def test_a_block_of_ones_and_fives_in_the_source_gives_a_bimodal_prediction():
    X = SPLIT.X_test
    planted = SPLIT.truth["proba"][1, X["user"] - 120, X["item"] - 40]
    block = planted[:, 0] == 0.47
    proba = fitted().predict_proba(X[block]).mean(axis=0)
    assert min(proba[[0, 4]]) > 2 * max(proba[1:4])
    gaussian = fit(kind=bt.SharedPMF, inference=bt.Gibbs(100, 1))
    gains = np.subtract(*(each.log_density(X, SPLIT.y_test) for each in (fitted(), gaussian)))
    assert gains[block].mean() > 4 * stats.sem(gains[block])


def test_a_domain_with_a_private_pattern_has_the_lowest_share_and_pclf_serves_it_better():
    split = simulate(0, 0, n_users=80, n_items=30, n_target=12, n_sources=2, shared_users=True)
    models = [fit(split, kind, n_item_clusters=2) for kind in (bt.PCLF, bt.RatingPatternModel)]
    shares = models[0].transfer_report().tables["Domains"]["common_share"]
    assert shares.idxmin() == "target"
    gains = np.subtract(*(each.log_density(split.X_test, split.y_test) for each in models))
    assert gains.mean() > 4 * stats.sem(gains)


def test_the_verdict_follows_the_pattern_not_the_frequencies():
    assert fitted(simulate(random_state=0)).transfer_report().verdict == "borrow"
    split = simulate(random_state=0)
    noise = split.y.groupby(split.X["domain"]).transform(np.random.default_rng(0).permutation)
    for shuffled in ("target", "source 1"):
        y = split.y.mask(split.X["domain"] == shuffled, noise)
        assert fit(split, y=y).transfer_report().verdict != "borrow"


def test_every_prediction_comes_from_the_distribution_over_levels():
    model, X = fitted(), SPLIT.X_test[:50]
    proba, (mean, sd) = model.predict_proba(X), model.predict(X, return_std=True)
    np.testing.assert_allclose(mean, proba @ model.levels_)
    np.testing.assert_allclose(sd**2, proba @ model.levels_**2 - mean**2)
    densities = [model.log_density(X, np.full(50, level)) for level in model.levels_]
    np.testing.assert_allclose(np.exp(densities).T, proba)
    low, high = model.predict_interval(X, prob=0.8).T[..., None]
    assert (np.vecdot(proba, (low <= model.levels_) & (model.levels_ <= high)) >= 0.8).all()
    best = model.recommend(120, n=3)
    asked = pd.DataFrame({"user": 120, "item": best.index})
    np.testing.assert_allclose(best["rating"], model.predict(asked))


def test_a_newcomers_draws_are_joint():
    item = 40 + SPLIT.truth["items"][1].argmin()
    asked = pd.DataFrame({"user": [999, 999, 998], "item": item})
    correlation = np.corrcoef(fitted().predict_draws(asked).T)
    assert correlation[0, 1] > 3 / np.sqrt(500) > abs(correlation[0, 2])


def test_a_level_that_nobody_gave_must_be_declared():
    with pytest.raises(ValueError, match=r"rating 6.*levels="):
        fitted().log_density(SPLIT.X_test[:1], [6])
    chance = fit(levels=range(1, 7)).predict_proba(SPLIT.X_test)[:, -1]
    assert 0 < chance.min() < chance.max() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": SPLIT.y + np.linspace(0, 1, len(SPLIT.y))}, "Use SharedPMF"),
        ({"y": SPLIT.y * 0 + 1}, "TPCF for clicks"),
        ({"y": SPLIT.y.mask(SPLIT.X["domain"] == "target", 20 * SPLIT.y)}, "share one scale"),
        ({"levels": [1, 2, 3]}, "not among the levels"),
        ({"n_user_clusters": 1}, "n_user_clusters"),
        ({"n_specific": -1}, "n_specific"),
        ({"alpha": 0}, "alpha"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)
