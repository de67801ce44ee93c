import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

from bayes_transfer.blocks import mixtures

RNG = np.random.default_rng(0)
# Rows whose draws agree, disagree, and fall in two far groups, one of them rare.
CENTRES = RNG.normal(size=(200, 1)) * [0.01, 1, 0.1] + np.outer(
    np.arange(200) % 40 == 3, [0, 0, 30]
)
SCALES = RNG.lognormal(0, 0.5, (200, 1))


def negative_binomial(mean, shape):
    return stats.nbinom, {"n": shape, "p": shape / (shape + mean)}


CASES = {
    "normal": (stats.norm, {"loc": CENTRES, "scale": SCALES}),
    "normal, a scale a row": (stats.norm, {"loc": CENTRES, "scale": SCALES * [1e-3, 1, 5]}),
    "t": (stats.t, {"df": 4.0, "loc": CENTRES, "scale": SCALES}),
    "t, a scale a row": (stats.t, {"df": 4.0, "loc": CENTRES, "scale": SCALES * [1e-3, 1, 5]}),
    "t, other degrees": (stats.t, {"df": 2.5 + SCALES, "loc": CENTRES, "scale": SCALES}),
    "gamma": (stats.gamma, {"a": 0.5 + abs(CENTRES), "scale": SCALES}),
    "lognormal": (stats.lognorm, {"s": SCALES, "scale": np.exp(CENTRES / 10)}),
    "bernoulli": (stats.bernoulli, {"p": expit(CENTRES)}),
    "poisson": (stats.poisson, {"mu": 5 + abs(CENTRES)}),
    "poisson, large": (stats.poisson, {"mu": 4000 * np.exp(CENTRES / 10)}),
    "poisson, no exposure": (stats.poisson, {"mu": abs(CENTRES) * [0, 1, 0]}),
    "negative binomial": negative_binomial(5 + abs(CENTRES), SCALES),
    "negative binomial, large": negative_binomial(3e4 * np.exp(CENTRES / 10), 5 * SCALES),
    "negative binomial, nearly poisson": negative_binomial(900 + CENTRES, 1e8 * SCALES),
    "binomial": (stats.binom, {"n": np.array([30, 0, 2]), "p": expit(CENTRES)}),
    "binomial, large": (stats.binom, {"n": np.array([5000, 800, 40]), "p": expit(3 + 2 * CENTRES)}),
}
every_case = pytest.mark.parametrize("outcomes", CASES.values(), ids=CASES)


def assert_quantiles(outcomes, levels, precision=0):
    (family, parameters), found = outcomes, mixtures.quantiles(outcomes, levels)
    for level, point in zip(levels, found.T, strict=True):
        below = family.cdf(point, **parameters).mean(axis=0)
        if isinstance(family, stats.rv_discrete):
            assert (point == np.round(point)).all()
            rounding = precision * point * np.log1p(point)
            assert (family.cdf(point - 1, **parameters).mean(axis=0) < level + rounding).all()
            assert (below >= level - rounding).all()
        else:
            np.testing.assert_allclose(below, level, atol=1e-5)


@every_case
def test_a_quantile_has_its_share_of_the_mixture_below_it(outcomes):
    assert_quantiles(outcomes, [0.001, 0.05, 0.051, 0.5, 0.501, 0.99, 0.991])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(-6, 12), st.floats(-7, 0.5), st.floats(-3, 12), st.integers(0, 100))
def test_counts_of_any_size_and_spread_have_exact_quantiles(log_mean, log_spread, log_shape, seed):
    eta = np.random.default_rng(seed).normal(0, np.exp(log_spread), (31, 2))
    mean = np.exp(log_mean + eta)
    for outcomes in (
        (stats.poisson, {"mu": mean}),
        negative_binomial(mean, np.exp(log_shape)),
        (stats.binom, {"n": int(np.exp(log_shape)), "p": expit(log_mean - 3 + eta)}),
    ):
        # Logs as large as count × log(count) cancel in a probability.
        assert_quantiles(outcomes, [0.025, 0.975], precision=1e-15)


def test_a_few_draws_of_enormous_counts_leave_the_quantiles_exact():
    mu = np.exp(np.linspace(-5, 34, 201))[:, None]
    assert_quantiles((stats.poisson, {"mu": mu}), [0.025, 0.5])


def test_counts_beyond_the_precision_of_floats_have_quantiles():
    family, parameters = negative_binomial(1e15 * np.exp(CENTRES[:, :2] / 10), 0.05)
    found = mixtures.quantiles((family, parameters), [0.999])[:, 0]
    np.testing.assert_allclose(family.cdf(found, **parameters).mean(axis=0), 0.999)


@every_case
@pytest.mark.parametrize("first", [0, 1])
def test_moments_and_densities_are_scipys(outcomes, first):
    (family, parameters), y = outcomes, np.array([first, 2, np.nan])
    frozen = family(**parameters)
    mean, variance = frozen.mean().mean(0), frozen.var().mean(0) + frozen.mean().var(0)
    np.testing.assert_allclose(mixtures.moments(outcomes, True).T, [mean, np.sqrt(variance)])
    by_draw = frozen.logpmf(y) if isinstance(family, stats.rv_discrete) else frozen.logpdf(y)
    expected = logsumexp(by_draw, 0) - np.log(200)
    np.testing.assert_allclose(mixtures.log_density(outcomes, y), expected)


@pytest.mark.parametrize("name", ["normal", "normal, a scale a row", "t"])
@pytest.mark.parametrize("far", [25.0, 80.0, 1e4, -1e9])
def test_a_far_outcome_keeps_its_log_density(name, far):
    (family, parameters), y = CASES[name], np.full(3, far)
    expected = logsumexp(family.logpdf(y, **parameters), 0, 1 / 200)
    np.testing.assert_allclose(mixtures.log_density(CASES[name], y), expected, rtol=1e-10)
