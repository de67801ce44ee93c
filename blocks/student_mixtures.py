"""Mixtures whose components are products of Student's t, one for each coordinate."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from bayes_transfer.blocks.kernels import kernel

NEGLIGIBLE_LOG_WEIGHT = -8.0
# One logarithm serves so many coordinates. Capped at this, their product cannot overflow.
_FACTORS, _LARGEST = 16, 1e19
_ROWS_AT_ONCE = 256


def mixture_log_densities(
    x: np.ndarray,
    log_weight: np.ndarray,
    location: np.ndarray,
    width: np.ndarray,
    freedom: np.ndarray,
) -> np.ndarray:
    """Rows × mixtures.

    `log_weight` is mixtures × components, and each mixture has its degrees of `freedom`. `location`
    and `width` have a last axis of coordinates, and `width` is freedom × scale².
    """
    owner, _ = kept = np.nonzero(log_weight > NEGLIGIBLE_LOG_WEIGHT)
    power, width = (freedom[owner] + 1) / 2, width[kept]
    height = log_weight[kept] + x.shape[1] * (gammaln(power) - gammaln(power - 0.5))
    height -= np.log(np.pi * width).sum(axis=1) / 2
    found = np.full((len(x), len(log_weight)), -np.inf)
    components = np.ascontiguousarray(owner), height, power, location[kept], 1 / width
    _add_components(found, np.ascontiguousarray(x), *components)
    return found


@kernel
def _add_components(
    found: Any, x: Any, owner: Any, height: Any, power: Any, location: Any, sharpness: Any
) -> None:
    for start in range(0, len(x), _ROWS_AT_ONCE):
        columns = x[start : start + _ROWS_AT_ONCE].T.copy()
        n_coordinates, n_rows = columns.shape
        for k in range(len(owner)):
            fall, product = np.zeros(n_rows), np.ones(n_rows)
            for j in range(n_coordinates):
                centre, sharp = location[k, j], sharpness[k, j]
                for i in range(n_rows):
                    product[i] *= min(1 + (columns[j, i] - centre) ** 2 * sharp, _LARGEST)
                if (j + 1) % _FACTORS == 0 or j + 1 == n_coordinates:
                    for i in range(n_rows):
                        fall[i], product[i] = fall[i] + np.log(product[i]), 1.0
            is_first = k == 0 or owner[k - 1] != owner[k]
            for i in range(n_rows):
                own, others = height[k] - power[k] * fall[i], found[start + i, owner[k]]
                found[start + i, owner[k]] = own if is_first else np.logaddexp(own, others)
