import numpy as np
import pymc as pm
from scipy import stats

from bayes_transfer.blocks.soft_switch import OFF_SCALE, ON_SPREAD, SoftSwitch

ON, OFF = stats.lognorm(ON_SPREAD, scale=2), stats.halfnorm(scale=2 * OFF_SCALE)


def test_its_density_is_that_of_the_mixture():
    values = np.array([1e-6, 0.3, 2.0, 9.0])
    found = pm.logp(SoftSwitch.dist(0.3, 2.0), values).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, np.log(0.3 * ON.pdf(values) + 0.7 * OFF.pdf(values)), 1e-6)


def test_its_draws_follow_the_mixture():
    draws = pm.draw(SoftSwitch.dist(0.3, 2.0, size=2000), random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(draws, lambda x: 0.3 * ON.cdf(x) + 0.7 * OFF.cdf(x)).pvalue > 0.001
