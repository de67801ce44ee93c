"""How a simulator makes the target's parameters more or less like the sources'."""

from typing import Any

import numpy as np


def blend(
    shared: np.ndarray, unrelated: np.ndarray, relatedness: float, *, own: Any = slice(None)
) -> np.ndarray:
    """`shared`, with its entries `own` mixed with `unrelated` ones of the same variance."""
    if not -1 <= relatedness <= 1:
        raise ValueError(f"relatedness must lie between -1 and 1, not {relatedness!r}.")
    mixed = shared.copy()
    mixed[own] = relatedness * shared[own] + np.sqrt(1 - relatedness**2) * unrelated[own]
    return mixed


def blended(source: np.ndarray, relatedness: float, rng: np.random.Generator) -> np.ndarray:
    """The target's version of standard normal parameters, with this correlation to the source's."""
    return blend(source, rng.normal(size=source.shape), relatedness)
