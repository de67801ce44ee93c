from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy import sparse, stats

from bayes_transfer.blocks import distances as d


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def gaussian_kernel(X, Y, gamma):
    return np.exp(-gamma * ((X[:, None] - Y[None]) ** 2).sum(axis=-1))


def test_points_and_sets_have_their_textbook_values():
    assert d.euclidean([0, 0], [3, 4]) == approx(5)
    assert d.minkowski([0, 0], [3, 4], p=1) == approx(7)
    assert d.cosine_similarity([1, 1], [-2, -2]) == approx(-1)
    assert d.pearson_correlation([1, 2, 3], [1, 3, 2]) == approx(0.5)
    assert d.jaccard_similarity("abc", "bcd") == 0.5
    assert d.mutual_information(list("aabb"), [0, 0, 1, 1]) == approx(np.log(2))


def test_mahalanobis_ignores_units_and_survives_a_singular_covariance(rng):
    X, units = rng.normal(size=(30, 3)), np.array([1e-6, 1, 1e6])
    plain = np.sqrt((X[0] - X[1]) @ np.linalg.inv(np.cov(X.T)) @ (X[0] - X[1]))
    assert d.mahalanobis(X[0] * units, X[1] * units, np.cov((X * units).T)) == approx(plain, 1e-4)
    assert d.mahalanobis([0, 0], [1, 1], np.ones((2, 2))) == approx(1, 1e-4)


def test_divergences_at_their_edges():
    assert d.kl_divergence([1, 0], [1, 1]) == approx(np.log(2))
    assert d.kl_divergence([1, 1], [1, 0]) == np.inf
    assert d.jensen_shannon_divergence([1, 0], [0, 1]) == approx(np.log(2))


def test_mmd_equals_its_definition(rng):
    X, Y = rng.normal(size=(7, 2)), rng.normal(1, size=(5, 2))
    xx, yy, xy = (gaussian_kernel(a, b, 0.3) for a, b in [(X, X), (Y, Y), (X, Y)])
    unbiased = (xx.sum() - 7) / 42 + (yy.sum() - 5) / 20 - 2 * xy.mean()
    assert d.squared_mmd(X, Y, 0.3) == approx(unbiased)
    assert d.squared_mmd(X + 1e9, Y + 1e9, 0.3) == approx(unbiased, abs=1e-5)
    assert d.squared_mmd(sparse.csr_array(X), sparse.csr_array(Y), 0.3) == approx(unbiased)
    assert d.squared_mmd(X, Y, 0.3, unbiased=False) == approx(xx.mean() + yy.mean() - 2 * xy.mean())


def test_hsic_equals_its_definition(rng):
    X, Y = rng.normal(size=(9, 2)), rng.normal(size=(9, 3))
    K, L = (gaussian_kernel(a, a, d.median_gamma(a)) for a in (X, Y))
    H = np.eye(9) - 1 / 9
    assert d.hsic(X, Y) == approx(np.trace(K @ H @ L @ H) / 64)


def test_proxy_a_distance_is_not_fooled_by_unequal_sizes(rng):
    many, few = rng.normal(size=(2000, 2)), rng.normal(size=(200, 2))
    standard_error = 4 * np.sqrt(0.25 / 200 + 0.25 / 2000) / 2
    assert d.proxy_a_distance(many, few) < 3 * standard_error
    assert d.proxy_a_distance(many, few + 20) == 2


@pytest.mark.parametrize("p", [1, 2])
def test_wasserstein_equals_the_best_of_all_matchings(rng, p):
    for width in (1, 2):
        X, Y = rng.normal(size=(6, width)), rng.normal(size=(3, width))
        twice = Y.repeat(2, axis=0)
        costs = np.linalg.norm(X - twice[list(permutations(range(6)))], axis=-1) ** p
        best = costs.mean(axis=1).min() ** (1 / p)
        assert d.wasserstein(X, Y, p) == approx(best)
        assert d.wasserstein(X, twice, p) == approx(best)


def test_wasserstein_matches_scipy_in_one_dimension(rng):
    x, y = rng.normal(size=101), rng.exponential(size=37)
    assert d.wasserstein(x, y) == approx(stats.wasserstein_distance(x, y))


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (d.minkowski, ([0], [1], 0.5), "at least 1"),
        (d.euclidean, ([0], [1, 2]), "one length"),
        (d.cosine_similarity, ([0, 0], [1, 2]), "zeros"),
        (d.kl_divergence, ([-1, 2], [1, 2]), "non-negative"),
        (d.hsic, ([1, 2, 3], [1, 2]), "paired"),
        (d.squared_mmd, (np.eye(2), np.eye(3)), "features"),
        (d.wasserstein, (np.zeros((2000, 2)), np.zeros((2000, 2))), "too many"),
    ],
)
def test_bad_input_is_refused(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)
