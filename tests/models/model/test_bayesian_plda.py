import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import roc_auc_score

import bayes_transfer as bt

QUICK = {"inference": bt.ADVI(draws=20), "random_state": 0}


def fit(split, **options):
    return bt.BayesianPLDA(**split.arguments | QUICK | options).fit(split.X, split.y)


@pytest.fixture(scope="module")
def split():
    return bt.BayesianPLDA.simulate(0.5, random_state=0, n_examples=3)


def test_weight_one_is_pooling_and_weight_zero_the_target_alone(split):
    a, b = split.X_test, split.X_test[::-1]
    X, own = split.X.drop(columns="domain"), split.X["domain"] == split.target
    for weight, rows in [(1, slice(None)), (0, own)]:
        plain = bt.BayesianPLDA(**QUICK).fit(X[rows], split.y[rows])
        found = fit(split, source_weight=weight).log_likelihood_ratio(a, b)
        np.testing.assert_allclose(found, plain.log_likelihood_ratio(a, b), atol=1e-3)


def test_a_middle_weight_wins_under_a_mild_shift():
    scores = []
    for seed in range(20):
        split = bt.BayesianPLDA.simulate(0.95, seed, n_sources=100, n_rows=20, n_features=8)
        scores.append([])
        for weight in (0, 0.02, 1):
            model = bt.BayesianPLDA(**split.arguments, source_weight=weight)
            model, data = model._encoded_copy(split.X, split.y, None)
            found = model._quick_fit(data.rows, model._read(split.X_test), np.arange(8))
            scores[-1].append(np.mean(model.classes_[found.argmax(axis=1)] == split.y_test))
    alone, middle, pooled = np.transpose(scores)
    for other in (alone, pooled):
        assert np.mean(middle - other) > stats.sem(middle - other)


def test_cross_validation_discounts_unrelated_sources_only():
    def chosen(relatedness, seed):
        split = bt.BayesianPLDA.simulate(relatedness, seed, n_examples=5, n_new=12)
        model = bt.BayesianPLDA(**split.arguments)._encoded_copy(split.X, split.y, None)[0]
        return model.source_weight_

    assert np.median([chosen(1, seed) for seed in range(5)]) == 1
    assert np.median([chosen(0, seed) for seed in range(5)]) <= 0.1


@pytest.mark.parametrize("tail", [None, 4.0])
def test_the_ratio_is_that_of_the_pairs_joint_densities(split, tail):
    model = fit(split, tail=tail)
    a, b = split.X_test, split.X_test[::-1]
    pairs = np.hstack([model._summary.basis(model._read(each)) for each in (a, b)])
    densities = []
    for draw in model._draws:
        between, within = np.linalg.inv([draw["between"], draw["within"]])
        centre = np.tile(draw["centre"], 2)
        for shared in (np.ones((2, 2)), np.eye(2)):
            shape = np.kron(shared, between) + np.kron(np.eye(2), within)
            densities.append(stats.multivariate_t(centre, shape, tail or np.inf).logpdf(pairs))
    expected = logsumexp(densities[::2], axis=0) - logsumexp(densities[1::2], axis=0)
    np.testing.assert_allclose(model.log_likelihood_ratio(a, b), expected, atol=1e-8)
    first = model.log_likelihood_ratio(a[:1], b)
    assert roc_auc_score(split.y_test[::-1] == split.y_test.iloc[0], first) > 0.5
    with pytest.raises(ValueError, match="pair them"):
        model.log_likelihood_ratio(a, b[:3])


def test_identification_from_one_example_is_the_ratio_against_it(split):
    options = {"inference": bt.ADVI(draws=1), "tail": None, "temperature": 1}
    examples = split.y_test.drop_duplicates().sort_values()
    model = fit(split, **options).enroll(split.X_test.loc[examples.index], examples)
    ratios = model.log_likelihood_ratio(split.X_test[-1:], split.X_test.loc[examples.index])
    found = model.predict_proba(split.X_test[-1:])[0]
    np.testing.assert_allclose(found, np.exp(ratios - logsumexp(ratios)), atol=1e-9)
