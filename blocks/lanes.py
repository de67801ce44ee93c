"""A row of a float32 matrix held in vector registers, for numba kernels.

LLVM splits or widens the vectors to suit the processor, so this needs no particular instruction
set. A row's length is fixed when the kernel is compiled.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

MAX_LANES = 16
_FAST = ("reassoc", "contract", "nsz")


class Row(types.Type):
    """`length` floats as equal vectors, the last one padded with zeros."""

    def __init__(self, length: int) -> None:
        super().__init__(name=f"Row({length})")
        self.lanes = min(MAX_LANES, 1 << (length - 1).bit_length())
        self.widths = [min(self.lanes, length - start) for start in range(0, length, self.lanes)]
        self.vector = ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(row.vector, len(row.widths)))


@intrinsic(prefer_literal=True)
def load(typing: Any, matrix: Any, index: Any, length: Any) -> Any:
    """`matrix[index]`, of a C-contiguous matrix with `length` columns."""
    row = Row(length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = _addresses(context, builder, signature, args, row)
        pieces = [builder.load(place, align=4) for place in places]
        return cgutils.pack_array(builder, [_resize(builder, piece, row.lanes) for piece in pieces])

    return row(matrix, index, length), generate


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, matrix: Any, index: Any, length: Any) -> Any:
    """Ask for `matrix[index]` to be brought into the cache, without waiting for it."""
    row, i32, pointer = Row(length.literal_value), cgutils.int32_t, cgutils.voidptr_t

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [pointer, i32, i32, i32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for place in _addresses(context, builder, signature, args, row):
            # For reading, into every level of the cache, as data.
            builder.call(fetch, [builder.bitcast(place, pointer), i32(0), i32(3), i32(1)])

    return types.void(matrix, index, length), generate


@intrinsic
def store(typing: Any, matrix: Any, index: Any, row: Any) -> Any:
    """`matrix[index] = row`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = _addresses(context, builder, signature, args, row)
        pieces = cgutils.unpack_tuple(builder, args[2])
        for place, piece, width in zip(places, pieces, row.widths, strict=True):
            builder.store(_resize(builder, piece, width), place, align=4)

    return types.void(matrix, index, row), generate


@intrinsic
def zeros_like(typing: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(args[0].type, None)

    return row(row), generate


@intrinsic
def multiply(typing: Any, row: Any, other: Any) -> Any:
    """`row * other`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        products = [builder.fmul(a, b, flags=_FAST) for a, b in _pairs(builder, *args)]
        return cgutils.pack_array(builder, products)

    return row(row, other), generate


@intrinsic
def add_scaled(typing: Any, row: Any, other: Any, scale: Any) -> Any:
    """`row + other * scale`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(row.vector(None), args[2], cgutils.int32_t(0))
        scales = builder.shuffle_vector(first, first, _mask([0] * row.lanes))
        sums = [
            builder.fadd(a, builder.fmul(b, scales, flags=_FAST), flags=_FAST)
            for a, b in _pairs(builder, *args[:2])
        ]
        return cgutils.pack_array(builder, sums)

    return row(row, other, types.float32), generate


@intrinsic
def total(typing: Any, row: Any) -> Any:
    """`row.sum()`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        folded, *others = cgutils.unpack_tuple(builder, args[0])
        for piece in others:
            folded = builder.fadd(folded, piece, flags=_FAST)
        while half := folded.type.count // 2:
            upper = builder.shuffle_vector(folded, folded, _mask(list(range(half, 2 * half))))
            folded = builder.fadd(_resize(builder, folded, half), upper, flags=_FAST)
        return builder.extract_element(folded, cgutils.int32_t(0))

    return types.float32(row), generate


def _addresses(context: Any, builder: Any, signature: Any, args: Any, row: Row) -> list[Any]:
    """Where each of the row's vectors lies in the matrix `args[0]`, at row `args[1]`."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(matrix.data, [builder.mul(index, index.type(sum(row.widths)))])
    return [
        builder.bitcast(
            builder.gep(start, [index.type(piece * row.lanes)]),
            ir.VectorType(ir.FloatType(), width).as_pointer(),
        )
        for piece, width in enumerate(row.widths)
    ]


def _resize(builder: Any, vector: Any, width: int) -> Any:
    """The vector cut short, or padded with zeros."""
    lanes = [min(lane, vector.type.count) for lane in range(width)]
    return builder.shuffle_vector(vector, vector.type(None), _mask(lanes))


def _pairs(builder: Any, row: Any, other: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, each) for each in (row, other)), strict=True)


def _mask(lanes: list[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)
