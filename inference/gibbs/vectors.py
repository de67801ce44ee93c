"""Arithmetic on `lanes.Row`, so that a kernel can treat many members side by side as one number.

Importing this gives rows +, −, × and ÷, with each other or with a number.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from bayes_transfer.blocks.lanes import Row

_FAST = ("contract", "nsz")


@intrinsic
def root(typing: Any, row: Any, raised_by: Any) -> Any:
    """`sqrt(max(row, 0) + raised_by)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, zero = ir.FunctionType(row.vector, [row.vector]), row.vector(None)
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{row.lanes}f32")
        roots = []
        for each, more in _operands(context, builder, signature, args):
            clipped = builder.select(builder.fcmp_ordered("<", each, zero), zero, each)
            roots.append(builder.call(sqrt, [builder.fadd(clipped, more)]))
        return cgutils.pack_array(builder, roots)

    return row(row, raised_by), generate


@intrinsic
def transposed(typing: Any, row: Any) -> Any:
    """`row.reshape(lanes, -1).T.ravel()`. Each riffle moves one bit of an entry's index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pieces, lanes = cgutils.unpack_tuple(builder, args[0]), row.lanes
        riffle = [lane // 2 + lanes * (lane % 2) for lane in range(2 * lanes)]
        masks = _mask(riffle[:lanes]), _mask(riffle[lanes:])
        for _ in range(lanes.bit_length() - 1):
            pairs = zip(pieces, pieces[len(pieces) // 2 :], strict=False)
            pieces = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        return cgutils.pack_array(builder, pieces)

    return row(row), generate


@intrinsic
def prefetch(typing: Any, array: Any, entry: Any) -> Any:
    """Start to load the cache line of `array.flat[entry]`, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        place = builder.gep(data, [context.cast(builder, args[1], entry, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read_data_soon = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), *to_read_data_soon])

    return types.void(array, entry), generate


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The arguments, vector by vector. A number is repeated in every lane."""
    row, found = signature.return_type, []
    for kind, value in zip(signature.args, args, strict=True):
        if isinstance(kind, Row):
            found.append(cgutils.unpack_tuple(builder, value))
        else:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(row.vector(None), number, cgutils.int32_t(0))
            found.append(
                [builder.shuffle_vector(first, first, _mask([0] * row.lanes))] * len(row.widths)
            )
    return zip(*found, strict=True)


def _mask(lanes: list[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)


def _result(one: Any, other: Any) -> Row | None:
    return next((each for each in (one, other) if isinstance(each, Row)), None)


def _define(name: str, instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, apply = _operands(context, builder, signature, args), getattr(builder, instruction)
        return cgutils.pack_array(builder, [apply(*pair, flags=_FAST) for pair in pairs])

    for symbol in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(symbol)(lambda context: _result)
        for kinds in ((Row, Row), (Row, types.Number), (types.Number, Row)):
            lower_builtin(symbol, *kinds)(generate)


_define("add", "fadd")
_define("sub", "fsub")
_define("mul", "fmul")
_define("truediv", "fdiv")
