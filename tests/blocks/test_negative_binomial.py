import numpy as np
import pytest
from scipy import stats

from bayes_transfer.blocks.negative_binomial import cdf_and_pmf


@pytest.mark.parametrize("shape", [0.02, 1, 30, 2000])
@pytest.mark.parametrize("spread", [0.01, 1])
def test_it_is_scipys(shape, spread):
    rng = np.random.default_rng(0)
    typical = np.geomspace(3000, 3e5, 40)
    n, mean = shape * rng.lognormal(0, 0.1, (50, 1)), typical * rng.lognormal(0, spread, (50, 40))
    n, p = np.broadcast_arrays(n, n / (n + mean))
    count = stats.nbinom.ppf(rng.uniform(0.001, 0.999, 40), n[0], p[0])
    found = cdf_and_pmf(count, n, p)
    expected = np.mean([stats.nbinom.cdf(count, n, p), stats.nbinom.pmf(count, n, p)], axis=1)
    reached = ~np.isnan(found[0])
    assert reached.mean() > 0.8
    # The logs that cancel in a probability are as large as count × log(count).
    np.testing.assert_allclose(found[:, reached], expected[:, reached], rtol=1e-7)


def test_it_leaves_alone_what_it_cannot_sum():
    n, p = np.array([[5, 5, 5, 1e8]]), np.array([[1, 0.5, 1e-9, 0.99]])
    assert np.isnan(cdf_and_pmf(np.array([0, -1, 5e9, 1.0101e6]), n, p)).all()
