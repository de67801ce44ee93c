import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from bayes_transfer.blocks import mixtures

RNG = np.random.default_rng(0)
# Rows whose draws agree, disagree, and fall in two far groups, one of them rare.
CENTRES = RNG.normal(size=(200, 1)) * [0.01, 1, 0.1] + np.outer(
    np.arange(200) % 40 == 3, [0, 0, 30]
)
SCALES = RNG.lognormal(0, 0.5, (200, 1))
CASES = {
    "normal": (stats.norm, {"loc": CENTRES, "scale": SCALES}),
    "normal, a scale a row": (stats.norm, {"loc": CENTRES, "scale": SCALES * [1e-3, 1, 5]}),
    "t": (stats.t, {"df": 4.0, "loc": CENTRES, "scale": SCALES}),
    "poisson": (stats.poisson, {"mu": 5 + abs(CENTRES)}),
}
every_case = pytest.mark.parametrize("outcomes", CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("level", [0.001, 0.05, 0.5, 0.99])
def test_a_quantile_has_its_share_of_the_mixture_below_it(outcomes, level):
    (family, parameters), found = outcomes, mixtures.quantile(outcomes, level)
    below = family.cdf(found, **parameters).mean(axis=0)
    if family is stats.poisson:
        assert (family.cdf(found - 1, **parameters).mean(axis=0) < level).all()
        assert (below >= level).all()
    else:
        np.testing.assert_allclose(below, level, atol=1e-5)


@every_case
def test_moments_and_densities_are_scipys(outcomes):
    (family, parameters), y = outcomes, np.array([0, 2, np.nan])
    frozen = family(**parameters)
    mean, square = frozen.mean().mean(axis=0), (frozen.var() + frozen.mean() ** 2).mean(axis=0)
    np.testing.assert_allclose(
        mixtures.moments(outcomes, True).T, [mean, np.sqrt(square - mean**2)]
    )
    by_draw = frozen.logpmf(y) if family is stats.poisson else frozen.logpdf(y)
    np.testing.assert_allclose(mixtures.log_density(outcomes, y), logsumexp(by_draw, 0, 1 / 200))
