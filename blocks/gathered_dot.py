"""The gathered dot: f[n] = left[left_index[n]] · right[right_index[n]].

It touches observed cells only, and never builds the two gathered matrices.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from bayes_transfer.blocks.kernels import fingerprint, inlined, kernel


def gathered_dot(left: Any, right: Any, left_index: Any, right_index: Any) -> Any:
    """`(left[left_index] * right[right_index]).sum(axis=1)`, as one differentiable operation."""
    return GatheredDot()(left, right, left_index, right_index)


@kernel
def dots(
    left: np.ndarray, right: np.ndarray, left_index: np.ndarray, right_index: np.ndarray
) -> np.ndarray:
    """The gathered dot of two NumPy matrices; NaN where an index is out of range."""
    products = np.full(len(left_index), np.nan)
    if not _agree(left, right, left_index, right_index):
        return products
    for n in range(len(products)):
        i, j = left_index[n], right_index[n]
        if 0 <= i < len(left) and 0 <= j < len(right):
            product = 0.0
            for k in range(left.shape[1]):
                product += left[i, k] * right[j, k]
            products[n] = product
    return products


@kernel
def _gradients(
    left: np.ndarray,
    right: np.ndarray,
    left_index: np.ndarray,
    right_index: np.ndarray,
    slopes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    to_left, to_right = np.zeros(left.shape), np.zeros(right.shape)
    if not _agree(left, right, left_index, right_index):
        return to_left, to_right
    for n in range(len(left_index)):
        i, j = left_index[n], right_index[n]
        if 0 <= i < len(left) and 0 <= j < len(right):
            for k in range(left.shape[1]):
                to_left[i, k] += slopes[n] * right[j, k]
                to_right[j, k] += slopes[n] * left[i, k]
    return to_left, to_right


@inlined
def _agree(
    left: np.ndarray, right: np.ndarray, left_index: np.ndarray, right_index: np.ndarray
) -> bool:
    return left.shape[1] == right.shape[1] and len(left_index) == len(right_index)


class GatheredDot(Op):
    __props__ = ()

    def make_node(self, left: Any, right: Any, left_index: Any, right_index: Any) -> Apply:
        inputs = [pt.as_tensor(each) for each in (left, right, left_index, right_index)]
        return Apply(self, inputs, [pt.dvector()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = dots(*inputs)

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [shapes[2]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        to_left, to_right = GatheredDotGradients()(*inputs, cotangents[0])
        return [to_left, to_right, disconnected_type(), disconnected_type()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [False], [False]]


class GatheredDotGradients(Op):
    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dmatrix(), pt.dmatrix()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = _gradients(*inputs)

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return shapes[:2]


@register_funcify_default_op_cache_key(GatheredDot)
def _dots_in_numba(op: Op, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    return dots, fingerprint(dots)


@register_funcify_default_op_cache_key(GatheredDotGradients)
def _gradients_in_numba(op: Op, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    return _gradients, fingerprint(_gradients)
