import numpy as np
import pytest
from scipy import stats

from bayes_transfer.blocks.two_covariance import Identities, TwoCovarianceLogp, estimate


def identities_of(groups, weight):
    return Identities(
        np.array([float(len(each)) for each in groups]),
        np.array([each.mean(axis=0) for each in groups]),
        weight,
        sum(w * len(each) * np.cov(each.T, ddof=0) for w, each in zip(weight, groups, strict=True)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_value_and_gradients_match_the_joint_normal_of_each_identitys_vectors(seed):
    rng = np.random.default_rng(seed)
    groups, weight = [rng.normal(size=(n, 3)) for n in (1, 2, 4, 3)], np.array([1, 0.3, 0.3, 0])
    data = identities_of(groups, weight)

    def dense(centre, between, within):
        return weight @ [
            stats.multivariate_normal.logpdf(
                (each - centre).ravel(),
                cov=np.kron(np.ones((len(each),) * 2), np.linalg.inv(between))
                + np.kron(np.eye(len(each)), np.linalg.inv(within)),
            )
            for each in groups
        ]

    point, step = (
        [rng.normal(size=3), *stats.wishart.rvs(8, np.eye(3) / 8, 2, rng)] for _ in range(2)
    )
    value, *gradients = TwoCovarianceLogp.kernel(*point, *data)
    constant = -1.5 * weight @ (data.n_vectors * np.log(2 * np.pi) + np.log(data.n_vectors))
    assert value + constant == pytest.approx(dense(*point))
    for i, gradient in enumerate(gradients):
        above, below = (
            dense(*point[:i], point[i] + h * step[i], *point[i + 1 :]) for h in (1e-6, -1e-6)
        )
        assert np.sum(gradient * step[i]) == pytest.approx((above - below) / 2e-6, abs=1e-5)
    assert np.isnan(TwoCovarianceLogp.kernel(point[0], point[1], -point[2], *data)[0])


@pytest.mark.parametrize("size", [1, 3])
def test_condensed_identities_have_the_same_likelihood_and_gradients(size):
    rng = np.random.default_rng(0)
    counts = np.repeat([1.0, 2, 3, 4], [40, 30, 2, 10])
    weight = rng.random(len(counts)) * (counts < 4)
    data = Identities(counts, rng.normal(1, 2, (len(counts), size)), weight, np.eye(size))
    point = rng.normal(size=size), np.eye(size) + 0.3, 2 * np.eye(size) - 0.2
    assert len(data.condensed().mean) == 4 * size + 12
    found, expected = (TwoCovarianceLogp.kernel(*point, *each) for each in (data.condensed(), data))
    np.testing.assert_allclose(np.concatenate(found, None), np.concatenate(expected, None))


def test_em_without_a_prior_finds_a_stationary_point():
    rng = np.random.default_rng(0)
    groups = [rng.normal(rng.normal(0, 2, 2), [1, 0.5], (n, 2)) for n in [2, 3, 5] * 10]
    data = identities_of(groups, rng.uniform(0.2, 1, 30))
    gradients = TwoCovarianceLogp.kernel(np.zeros(2), *estimate(data, 0, np.ones(2)), *data)[2:]
    np.testing.assert_allclose(gradients, 0, atol=1e-6)
