import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial import distance

import bayes_transfer as bt
from bayes_transfer.blocks.masked_factors import condition_masked
from bayes_transfer.estimators.factors.noise import NOISE_FLOOR
from bayes_transfer.models.factor.row_masks import row_masked_factors
from tests.gradients import assert_gradient_is_right

RATES = {"source": [0.2, 0.3, 0.0], "target": [0.2, 0.0, 0.4]}


def by_enumeration(loadings, rate, noise, row):
    """The row's density, its expected scores, and the variance of its gaps."""
    seen, density, scores, cells, squares = ~np.isnan(row), 0, 0, 0, 0
    for mask in np.array(list(itertools.product([0, 1], repeat=len(rate)))):
        kept = mask[:, None] * loadings
        covariance = kept.T @ kept + np.diag(noise)
        known = covariance[np.ix_(seen, seen)]
        weight = stats.bernoulli.pmf(mask, rate).prod() * stats.multivariate_normal(cov=known).pdf(
            row[seen]
        )
        gain = np.linalg.solve(known, covariance[seen])
        mean, variance = row[seen] @ gain, np.diag(covariance - covariance[:, seen] @ gain)
        density += weight
        scores += weight * kept[:, seen] @ np.linalg.solve(known, row[seen])
        cells, squares = cells + weight * mean, squares + weight * (variance + mean**2)
    return density, scores / density, squares / density - (cells / density) ** 2


def gappy_rows(rng):
    return np.where(np.arange(24).reshape(6, 4) % 7 == 6, np.nan, rng.normal(size=(6, 4)))


@pytest.mark.parametrize("seed", range(3))
def test_conditioning_equals_the_sum_over_every_mask(seed):
    rng = np.random.default_rng(seed)
    parameters = rng.normal(size=(3, 4)), rng.random(3), rng.gamma(2, size=4)
    rows = gappy_rows(rng)
    for row, *found in zip(rows, *condition_masked(*parameters, rows), strict=True):
        density, scores, variance = by_enumeration(*parameters, row)
        np.testing.assert_allclose(
            np.hstack(found), [np.log(density), *scores, *variance], atol=1e-9
        )


def test_the_likelihood_equals_the_sum_over_every_mask_and_its_gradient_is_right():
    rng = np.random.default_rng(0)
    rows, domain = gappy_rows(rng), np.array([2, 0, 0, 2, 0, 0])
    model = row_masked_factors(
        rows, domain, n_factors=3, alpha=3, noise_spread=0.1, domains=range(3), features=range(4)
    )
    point = {
        "direction": rng.normal(size=(3, 4)),
        "full_scale": rng.gamma(2, size=3),
        "rate": rng.random((3, 3)),
        "mean": rng.normal(size=(3, 4)),
        "noise": rng.gamma(2, size=(3, 4)),
    }
    loadings, noise = (
        point["full_scale"][:, None] * point["direction"],
        point["noise"] ** 2 + NOISE_FLOOR,
    )
    expected = sum(
        np.log(by_enumeration(loadings, point["rate"][d], noise[d], row - point["mean"][d])[0])
        for row, d in zip(rows, domain, strict=True)
    )
    given = {model[name]: value for name, value in point.items()}
    assert model["rows"].eval(given, mode="FAST_COMPILE") == pytest.approx(expected)
    assert_gradient_is_right(model)


@pytest.fixture(scope="module")
def sparse_fit():
    """Rows that each have few of three factors: one shared, and one for each domain."""
    rng = np.random.default_rng(0)
    domain, loadings = np.repeat(list(RATES), [300, 400]), rng.normal(size=(3, 10))
    on = rng.random((700, 3)) < [RATES[each] for each in domain]
    values = rng.normal(on * rng.normal(0, 2, on.shape) @ loadings, 0.5)
    X = pd.DataFrame(values).add_prefix("x").assign(domain=domain)
    model = bt.BetaProcessFactorAnalysis(masks="row", n_factors=4, target="target", random_state=0)
    return model.fit(X[:500]), X[500:], loadings


def test_factors_and_their_rates_are_recovered(sparse_fit):
    model, _, loadings = sparse_fit
    cosine = 1 - np.nan_to_num(distance.cdist(loadings, model.components_, "cosine"))
    rate = model.idata_["posterior"]["rate"].mean(["chain", "draw"]).to_numpy()
    assert model.diagnostics().ok
    assert np.abs(cosine).max(axis=1).min() > 0.98
    np.testing.assert_allclose(
        rate[:, np.abs(cosine).argmax(axis=1)], list(RATES.values()), atol=4 * np.sqrt(0.24 / 200)
    )
    assert "1 shared, 2 private, 1 unused" in model.transfer_report().summary


def test_it_beats_the_gaussian_with_its_own_covariance_and_is_saved_whole(sparse_fit, tmp_path):
    model, test, _ = sparse_fit
    gaussian = stats.multivariate_normal(cov=model.covariance()).logpdf(test.drop(columns="domain"))
    gains = model.log_density(test) - gaussian
    assert gains.mean() > 4 * stats.sem(gains)
    model.save(tmp_path / "model.bt")
    loaded, gappy = bt.load(tmp_path / "model.bt"), test.head().assign(x0=np.nan)
    assert loaded.impute(gappy).equals(model.impute(gappy))
    assert np.isfinite(loaded.set_params(new_domains="allow").score(test.assign(domain="new")))
    assert np.isfinite(model.to_arviz(draws=10)["posterior_predictive"]["y"]).all()


def test_what_row_masks_cannot_do_is_refused(sparse_fit):
    model, test, _ = sparse_fit
    with pytest.raises(ValueError, match="fit again to all the rows"):
        model.update(test)
    with pytest.raises(ValueError, match="from 1 to 8"):
        bt.BetaProcessFactorAnalysis(masks="row", n_factors=9).fit(test)
    with pytest.raises(ValueError, match="masks must be one of"):
        bt.BetaProcessFactorAnalysis(masks="rows").fit(test)
