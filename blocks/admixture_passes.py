"""The admixture's gradients in float32, vectorised and threaded, for the collapsed engine.

Both operands have topics along their last axis: `theta` is rows × topics, `phi` columns × topics.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from scipy import sparse

from bayes_transfer.blocks.kernels import kernel
from bayes_transfer.blocks.lanes import add_scaled, load, multiply, store, total, zeros_like

# Each chunk of rows adds into a copy of phi's gradient of its own. Their number depends on the
# data alone, so that sums run in the same order on any number of cores.
_CELLS_PER_CHUNK_AND_COLUMN = 20
_MAX_CHUNKS = 16

type Mapper = Callable[..., Iterable[Any]]


class Passes:
    """Passes over one count matrix. Each overwrites `for_theta` and `for_phi`.

    A token's probability has `n_terms` terms. `width` is theta's, if that is not `n_topics`.
    """

    def __init__(
        self, counts: sparse.csr_matrix, n_topics: int, with_phi: bool = True, width: int = 0
    ) -> None:
        self.counts, self.n_terms = counts, n_topics
        affordable = counts.nnz // (_CELLS_PER_CHUNK_AND_COLUMN * counts.shape[1])
        self._n_chunks = min(1 << max(affordable, 2).bit_length() - 1, _MAX_CHUNKS)
        self.for_theta = np.zeros((counts.shape[0], width or n_topics), np.float32)
        n_copies = min(self._n_chunks, numba.config.NUMBA_NUM_THREADS + 1)
        self._copies = np.zeros((n_copies, counts.shape[1] * with_phi, n_topics), np.float32)
        self.for_phi = self._copies[0]

    def run(
        self,
        theta: np.ndarray,
        phi: np.ndarray,
        rows: np.ndarray,
        squared: bool = False,
        mapper: Mapper = map,
    ) -> None:
        """The gradient of these rows' log likelihood.

        With `squared`, each token adds the square of its gradient instead.
        """
        theta, phi = (np.ascontiguousarray(each, dtype=np.float32) for each in (theta, phi))
        one_pass, starts = self._kernel_for(phi, squared), self.counts.indptr
        matrix = (starts, self.counts.indices, self.counts.data.astype(np.float32, copy=False))
        work = np.cumsum(starts[rows + 1] - starts[rows])
        shares = np.arange(1, self._n_chunks) / self._n_chunks
        chunks = np.split(rows, np.searchsorted(work, shares * work.max(initial=0)))

        def one_chunk(chunk: np.ndarray, for_phi: np.ndarray) -> None:
            for_phi.fill(0)
            one_pass(theta, phi, chunk, *matrix, self.for_theta, for_phi)

        # The first copy holds the sum, and the others are used again by each wave of threads.
        at_once = min(self._n_chunks, numba.config.NUMBA_NUM_THREADS)
        for first in range(0, self._n_chunks, at_once):
            done = list(mapper(one_chunk, chunks[first:][:at_once], self._copies[first > 0 :]))
            for part in self._copies[1 : len(done) + (first > 0)]:
                self.for_phi += part

    def _kernel_for(self, phi: np.ndarray, squared: bool) -> Callable[..., None]:
        return _kernel(phi.shape[1], squared)


def expected_counts(theta: np.ndarray, topics: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """Columns × topics: the tokens that each row of `topics` explains."""
    passes = Passes(counts, len(topics))
    passes.run(theta, topics.T, np.arange(len(theta)))
    return passes.for_phi * topics.T


@kernel(fastmath=True)
def cell_probabilities(
    theta: np.ndarray, phi: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Σ_k theta[row, k] phi[column, k] for each pair of `rows` and `columns`."""
    probabilities = np.zeros(len(rows), theta.dtype)
    for cell in range(len(rows)):
        for topic in range(theta.shape[1]):
            probabilities[cell] += theta[rows[cell], topic] * phi[columns[cell], topic]
    return probabilities


@functools.cache
def _kernel(n_topics: int, squared: bool) -> Callable[..., None]:
    # Numba takes `n_topics` and `squared` as constants, and caches each combination on disk.
    def one_pass(
        theta: Any,
        phi: Any,
        rows: Any,
        starts: Any,
        columns: Any,
        counts: Any,
        for_theta: Any,
        for_phi: Any,
    ) -> None:
        for row in rows:
            weights = load(theta, row, n_topics)
            factor = multiply(weights, weights) if squared else weights
            gradient = zeros_like(weights)
            # Unsigned indices spare the check for negative ones.
            for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                word = columns[cell]
                topics = load(phi, word, n_topics)
                probability = total(multiply(weights, topics))
                if squared:
                    probability, topics = probability * probability, multiply(topics, topics)
                ratio = counts[cell] / probability
                gradient = add_scaled(gradient, topics, ratio)
                if len(for_phi):
                    store(for_phi, word, add_scaled(load(for_phi, word, n_topics), factor, ratio))
            store(for_theta, row, gradient)

    # Cached kernels that share a name can also share a symbol, and one would replace the other.
    one_pass.__qualname__ = f"admixture_{n_topics}_{squared}"
    return kernel(one_pass)
