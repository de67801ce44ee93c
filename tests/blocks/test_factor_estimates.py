import numpy as np
import pytest
from sklearn.decomposition import FactorAnalysis

from bayes_transfer.blocks.factor_estimates import fit_factors, fit_pilot, varimax


def scatters(groups):
    return np.array([rows.T @ rows for rows in groups]), np.array([len(x) for x in groups], float)


def rows_of(loadings, n, rng, noise=0.5):
    scores = rng.normal(size=(n, len(loadings)))
    return scores @ loadings + noise * rng.normal(size=(n, loadings.shape[1]))


def test_the_pooled_fit_has_the_covariance_of_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rows_of(rng.normal(size=(3, 12)), 2000, rng, noise=rng.uniform(0.7, 1.2, 12))
    loadings, noise = fit_factors(np.cov(rows.T, bias=True), 2000, 3)
    peer = FactorAnalysis(3, tol=1e-6, svd_method="lapack").fit(rows)
    assert loadings.T @ loadings + np.diag(noise) == pytest.approx(peer.get_covariance(), abs=0.01)


def test_varimax_undoes_a_rotation_of_simple_structure():
    simple = np.kron(np.eye(3), np.ones(4))
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    found = np.abs(varimax(rotation @ simple))
    assert found[np.argsort(found.argmax(axis=1))] == pytest.approx(simple, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_pilot_gives_each_group_its_private_factor(seed):
    rng = np.random.default_rng(seed)
    shared, private = rng.normal(size=(2, 2, 20))
    groups = [rows_of(np.vstack([shared, own]), 2000, rng) for own in private]
    pilot = fit_pilot(*scatters(groups), 8)
    for group, own in enumerate(private):
        cosines = np.abs(pilot.direction @ own) / np.linalg.norm(own) / np.sqrt(20)
        assert cosines.max() > 0.98
        assert pilot.scale[1 - group, cosines.argmax()] < 0.2 * pilot.scale[group, cosines.argmax()]


def test_pure_noise_has_almost_no_factors():
    rng = np.random.default_rng(0)
    found = [len(fit_factors(np.cov(rng.normal(size=(15, 200))), 200, 10)[0]) for _ in range(40)]
    assert np.mean(found) < 0.3


@pytest.mark.parametrize("spread", [0.0, 0.2])
def test_the_noise_spread_ignores_a_change_of_level(spread):
    rng = np.random.default_rng(0)
    noises = np.array([[1], [1], [2], [3]]) * np.exp(spread * rng.normal(size=(4, 100)))
    groups = [noise * rng.normal(size=(300, 100)) for noise in noises]
    # With 297 degrees of freedom the estimate has a standard error of 0.008.
    assert fit_pilot(*scatters(groups), 3).noise_spread == pytest.approx(spread, abs=0.03)
