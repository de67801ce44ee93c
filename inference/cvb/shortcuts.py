"""NumPy for the ops whose own Python code would be the slow part of a sweep.

Results keep their arguments' layout in memory, so that a table is never transposed on its way.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph.basic import Constant
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    unflatten_index_variables,
)

from bayes_transfer.blocks.kernels import kernel

type Function = Callable[..., Any]

_ARITHMETIC = {scalar.Add: np.add, scalar.Mul: np.multiply, scalar.TrueDiv: np.divide}


def operation(variable: Any) -> Any:
    """The op that made a variable, without its wrapper for broadcasting; None for an input."""
    op = variable.owner and variable.owner.op
    if isinstance(op, Blockwise):
        return op.core_op
    return op.scalar_op if isinstance(op, Elemwise) else op


def shortcut(node: Any) -> Function | None:
    """From the node's inputs to its one output, if there is a faster way than the op's."""
    output = node.outputs[0]
    op = operation(output)
    if isinstance(op, scalar.Second):
        return lambda like, value: np.broadcast_arrays(like, value)[1]
    if isinstance(op, scalar.Cast | scalar.Identity):
        return partial(np.asarray, dtype=output.dtype)
    if isinstance(op, Dot):
        return np.matmul
    if isinstance(node.op, Elemwise) and type(op) in _ARITHMETIC:
        combine = partial(_ARITHMETIC[type(op)], dtype=output.dtype)
        return lambda *terms: reduce(combine, terms)
    op = node.op
    if isinstance(op, DimShuffle) and not op.drop:
        index = tuple(None if axis == "x" else slice(None) for axis in op.new_order)
        return lambda array: np.asarray(array).transpose(op.shuffle)[index]
    if isinstance(op, Alloc):
        return lambda value, *shape: np.broadcast_to(value, shape)
    if isinstance(op, Sum) and op.axis and node.inputs[0].dtype == output.dtype == "float32":
        axes = range(node.inputs[0].ndim)
        return lambda array: np.einsum(array, axes, [each for each in axes if each not in op.axis])
    if isinstance(op, Join):
        return partial(_joined, op.axis, output.dtype)
    if isinstance(op, IncSubtensor) and _is_zero(node.inputs[0]):
        return partial(_placed, op.idx_list)
    return _indexing(node) if isinstance(op, AdvancedSubtensor | AdvancedIncSubtensor) else None


def _joined(axis: int, dtype: str, *parts: np.ndarray) -> np.ndarray:
    shape = list(parts[0].shape)
    shape[axis] = sum(each.shape[axis] for each in parts)
    like = max(parts, key=lambda each: (0 not in each.strides, each.size))
    return np.concatenate(parts, axis, out=np.empty_like(like, dtype, shape=shape))


def _placed(idx_list: Any, zeros: np.ndarray, part: np.ndarray, *positions: Any) -> np.ndarray:
    whole = np.zeros_like(part, zeros.dtype, shape=zeros.shape)
    whole[unflatten_index_variables(positions, idx_list)] = part
    return whole


def _is_zero(variable: Any) -> bool:
    return isinstance(variable, Constant) and not variable.data.any()


def _indexing(node: Any) -> Function | None:
    """Fixed arrays of positions along the leading axes, as one array of a matrix's rows."""
    op, shape = node.op, node.inputs[0].type.shape
    arrays = node.inputs[1 if isinstance(op, AdvancedSubtensor) else 2 :]
    fixed = all(isinstance(each, Constant) and each.dtype != "bool" for each in arrays)
    if not fixed or None in shape or 0 in shape or op.idx_list != tuple(range(len(arrays))):
        return None
    leading, rest = shape[: len(arrays)], shape[len(arrays) :]
    rows = np.arange(math.prod(leading)).reshape(leading)[tuple(each.data for each in arrays)]
    width = math.prod(rest)
    if isinstance(op, AdvancedSubtensor):
        return lambda table, *_: table.reshape(-1, *rest).take(rows, axis=0, mode="clip")
    if op.ignore_duplicates:
        return None

    def scattered(table: np.ndarray, values: np.ndarray, *_: Any) -> np.ndarray:
        table = np.array(table, order="C")
        values = np.require(np.broadcast_to(values, rows.shape + rest), table.dtype, ["C", "W"])
        _scatter(
            table.reshape(-1, width), rows.ravel(), values.reshape(-1, width), op.set_instead_of_inc
        )
        return table

    return scattered


@kernel
def _scatter(table: np.ndarray, rows: np.ndarray, values: np.ndarray, replace: bool) -> None:
    if table.shape[1] == 1:
        for at in range(len(rows)):
            row = np.uint64(rows[at])
            table[row, 0] = values[at, 0] if replace else table[row, 0] + values[at, 0]
        return
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        for column in range(table.shape[1]):
            value = values[at, column]
            table[row, column] = value if replace else table[row, column] + value
