"""Binomial draws from given uniform numbers, so that each depends on its own number alone."""

import numpy as np
from scipy import special, stats

# SciPy's search takes microseconds a draw, so those of up to this many trials are looked up.
_TABULATED = 32


def binomial_quantiles(uniform: np.ndarray, trials: np.ndarray, chance: float) -> np.ndarray:
    """`scipy.stats.binom.ppf`, for whole numbers of `trials` that are mostly small."""
    found, left = np.zeros(len(trials)), np.flatnonzero(trials)
    for n in range(1, _TABULATED + 1):
        if len(left):
            now = trials[left] == n
            at, left = left[now], left[~now]
            found[at] = np.searchsorted(special.bdtr(np.arange(n), n, chance), uniform[at])
    found[left] = stats.binom.ppf(uniform[left], trials[left], chance)
    return found
