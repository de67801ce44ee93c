"""A likelihood whose value and gradients come from one numba kernel, as a PyTensor Op."""

import importlib
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayes_transfer.blocks.kernels import fingerprint


class FusedOp(Op):
    """Subclasses name a `kernel` from the inputs to `(value, *gradients)`, all float64 arrays.

    The first `n_varying` inputs are cast to float64 and have gradients; the rest are data. The
    value has the first `batch_ndim` axes of the first input, as has every varying input. The kernel
    runs in several threads at once, and must return NaN rather than raise. Write the value again,
    without gradients, in `jax_forms`.
    """

    __props__ = ()
    kernel: ClassVar[Any]
    n_varying: ClassVar[int]
    batch_ndim: ClassVar[int] = 0

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(each) for each in inputs]
        varying = [each.astype("float64") for each in tensors[: self.n_varying]]
        value = pt.tensor(dtype="float64", shape=varying[0].type.shape[: self.batch_ndim])
        outputs = [value, *(each.type() for each in varying)]
        return Apply(self, [*varying, *tensors[self.n_varying :]], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: list[list[Any]]) -> None:
        results = type(self).kernel(
            *(np.require(each, requirements=["C", "A", "W"]) for each in inputs)
        )
        for cell, result in zip(storage, results, strict=True):
            cell[0] = result

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0][: self.batch_ndim], *shapes[: self.n_varying]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        gradients = [grad_not_implemented(self, i, each) for i, each in enumerate(inputs)]
        # Second derivatives would come through the gradient outputs, and the kernel has none.
        if all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            gradients[: self.n_varying] = [
                pt.shape_padright(cotangents[0], each.ndim - self.batch_ndim) * each
                for each in outputs[1:]
            ]
        return gradients


@register_funcify_default_op_cache_key(FusedOp)
def _as_numba(op: FusedOp, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    kernel = type(op).kernel

    @numba_njit
    def fused(*inputs: Any) -> Any:
        return kernel(*inputs)

    # PyTensor's disk cache does not look at source, so an edited kernel needs another version.
    return fused, fingerprint(kernel)


@graph_rewriter
def _load_jax_forms(graph: Any) -> None:
    """A rewrite that changes nothing. It puts off importing JAX until PyTensor compiles for it."""
    importlib.import_module("bayes_transfer.blocks.jax_forms.ops")


optdb.register("bayes_transfer_jax_forms", _load_jax_forms, "jax", position=100)
