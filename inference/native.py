"""C callbacks through which nutpie calls a compiled log density, without the GIL.

nutpie's own wrapper links the whole graph into a new function, which numba compiles afresh in
every process. These call the cached function by its address instead, and so compile in a moment.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

_DOUBLES = types.CPointer(types.float64)
_LOGP = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr)
_EXPAND = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
# nutpie takes a positive code as a point to step back from.
_OK, _NOT_FINITE = 0, 3


class Callbacks:
    """nutpie's two callbacks for a function from parameters and data to [logp, *gradient]."""

    def __init__(self, function: Any) -> None:
        (compiled,) = function.overloads.values()
        call = _caller(compiled)

        @numba.cfunc(_LOGP)
        def logp(size: Any, point: Any, gradient: Any, value: Any, table: Any) -> int:
            try:
                joined = call(point, table)[0]
            except Exception:
                return _NOT_FINITE
            value[0] = joined[0]
            total = joined[0]
            for i in range(np.int64(size)):
                gradient[i] = joined[i + 1]
                total += joined[i + 1]
            return _OK if np.isfinite(total) else _NOT_FINITE

        self.logp = logp
        self.expand = _copy_point()


def argument_table(
    offsets: Sequence[int], shapes: Sequence[tuple[int, ...]], data: Sequence[np.ndarray]
) -> np.ndarray:
    """Where each argument lies: whether inside the point, its offset or address, and its shape."""
    entries = [(1, 8 * offset, *shape) for offset, shape in zip(offsets, shapes, strict=False)]
    entries += [(0, array.ctypes.data, *array.shape) for array in data]
    return np.array([word for entry in entries for word in entry], dtype=np.intp)


def _caller(compiled: Any) -> Any:
    """An intrinsic that calls `compiled` on the arrays that an `argument_table` describes."""
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    result, declared = compiled.signature.return_type, compiled.signature.args
    # A graph that PyTensor can cache takes *args, which numba passes as one tuple.
    packed = isinstance(declared[0], types.BaseTuple)
    arguments = declared[0] if packed else declared

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = cgutils.intp_t
        point = builder.ptrtoint(values[0], word)
        table = builder.bitcast(values[1], word.as_pointer())
        count = sum(2 + argument.ndim for argument in arguments)
        words = iter([builder.load(cgutils.gep(builder, table, i)) for i in range(count)])
        arrays = []
        for argument in arguments:
            location = builder.add(builder.mul(next(words), point), next(words))
            shape = [next(words) for _ in range(argument.ndim)]
            arrays.append(_array(context, builder, argument, location, shape))
        passed = [context.make_tuple(builder, arguments, arrays)] if packed else arrays
        kind = context.call_conv.get_function_type(result, declared)
        function = builder.inttoptr(word(address), kind.as_pointer())
        status, returned = context.call_conv.call_function(
            builder, function, result, declared, passed
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return returned

    return intrinsic(lambda typing, point, table: (result(point, table), generate))


def _array(context: Any, builder: Any, kind: Any, location: Any, shape: list[Any]) -> Any:
    """A C-contiguous array over memory that the caller keeps alive."""
    item_size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides: list[Any] = []
    step = item_size
    for length in reversed(shape):
        strides.insert(0, step)
        step = builder.mul(step, length)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(location, array.data.type)
    populate_array(array, data, shape, strides, item_size, meminfo=None)
    return array._getvalue()


@cache
def _copy_point() -> Any:
    @numba.cfunc(_EXPAND, cache=True)
    def copy(size: Any, stored_size: Any, point: Any, stored: Any, table: Any) -> int:
        for i in range(np.int64(size)):
            stored[i] = point[i]
        return _OK

    return copy
