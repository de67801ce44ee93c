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
from bayes_transfer.blocks.lanes import (
    add_scaled,
    load,
    multiply,
    prefetch,
    store,
    total,
    zeros_like,
)

# Each chunk of rows adds into a copy of phi's gradient of its own. Their number depends on the
# data alone, so that sums run in the same order on any number of cores.
_CELLS_PER_CHUNK_AND_COLUMN = 20
_MAX_CHUNKS = 16
# A word's rows of the tables are asked for this many cells before they are needed.
_AHEAD = np.uint64(8)

type Mapper = Callable[..., Iterable[Any]]


class Passes:
    """Passes over one count matrix. Each overwrites `for_theta` and `for_phi`.

    A token's probability has `n_terms` terms. `width` is theta's, if that is not `n_topics`.
    """

    def __init__(
        self, counts: sparse.csr_matrix, n_topics: int, with_phi: bool = True, width: int = 0
    ) -> None:
        self.counts, self.n_terms = counts, n_topics
        self._theta_shape = (counts.shape[0], width or n_topics)
        self._phi_shape = (counts.shape[1] * with_phi, n_topics)
        affordable = counts.nnz // (_CELLS_PER_CHUNK_AND_COLUMN * counts.shape[1])
        least = 2 if counts.nnz else 1
        self._n_chunks = min(1 << max(affordable, least).bit_length() - 1, _MAX_CHUNKS)

    @functools.cached_property
    def for_theta(self) -> np.ndarray:
        return np.zeros(self._theta_shape, np.float32)

    @functools.cached_property
    def for_phi(self) -> np.ndarray:
        return np.zeros(self._phi_shape, np.float32)

    @functools.cached_property
    def _spares(self) -> np.ndarray:
        """A copy of `for_phi` for each further chunk that is worked on at the same time."""
        n_copies = min(self._n_chunks - 1, numba.config.NUMBA_NUM_THREADS)
        return np.zeros((n_copies, *self._phi_shape), np.float32)

    def __getstate__(self) -> dict[str, Any]:
        """A copy shares the counts, and makes arrays of its own to work in when it needs them."""
        working = ("for_theta", "for_phi", "_spares")
        return {name: value for name, value in vars(self).items() if name not in working}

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
        theta, phi = (np.require(each, np.float32, ["C", "A"]) for each in (theta, phi))
        one_pass, starts = self._kernel_for(phi, squared), self.counts.indptr
        matrix = (starts, self.counts.indices, self.counts.data.astype(np.float32, copy=False))
        work = np.cumsum(starts[rows + 1] - starts[rows])
        shares = np.arange(1, self._n_chunks) / self._n_chunks
        chunks = np.split(rows, np.searchsorted(work, shares * work.max(initial=0)))
        for_theta, copies = self.for_theta, [self.for_phi, *self._spares]

        def one_chunk(chunk: np.ndarray, for_phi: np.ndarray) -> None:
            for_phi.fill(0)
            one_pass(theta, phi, chunk, *matrix, for_theta, for_phi)

        # The first copy holds the sum, and the others are used again by each wave of threads.
        at_once = min(self._n_chunks, numba.config.NUMBA_NUM_THREADS)
        for first in range(0, self._n_chunks, at_once):
            done = list(mapper(one_chunk, chunks[first:][:at_once], copies[first > 0 :]))
            for part in copies[1 : len(done) + (first > 0)]:
                copies[0] += part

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
        last = np.uint64(len(columns) - 1)
        for row in rows:
            weights = load(theta, row, n_topics)
            factor = multiply(weights, weights) if squared else weights
            gradient = zeros_like(weights)
            # Unsigned indices spare the check for negative ones.
            for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                word, coming = columns[cell], columns[min(cell + _AHEAD, last)]
                prefetch(phi, coming, n_topics)
                topics = load(phi, word, n_topics)
                probability = total(multiply(weights, topics))
                if squared:
                    probability, topics = probability * probability, multiply(topics, topics)
                ratio = counts[cell] / probability
                gradient = add_scaled(gradient, topics, ratio)
                if len(for_phi):
                    prefetch(for_phi, coming, n_topics)
                    store(for_phi, word, add_scaled(load(for_phi, word, n_topics), factor, ratio))
            store(for_theta, row, gradient)

    # Cached kernels that share a name can also share a symbol, and one would replace the other.
    one_pass.__qualname__ = f"admixture_{n_topics}_{squared}"
    return kernel(one_pass)
