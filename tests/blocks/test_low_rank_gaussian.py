import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayes_transfer.blocks.low_rank_gaussian import condition, low_rank_logp


@pytest.fixture(scope="module")
def logp_and_gradients():
    parameters = [pt.dmatrix() for _ in range(4)]
    data = [pt.dtensor3(), pt.dvector()]
    logp = low_rank_logp(*parameters, *data)
    return pytensor.function(parameters + data, [logp, *pt.grad(logp, parameters)])


def random_problem(seed):
    """Groups of rows, one of them empty, with fewer or more factors than features."""
    rng = np.random.default_rng(seed)
    n_factors, n_features = rng.integers(1, 7, size=2)
    rows = [rng.normal(size=(n, n_features)) for n in (0, 1, 9)]
    parameters = [
        rng.normal(size=(n_factors, n_features)),
        rng.gamma(2, size=(3, n_factors)),
        rng.gamma(2, size=(3, n_features)),
        np.array([x.sum(axis=0) / np.sqrt(max(len(x), 1)) for x in rows]),
    ]
    scatter = [x.T @ x - np.outer(u, u) for x, u in zip(rows, parameters[3], strict=True)]
    return parameters, [np.array(scatter), np.array([0.0, 1, 9])], rows


@pytest.mark.parametrize("seed", range(10))
def test_logp_equals_the_dense_density_of_the_rows(logp_and_gradients, seed):
    parameters, data, rows = random_problem(seed)
    directions, scales, noise, _ = parameters
    expected = sum(
        stats.multivariate_normal(cov=directions.T * s**2 @ directions + np.diag(v)).logpdf(row)
        for s, v, group in zip(scales, noise, rows, strict=True)
        for row in group
    )
    assert logp_and_gradients(*parameters, *data)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_gradients_equal_finite_differences(logp_and_gradients, seed):
    parameters, data, _ = random_problem(seed)
    rng = np.random.default_rng(seed)
    for position, gradient in enumerate(logp_and_gradients(*parameters, *data)[1:]):
        step = 1e-6 * rng.normal(size=gradient.shape)
        up, down = list(parameters), list(parameters)
        up[position], down[position] = up[position] + step, down[position] - step
        change = logp_and_gradients(*up, *data)[0] - logp_and_gradients(*down, *data)[0]
        assert change == pytest.approx(2 * np.sum(gradient * step), rel=1e-4, abs=1e-10)


def test_the_python_path_agrees_with_the_compiled_one(logp_and_gradients):
    parameters, data, _ = random_problem(0)
    slow = low_rank_logp(*parameters, *data).eval(mode="FAST_COMPILE")
    assert slow == pytest.approx(logp_and_gradients(*parameters, *data)[0])


@pytest.mark.parametrize("noise", [0.0, -1.0, np.nan])
def test_impossible_noise_gives_nan_and_no_exception(logp_and_gradients, noise):
    parameters, data, _ = random_problem(0)
    parameters[2][:] = noise
    assert np.isnan(logp_and_gradients(*parameters, *data)[0])


@pytest.mark.parametrize("seed", range(5))
def test_conditioning_equals_the_dense_marginal_of_the_observed_cells(seed):
    rng = np.random.default_rng(seed)
    loadings, noise = rng.normal(size=(3, 4)), rng.gamma(2, size=4)
    covariance = loadings.T @ loadings + np.diag(noise)
    rows = np.where(rng.random((60, 4)) < 0.25, np.nan, rng.normal(size=(60, 4)))
    rows[:, 0] = 1.0
    for row, density, scores, variance in zip(rows, *condition(loadings, noise, rows), strict=True):
        seen = ~np.isnan(row)
        marginal = covariance[np.ix_(seen, seen)]
        assert density == pytest.approx(stats.multivariate_normal(cov=marginal).logpdf(row[seen]))
        assert scores == pytest.approx(loadings[:, seen] @ np.linalg.solve(marginal, row[seen]))
        explained = covariance[:, seen] @ np.linalg.solve(marginal, covariance[seen])
        assert variance == pytest.approx(np.diag(covariance - explained), abs=1e-10)


def test_an_empty_row_has_the_prior_scores_and_probability_one():
    density, scores, _ = condition(np.ones((2, 3)), np.ones(3), np.full((1, 3), np.nan))
    assert density == pytest.approx([0], abs=1e-12)
    assert not scores.any()
