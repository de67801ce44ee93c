"""Rebuild a graph on float32 stand-ins, with whatever does not depend on them evaluated."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import explicit_graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.shape import Shape

from bayes_transfer.inference.cvb.evaluation import as_function
from bayes_transfer.inference.cvb.form import VIEWS
from bayes_transfer.inference.cvb.shortcuts import operation


def rebuilt_on(
    stand_ins: Mapping[Any, Any], outputs: Sequence[Any], known: Mapping[Any, Any]
) -> list[Any]:
    """The outputs with these variables replaced, and the `known` ones at their values.

    A stand-in with one more axis is a Beta variable's, and holds x and 1 - x.
    """
    betas = {rv: pair for rv, pair in stand_ins.items() if pair.ndim > rv.ndim}
    rebuilt = {**stand_ins, **{rv: pair[..., 0] for rv, pair in betas.items()}}
    complements = {rv: pair[..., 1] for rv, pair in betas.items()}
    varying, nodes = set(stand_ins), []
    for node in toposort(outputs, blockers=[*stand_ins, *known]):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            nodes.append(node)
    needed = dict.fromkeys([*outputs, *(each for node in nodes for each in node.inputs)])
    rebuilt |= _constants([each for each in needed if each not in varying], known)

    for node in nodes:
        inputs = [rebuilt[each] for each in node.inputs]
        output, op = node.outputs[0], operation(node.outputs[0])
        if isinstance(op, VIEWS) and node.inputs[0] in complements:
            complements[output] = op(complements[node.inputs[0]], *inputs[1:])
        if isinstance(op, scalar.Sub) and node.inputs[1] in complements and _is_one(inputs[0]):
            rebuilt[output] = _stretched(complements[node.inputs[1]], inputs[0])
        else:
            rebuilt.update(zip(node.outputs, _applied(node, inputs), strict=True))
    return [rebuilt[each] for each in outputs]


def at_ones(expression: Any) -> np.ndarray:
    """The expression's value where every stand-in is 1."""
    inputs = list(explicit_graph_inputs([expression]))
    return as_function(inputs, [expression])(*map(ones_like, inputs))[0]


def ones_like(stand_in: Any) -> np.ndarray:
    return np.broadcast_to(np.float32(1), stand_in.type.shape)


def _applied(node: Any, inputs: list[Any]) -> list[Any]:
    """The node's outputs for new inputs. Nothing is left to be computed for its shape alone."""
    op = operation(node.outputs[0])
    if isinstance(op, CheckAndRaise):
        return inputs[:1]
    if isinstance(op, Shape):
        return [pt.constant(np.array(shape_of(inputs[0]), dtype="int64"))]
    if isinstance(op, scalar.Second):
        return [_stretched(inputs[1], inputs[0])]
    if isinstance(node.op, Einsum):
        return rebuilt_on(dict(zip(op.inner_inputs, inputs, strict=True)), op.inner_outputs, {})
    if isinstance(op, OpFromGraph):
        # An inner graph is fixed to the types that it was built on.
        inputs = [
            old.type.filter_variable(new.astype(old.dtype))
            for new, old in zip(inputs, node.inputs, strict=True)
        ]
    outputs = node.op.make_node(*inputs).outputs
    if all(isinstance(each, Constant) for each in inputs):
        return list(_constants(outputs, {}).values())
    return outputs


def shape_of(expression: Any) -> tuple[int, ...]:
    static = expression.type.shape
    return at_ones(expression).shape if None in static else static


def _stretched(value: Any, like: Any) -> Any:
    shape = np.broadcast_shapes(shape_of(value), shape_of(like))
    if isinstance(value, Constant):
        return pt.constant(np.broadcast_to(value.data, shape))
    return value if shape == value.type.shape else pt.broadcast_to(value, shape)


def _constants(fixed: list[Any], known: Mapping[Any, Any]) -> dict[Any, Any]:
    tensors = [each for each in fixed if isinstance(each, pt.TensorVariable)]
    values = as_function([*known], tensors)(*known.values())
    return dict(zip(fixed, fixed, strict=True)) | {
        each: pt.constant(
            np.asarray(value, dtype="float32" if each.dtype == "float64" else each.dtype)
        )
        for each, value in zip(tensors, values, strict=True)
    }


def _is_one(variable: Any) -> bool:
    return isinstance(variable, pt.TensorConstant) and bool(np.all(variable.data == 1))
