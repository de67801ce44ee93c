"""The admixture likelihood, in which every token's choice of topic is summed out."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from scipy import sparse

# PyTensor's disk cache knows the kernel by this number alone: raise it with every edit.
_KERNEL_VERSION = 1


def admixture(theta: Any, phi: Any, counts: Any) -> Any:
    """Σ counts[i, w] · log Σ_k theta[i, k] phi[k, w], over the nonzero counts only.

    Parameters
    ----------
    theta
        Rows × topics.
    phi
        Topics × columns.
    counts
        A sparse or dense matrix of non-negative numbers, rows × columns. New counts do not
        change the graph, so they need no compiling.
    """
    counts = sparse.csr_matrix(counts)
    arrays = (
        counts.indptr.astype(np.int64, copy=False),
        counts.indices.astype(np.int32, copy=False),
        counts.data.astype(np.float64, copy=False),
        np.array(counts.shape[1], dtype=np.int64),
    )
    return Admixture()(theta, phi, *(pytensor.shared(each, borrow=True) for each in arrays))[0]


class Admixture(Op):
    """The log likelihood and both of its gradients, from one pass over a CSR matrix."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        theta, phi, *matrix = map(pt.as_tensor, inputs)
        if theta.ndim != 2 or phi.ndim != 2:
            raise ValueError("admixture needs theta as rows × topics and phi as topics × columns.")
        gradients = [pt.tensor(dtype="float64", shape=each.type.shape) for each in (theta, phi)]
        return Apply(self, [theta, phi, *matrix], [pt.dscalar(), *gradients])

    def perform(self, node: Apply, inputs: Sequence[Any], storage: list[list[Any]]) -> None:
        for cell, value in zip(storage, _value_and_gradients(*inputs), strict=True):
            cell[0] = value

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(), shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 2, False, False] for position in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        return [*gradients, *(disconnected_type() for _ in inputs[2:])]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _value_and_gradients(
    theta: np.ndarray,
    phi: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    n_columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows, n_topics = theta.shape
    by_word = np.ascontiguousarray(phi.T)
    for_theta, for_phi = np.zeros(theta.shape), np.zeros(by_word.shape)
    if n_rows != len(starts) - 1 or phi.shape != (n_topics, n_columns.item()):
        return np.array(np.nan), for_theta, for_phi.T
    value = 0.0
    for row in range(n_rows):
        for cell in range(starts[row], starts[row + 1]):
            word, probability = columns[cell], 0.0
            for topic in range(n_topics):
                probability += theta[row, topic] * by_word[word, topic]
            value += counts[cell] * np.log(probability)
            ratio = counts[cell] / probability
            for topic in range(n_topics):
                for_theta[row, topic] += ratio * by_word[word, topic]
                for_phi[word, topic] += ratio * theta[row, topic]
    return np.array(value), for_theta, for_phi.T


@register_funcify_default_op_cache_key(Admixture)
def _as_numba(op: Admixture, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    @numba_njit
    def fused(theta: Any, phi: Any, starts: Any, columns: Any, counts: Any, n_columns: Any) -> Any:
        return _value_and_gradients(theta, phi, starts, columns, counts, n_columns)

    return fused, _KERNEL_VERSION
