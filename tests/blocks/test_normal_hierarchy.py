import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayes_transfer.blocks.normal_hierarchy import lkj_factor, normal_child, scatter


def draw(variable):
    return pm.draw(variable, 2000, random_seed=0, mode="FAST_COMPILE")


@pytest.mark.parametrize("precision", [0.0, 0.3, 1e4])
def test_a_childs_prior_does_not_depend_on_its_coordinates(precision):
    with pm.Model():
        child = normal_child("x", 1.0, 2.0, estimate=5.0, precision=precision)
    assert stats.kstest(draw(child), stats.norm(1, 2).cdf).pvalue > 0.001


def test_a_folded_scale_keeps_its_half_normal_prior():
    with pm.Model() as model:
        tau = scatter("tau", 3.0)
    outputs = [model.logp(), *model.replace_rvs_by_values([tau])]
    evaluate = pm.compile(model.value_vars, outputs, mode="FAST_COMPILE")
    x, step = np.linspace(-12, 12, 600, retstep=True)
    log_density, values = np.array([evaluate(each) for each in x]).T
    moments = [np.exp(log_density) @ values**power * step for power in (0, 2)]
    np.testing.assert_allclose(moments, [1, 9], rtol=1e-4)


def test_correlations_have_the_lkj_marginal():
    with pm.Model():
        factors = draw(lkj_factor("C", 4, eta=2))
    for i, j in ((1, 0), (3, 2)):
        correlation = (factors @ factors.mT)[:, i, j]
        assert stats.kstest(correlation, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001
