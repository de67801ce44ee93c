"""Quantiles of equal mixtures of Poisson, binomial or negative binomial counts, one for each row.

In each of these families P(k + 1) / P(k) = (u + v k) / (k + 1), with v = 1 − mean / variance and
u = mean (1 − v). So a step of the cdf costs a multiplication, where SciPy's costs hundreds.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayes_transfer.blocks.kernels import kernel

# Under 1e-13 of a count's probability lies this many sds below its mean.
_SDS_BELOW = 8
_LEAST_CHANCE = 1e-290


@np.errstate(all="ignore")
def quantiles(
    levels: Sequence[float],
    mean: np.ndarray,
    variance: np.ndarray,
    log_chance: Callable[[np.ndarray, np.ndarray], np.ndarray],
    most_steps: int,
) -> np.ndarray:
    """Rows × rising levels, from draws × rows; NaN where the counts are too far apart to add up.

    `log_chance(counts, rows)` gives draws × those rows.
    """
    # A binomial's lower tail is bounded by that of the Poisson with its mean.
    sd = np.sqrt(np.maximum(variance, mean))
    start = np.floor((mean - _SDS_BELOW * sd).min(axis=0)).clip(min=0)
    reach = (mean + sd).mean(axis=0) - start
    ratio = mean / variance
    u, v = mean * ratio, 1 - ratio
    log_first = np.where(v == 0, -u, u / v * np.log1p(-v))
    rows = np.flatnonzero((start > 0) & (reach < most_steps))
    if len(rows):
        log_first[:, rows] = log_chance(start[rows], rows)
    first = np.exp(log_first)
    summable = (reach < most_steps) & (first.min(axis=0) > _LEAST_CHANCE)
    by_row = (np.ascontiguousarray(each.T) for each in (first, u, v))
    return _summed(*by_row, start, summable, np.array(levels, float), 3 * most_steps)


@kernel(fastmath={"reassoc", "contract"})
def _summed(
    chance: np.ndarray, u: np.ndarray, v: np.ndarray, start: np.ndarray, summable: np.ndarray,
    levels: np.ndarray, n_steps: int,
) -> np.ndarray:  # fmt: skip
    """`chance` is rows × draws of P(start), and is used up."""
    found, n = np.full((len(start), len(levels)), np.nan), chance.shape[1]
    for i in np.flatnonzero(summable):
        own, below, reached = chance[i], 0.0, 0
        for step in range(n_steps):
            count = start[i] + step
            share = 1 / (count + 1)
            for j in range(n):
                below += own[j]
                # The floor keeps out subnormal numbers, which are slow.
                own[j] = max(own[j] * (u[i, j] + v[i, j] * count) * share, _LEAST_CHANCE)
            while reached < len(levels) and below >= levels[reached] * n:
                found[i, reached], reached = count, reached + 1
            if reached == len(levels):
                break
    return found
