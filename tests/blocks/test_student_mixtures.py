import numpy as np
from scipy import stats
from scipy.special import logsumexp

from bayes_transfer.blocks.student_mixtures import mixture_log_densities


def test_it_equals_scipys_densities_over_several_blocks_of_rows_and_coordinates():
    rng = np.random.default_rng(0)
    x, location = rng.standard_cauchy((300, 35)), rng.normal(size=(2, 3, 35))
    scale, freedom = rng.lognormal(size=location.shape), np.array([2.5, 9])[:, None, None]
    log_weight = np.array([np.log([0.2, 0.3, 0.5]), [-np.inf, 0, -np.inf]])
    by_component = stats.t.logpdf(x[:, None, None], freedom, location, scale).sum(axis=-1)
    np.testing.assert_allclose(
        mixture_log_densities(x, log_weight, location, freedom * scale**2, freedom.ravel()),
        logsumexp(log_weight + by_component, axis=-1),
    )


def test_a_wild_row_keeps_a_finite_density():
    ones = np.ones((1, 1, 20))
    found = mixture_log_densities(np.full((1, 20), 1e30), np.zeros((1, 1)), ones, ones, np.ones(1))
    assert np.isfinite(found).all()
