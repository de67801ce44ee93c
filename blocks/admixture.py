"""The admixture likelihood, in which every token's choice of topic is summed out."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel


def admixture(theta: Any, phi: Any, counts: Any, group: Any = None) -> Any:
    """Σ counts[i, w] · log Σ_k theta[i, k] phi[k, w], over the nonzero counts only.

    Parameters
    ----------
    theta
        Rows × topics.
    phi
        Topics × columns; with `group`, groups × topics × columns.
    counts
        A sparse or dense matrix of non-negative numbers, rows × columns. New counts do not
        change the graph, so they need no compiling.
    group
        An array that says which of phi's tables each row uses.
    """
    theta, phi = pt.as_tensor(theta), pt.as_tensor(phi)
    if (theta.ndim, phi.ndim) != (2, 2 if group is None else 3):
        raise ValueError(
            "admixture needs theta as rows × topics, and phi as topics × columns or, with `group`, "
            "as groups × topics × columns."
        )
    *matrix, n_columns = csr_inputs(counts, group)
    if group is not None:
        n_columns = n_columns * phi.shape[0]
        phi = phi.swapaxes(1, 2).reshape((-1, phi.shape[1])).T
    return Admixture()(theta, phi, *matrix, n_columns)[0]


def csr_inputs(counts: Any, group: Any = None) -> list[Any]:
    """Row starts, columns, counts and width, as data. Each `group` gets columns of its own."""
    counts = sparse.csr_matrix(counts)
    if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
        raise ValueError("admixture needs counts that are finite and not negative.")
    if not counts.has_canonical_format:
        # SciPy may later sort the caller's arrays in place, and some of them are borrowed.
        counts = counts.copy()
        counts.sum_duplicates()
    columns = counts.indices
    if group is not None:
        if np.shape(group) != counts.shape[:1] or np.min(group, initial=0) < 0:
            raise ValueError("admixture needs a group for each row, as a position from 0.")
        columns = columns + counts.shape[1] * np.repeat(group, np.diff(counts.indptr)).astype(int)
    arrays = (
        counts.indptr.astype(np.int64, copy=False),
        columns.astype(np.int32, copy=False),
        counts.data.astype(np.float64, copy=False),
        np.array(counts.shape[1], dtype=np.int64),
    )
    # PyTensor refuses unaligned arrays, such as those that came from another process.
    return [pytensor.shared(np.require(each, requirements="A"), borrow=True) for each in arrays]


@kernel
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
            if word >= len(by_word):
                return np.array(np.nan), for_theta, for_phi.T
            for topic in range(n_topics):
                probability += theta[row, topic] * by_word[word, topic]
            value += counts[cell] * np.log(probability)
            ratio = counts[cell] / probability
            for topic in range(n_topics):
                for_theta[row, topic] += ratio * by_word[word, topic]
                for_phi[word, topic] += ratio * theta[row, topic]
    return np.array(value), for_theta, for_phi.T


class Admixture(FusedOp):
    """The log likelihood and both of its gradients, from one pass over a CSR matrix."""

    kernel, n_varying = _value_and_gradients, 2
