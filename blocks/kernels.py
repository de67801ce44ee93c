"""How numba kernels are compiled, and when the compiled code on disk is still theirs."""

import inspect
from collections.abc import Callable
from functools import partial
from numbers import Number
from pathlib import Path
from typing import Any

import joblib
import numba
import numpy as np
from numba.core.caching import FunctionCache

# For a small function that only kernels call.
inlined = numba.njit(inline="always", error_model="numpy")


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit`, cached on disk, free of the GIL, and dividing by zero as NumPy does."""
    if function is None:
        return partial(kernel, **options)
    # Left unset, fast-math would be inherited from whichever caller happened to compile it first.
    options.setdefault("fastmath", False)
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    compiled._cache = _Cache(function)
    return compiled


def fingerprint(function: Any) -> int:
    """A hash of all that numba compiles into a kernel: its file, its constants and its callees'."""
    functions = [inspect.unwrap(function)]
    parts: list[Any] = []
    for each in functions:
        parts.append(Path(inspect.getfile(each)).read_bytes())
        named = inspect.getclosurevars(each)
        for _, value in sorted({**named.globals, **named.nonlocals}.items()):
            if isinstance(value, Number | tuple | np.ndarray):
                parts.append(value)
            elif type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__"):
                functions += {value.__wrapped__} - set(functions)
    return int(joblib.hash(parts), 16)


class _Cache(FunctionCache):
    """Numba's own looks at one file, so it would miss a change to a callee in another."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), fingerprint(self._py_func)


@kernel
def store(place: Any, values: Any) -> None:
    """`place[:] = values` for arrays of one shape. Numba takes seconds over that one's checks."""
    for i in range(place.size):
        place.flat[i] = values.flat[i]
