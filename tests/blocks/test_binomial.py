import numpy as np
import pytest
from scipy import stats

from bayes_transfer.blocks.binomial import binomial_quantiles


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_it_equals_scipys_quantiles(chance):
    rng = np.random.default_rng(0)
    uniform, trials = rng.random(2000), rng.integers(0, 60, 2000).astype(float)
    expected = stats.binom.ppf(uniform, trials, chance)
    np.testing.assert_array_equal(binomial_quantiles(uniform, trials, chance), expected)
