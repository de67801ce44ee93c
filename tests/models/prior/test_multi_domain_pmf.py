from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.inference.gibbs.roles import covariance_root
from bayes_transfer.inference.priors import draw_prior

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
SPLIT = bt.MultiDomainPMF.simulate(random_state=0, n_users=80, n_items=20, n_target=8, n_sources=2)
# The first source's users are other people, and ten users have no rating in the target.
X = SPLIT.X.assign(user=(SPLIT.X["user"] + (SPLIT.X["domain"] == "source 1")) % 80)
KEPT = (X["domain"] != "target") | (X["user"] >= 10)


def fit(kind=bt.MultiDomainPMF, y=SPLIT.y, **options):
    options = SPLIT.arguments | {"inference": bt.Gibbs(200, 1), "random_state": 0} | options
    return kind(**options).fit(X[KEPT], y[KEPT])


fitted = cache(fit)


def test_the_likelihood_of_the_graph_is_the_one_that_predicts():
    model, graph = fitted(), fitted().model_
    draw = model.idata_["posterior"].to_dataset().isel(chain=[0], draw=[0])
    point = {rv: draw[rv.name][0, 0].to_numpy().astype(float) for rv in graph.free_RVs}
    density = pm.logp(graph["r"], graph["rating"].get_value())
    expected = density.eval(point, mode="FAST_COMPILE", on_unused_input="ignore")
    spread = model._scale.spread[model._training.pairs.domain]
    found = model._log_likelihood(model._training, draw)[0, 0] + np.log(spread)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_prior_of_every_correlation_is_lkj_2():
    prior = draw_prior(fitted().model_, 400, np.random.default_rng(0))
    root = covariance_root(prior["below"].to_numpy()[0], prior["diagonal"].to_numpy()[0])
    rows = root / np.linalg.norm(root, axis=-1, keepdims=True)
    for R in (rows @ rows.mT)[:, *np.triu_indices(3, 1)].T:
        assert stats.kstest((R + 1) / 2, stats.beta(2.5, 2.5).cdf).pvalue > 1e-3


def test_it_singles_out_the_correlated_pair():
    strength = fitted().correlations_
    assert strength.loc["source 2", "target"] > 0.7
    assert strength.loc["source 1", ["source 2", "target"]].max() < 0.35


def test_a_user_unseen_in_a_domain_is_predicted_better_than_without_overlap():
    rows = SPLIT.X_test["user"] < 10
    ours, apart = (
        model.log_density(SPLIT.X_test[rows], SPLIT.y_test[rows])
        for model in (fitted(), fit(bt.SharedPMF, shared_users=False))
    )
    by_user = pd.Series(ours - apart).groupby(SPLIT.X_test["user"][rows].to_numpy()).mean()
    assert by_user.mean() > 2 * by_user.sem()


def test_a_reversed_source_has_a_negative_correlation():
    model = fit(y=SPLIT.y.mask(X["domain"] == "source 2", -SPLIT.y))
    strongest = model._tables(pd.DataFrame(index=model.domains_))["Correlations"].iloc[0]
    assert (strongest.name, strongest["P(R > 0)"]) == (("source 2", "target"), 0)


def test_a_newcomers_draws_match_the_predicted_spread():
    asked = pd.DataFrame({"user": [99, 0, 99], "item": [40, 999, 999]})
    draws, (_, sd) = fitted().predict_draws(asked), fitted().predict(asked, return_std=True)
    squares = (draws - draws.mean(axis=0)) ** 2
    assert (abs(squares.mean(axis=0) - sd**2) < 4 * stats.sem(squares)).all()


def test_too_many_domains_are_refused():
    with pytest.raises(ValueError, match="up to 20 domains"):
        bt.MultiDomainPMF(shared_users=True).fit(X.assign(domain=X["item"]), SPLIT.y)
