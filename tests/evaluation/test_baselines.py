import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC

from bayes_transfer import evaluation as ev
from bayes_transfer.blocks.distances import median_gamma
from bayes_transfer.evaluation.importance import classifier_weights, mean_matching_weights
from bayes_transfer.evaluation.tca import transfer_components

METHODS = [
    *ev.BASELINES.values(),
    ev.ImportanceWeighted,
    partial(ev.ImportanceWeighted, method="kmm"),
    ev.TCA,
    partial(ev.TrAdaBoost, n_rounds=4),
]


def test_the_simple_baselines_are_the_estimator_on_the_right_rows(make_sites):
    frame, y = make_sites()
    X, t = frame[list("pqrs")].to_numpy(), (frame["domain"] == "t").to_numpy()
    ones = np.column_stack([X, np.ones(len(X))])
    tripled = np.hstack([ones, ones * ~t[:, None], ones * t[:, None]])
    expected = {
        "SRC": Ridge().fit(X[~t], y[~t]).predict(X[t]),
        "TGT": Ridge().fit(X[t], y[t]).predict(X[t]),
        "ALL": Ridge().fit(X, y).predict(X[t]),
        "WEIGHTED": Ridge().fit(X, y, np.where(t, 1, 30 / 300)).predict(X[t]),
        "AUGMENT": Ridge().fit(tripled, y).predict(tripled[t]),
    }
    source = Ridge().fit(X[~t], y[~t]).predict(X)
    stacked = np.column_stack([X, (source - source.mean()) / source.std()])[t]
    expected["PRED"] = Ridge().fit(stacked, y[t]).predict(stacked)
    for name, predictions in expected.items():
        model = ev.BASELINES[name](Ridge(), target="t", encode=False).fit(frame, y)
        assert_allclose(model.predict(frame[t]), predictions, err_msg=name)


def test_interpolation_follows_good_sources_and_drops_reversed_ones(make_sites):
    model = ev.Interpolated(Ridge(), target="t")
    shares = [model.fit(*make_sites(n_target=6, seed=seed)).source_share_ for seed in range(10)]
    assert np.mean(shares) - 2 * np.std(shares) / np.sqrt(10) > 0.5
    assert model.fit(*make_sites(sign=-1)).source_share_ < 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("classes", [False, True])
def test_every_method_takes_a_messy_frame_with_one_target_label(make_sites, method, classes):
    X, y = make_sites(n_target=4, n_source=30, classes=classes)
    X = X.assign(colour=np.resize(["red", "blue", None], 64), p=X["p"].mask(X.index == 3))
    model = method(LogisticRegression() if classes else Ridge(), target="t")
    model = pickle.loads(pickle.dumps(model.fit(X, y.mask(y.index > 60))))
    scores = model.log_density(X, y.mask(y.index == 0))
    assert np.isnan(scores[0])
    assert np.isfinite(scores[1:]).all()
    assert_allclose(model.log_density(X[X.columns[::-1]], y)[1:], scores[1:])
    if classes:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert set(model.predict(X)) <= {"yes", "no"}


@pytest.mark.parametrize("method", METHODS)
def test_sparse_input_gives_what_dense_input_does(make_sites, method):
    frame, y = make_sites(n_source=30)
    X = frame[list("pqrs")].to_numpy()
    model = method(Ridge(tol=1e-10), target="t", encode=False)
    dense = model.fit(X, y.to_numpy(), domains=frame["domain"]).predict(X)
    model.fit(sparse.csr_matrix(X), y.to_numpy(), domains=frame["domain"])
    assert_allclose(model.predict(sparse.csr_matrix(X)), dense, atol=0.02)


def test_a_class_that_the_target_lacks_gets_laplaces_share():
    X = pd.DataFrame({"domain": list("sssttt"), "x": range(6)})
    model = ev.TargetOnly(LogisticRegression(), target="t").fit(X, [-1, 1, 1, 1, 1, 1])
    assert_allclose(model.predict_proba(X[:1]), [[1 / 5, 4 / 5]])


