"""Helpers for numba kernels that must be quick to compile."""

from typing import Any

import numba

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def store(place: Any, values: Any) -> None:
    """`place[:] = values` for arrays of one shape. Numba takes seconds over that one's checks."""
    for i in range(place.size):
        place.flat[i] = values.flat[i]
