"""The cdf of a mixture of negative binomials, summed for all of its draws at once.

P(X ≤ k) = Σ_j t_j, with t_0 = P(k) (1 − p)(n + k) / n and t_(j+1) = t_j p (n + k + 1 + j) /
(n + 1 + j). The terms needed grow as √n, however large the count.
"""

import math

import numpy as np

from bayes_transfer.blocks.fast_doubles import exp, log, log_rising
from bayes_transfer.blocks.kernels import kernel

# Past either of these SciPy is better: it is quicker, or keeps more digits.
_MOST_TERMS, _LARGEST_COUNT = 1000, 1e7
_NEGLIGIBLE = 1e-16


def cdf_and_pmf(count: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Both at a count for each row, as 2 × rows, from draws × rows; NaN if out of reach."""
    return _summed(*(np.array(each.T, float, order="C") for each in (count, n, p)))


@kernel(fastmath={"reassoc", "contract"})
def _summed(count: np.ndarray, shapes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    found, terms = np.full((2, len(count)), np.nan), np.empty(shapes.shape[1])
    for i in np.flatnonzero((count >= 0) & (count < _LARGEST_COUNT)):
        k, n, p = count[i], shapes[i], chances[i]
        if not p.max() < 1:
            continue
        below, at, log_factorial = 0.0, 0.0, math.lgamma(k + 1)
        for j in range(len(terms)):
            own = exp(log_rising(n[j], k) - log_factorial + n[j] * log(p[j]) + k * log(1 - p[j]))
            first = own * (1 - p[j]) * (n[j] + k) / n[j]
            # A draw that lies far to one side of the count needs no sum.
            is_far = first < _NEGLIGIBLE * (1 - p[j])
            terms[j], at = 0.0 if is_far else first, at + own
            below += 1.0 if is_far and k * p[j] > n[j] * (1 - p[j]) else 0.0
        least = _NEGLIGIBLE * (1 - p.max())
        for step in range(1, _MOST_TERMS):
            added = 0.0
            for j in range(len(terms)):
                added += terms[j]
                terms[j] *= p[j] * (n[j] + k + step) / (n[j] + step)
            below += added
            # Terms may rise before they fall, but none starts this small.
            if added < least:
                found[0, i], found[1, i] = below / len(terms), at / len(terms)
                break
    return found