def test_the_density_of_a_regressor_is_that_of_its_errors(make_sites):
    X, y = make_sites(n_source=1000, n_target=1000)
    scores = ev.SourceOnly(Ridge(), target="t").fit(X, y).log_density(X[-1000:], y[-1000:])
    assert abs(scores.mean() + np.log(2 * np.pi * np.e) / 2) < 4 * scores.std() / np.sqrt(1000)


def test_estimators_without_weights_or_probabilities_work(make_sites):
    X, y = make_sites(sign=-1)
    light = ev.Weighted(KNeighborsRegressor(), target="t", source_weight=1e-3).fit(X, y)
    pooled = ev.Pooled(KNeighborsRegressor(), target="t").fit(X, y)
    assert light.score(X[-30:], y[-30:]) > 0 > pooled.score(X[-30:], y[-30:])
    margin = ev.Pooled(LinearSVC(), target="t").fit(X, y > 0)
    assert margin.score(X[:300], y[:300] > 0) > 0.8
    assert not hasattr(margin, "predict_proba")


@pytest.fixture
def shifted():
    """N(0, 1) source rows and N(0.5, 1) target rows."""
    in_target = np.arange(6000) >= 4000
    return np.random.default_rng(0).normal(0.5 * in_target)[:, None], in_target


def test_classifier_weights_are_the_density_ratio(shifted):
    X, in_target = shifted
    x = X[~in_target, 0]
    error = np.log(classifier_weights(X, in_target)) - (0.5 * x - 0.125)
    standard_error = np.sqrt((1 + x**2) * (1 / 4000 + 1 / 2000))
    assert (np.abs(error) < 4 * standard_error).all()


def test_mean_matching_closes_the_gap_in_the_exact_kernel(shifted):
    X, in_target = (values[::10] for values in shifted)
    K = rbf_kernel(X, gamma=median_gamma(X))

    def gap(weights):
        signed = np.concatenate([weights / 400, np.full(200, -1 / 200)])
        return signed @ K @ signed

    weights = mean_matching_weights(X, in_target, 20)
    assert weights.min() >= 0
    assert gap(weights) < gap(np.ones(400)) / 100


def test_transfer_components_solve_the_papers_eigenproblem():
    in_target = np.arange(12) >= 8
    K = rbf_kernel(np.random.default_rng(0).normal(size=(12, 3)))
    e = np.where(in_target, -1 / 4, 1 / 8)
    matrix = (
        np.linalg.inv(K @ np.outer(e, e) @ K + 0.01 * np.eye(12)) @ K @ (np.eye(12) - 1 / 12) @ K
    )
    leading = np.sort(np.linalg.eigvals(matrix).real)[::-1][:3]
    vectors = transfer_components(K, in_target, 3, 0.01)
    assert_allclose(matrix @ vectors, vectors * leading, atol=1e-6)


def test_tradaboost_turns_away_from_a_reversed_source(make_sites):
    X, y = make_sites(n_target=300, n_source=100, classes=True)
    y[100:200] = y[100:200].map({"yes": "no", "no": "yes"})
    boosted = ev.TrAdaBoost(LogisticRegression(), target="t").fit(X[:230], y[:230])
    pooled = ev.Pooled(LogisticRegression(), target="t").fit(X[:230], y[:230])
    assert boosted.weights_[:100].mean() > 2 * boosted.weights_[100:200].mean()
    assert boosted.score(X[230:], y[230:]) > pooled.score(X[230:], y[230:])


def test_a_misspelled_target_is_refused(make_sites):
    with pytest.raises(ValueError, match="'T'"):
        ev.Pooled(Ridge(), target="T").fit(*make_sites())


def test_without_features_the_prediction_is_the_mean(make_sites):
    X, y = make_sites()
    model = ev.TargetOnly(Ridge(), target="t").fit(X[["domain"]], y)
    assert_allclose(model.predict(X[["domain"]][:1]), y[-30:].mean())
