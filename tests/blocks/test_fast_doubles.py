import numpy as np
from scipy.special import gammaln

from bayes_transfer.blocks import fast_doubles

RNG = np.random.default_rng(0)


def test_exp_is_numpys():
    x = np.r_[RNG.uniform(-700, 700, 2000), RNG.normal(size=2000), -700, 0, 700, np.nan]
    np.testing.assert_allclose([fast_doubles.exp(each) for each in x], np.exp(x), rtol=1e-12)


def test_exp_of_anything_lower_is_next_to_nothing():
    assert all(0 < fast_doubles.exp(each) < 1e-300 for each in (-701.0, -1e300, -np.inf))


def test_log_is_numpys():
    x = np.exp(np.r_[RNG.uniform(-700, 700, 2000), RNG.normal(0, 0.3, 2000), 0])
    np.testing.assert_allclose([fast_doubles.log(each) for each in x], np.log(x), rtol=1e-14)


def test_log_rising_is_a_difference_of_log_gammas():
    a, n = np.exp(RNG.uniform(-8, 18, (2, 3000)))
    n[::3] = RNG.integers(4, size=1000)
    found = np.array([fast_doubles.log_rising(*each) for each in zip(a, n, strict=True)])
    # SciPy's difference is itself only as exact as its larger term.
    allowed = 1e-11 + 1e-14 * abs(gammaln(a + n))
    assert (abs(found - (gammaln(a + n) - gammaln(a))) < allowed).all()
