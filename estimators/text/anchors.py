"""Start a large corpus's topics from its words' co-occurrence. A random start misses some.

Under a topic model, the matrix of how often two words share a document has the rank of the topics.
In its leading eigenvectors each topic is a direction, and each word a mix of those. Pivoted QR
picks the word that lies furthest along each, and the other words are written in terms of these.

Arora, Ge, Halpern, Mimno, Moitra, Sontag, Wu & Zhu (2013). A practical algorithm for topic
modeling with provable guarantees. ICML.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches

from bayes_transfer.estimators.text.sharded import ShardedCounts

# The co-occurrences of fewer nonzero counts are noisy, and their fits are cheap to repeat.
LARGE = 1_500_000
_POWER_STEPS, _SPARE_DIRECTIONS = 4, 30
# No document weighs more than one of this many tokens, nor a word more than one of this share of
# the mean frequency.
_SHORT, _RARE = 10, 0.1
# So that a topic can still take any word.
_BACKGROUND = 0.05
_ROWS_AT_ONCE = 20_000


def anchored_start(counts: Any, n_topics: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Start values of `phi` and `theta`; none unless the corpus is large, and wide enough."""
    if counts.nnz < LARGE:
        return {}
    totals = counts.sum(axis=0).A1
    if min(np.count_nonzero(totals), counts.shape[0]) < 2 * (n_topics + _SPARE_DIRECTIONS):
        return {}
    frequencies = totals + _RARE * totals.mean()
    scale = frequencies[:, None].astype(np.float32) ** -0.5
    vectors = _leading(lambda x: scale * _together(counts, scale * x), len(totals), n_topics, rng)
    anchors = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:n_topics]
    phi = linalg.solve(vectors[anchors].T, vectors.T).clip(min=0) / scale.T
    phi = phi / phi.sum(axis=1, keepdims=True) + _BACKGROUND * frequencies / frequencies.sum()
    phi /= 1 + _BACKGROUND
    return {"phi": phi.astype(np.float32), "theta": np.full(n_topics, 1 / n_topics)}


def _leading(
    times: Callable[[np.ndarray], np.ndarray], size: int, n: int, rng: np.random.Generator
) -> np.ndarray:
    """The `n` leading eigenvectors of a symmetric matrix, from a few products with it."""
    product = rng.standard_normal((size, n + _SPARE_DIRECTIONS), np.float32)
    for _ in range(1 + _POWER_STEPS):
        basis = linalg.qr(product, mode="economic")[0]
        product = times(basis)
    return linalg.qr(product @ linalg.eigh(basis.T @ product)[1][:, -n:], mode="economic")[0]


def _together(counts: Any, vectors: np.ndarray) -> np.ndarray:
    """Words × words co-occurrences times `vectors`. A document's are divided by its length."""
    if isinstance(counts, ShardedCounts):
        return counts.shards.sum(lambda shard, given: _together(shard.counts, given), vectors)
    product = np.zeros_like(vectors)
    for rows in gen_batches(counts.shape[0], _ROWS_AT_ONCE):
        block = sparse.csr_matrix(counts[rows], dtype=np.float32)
        weights = 1 / block.sum(axis=1).A.clip(min=_SHORT)
        product += block.T @ (weights * (block @ vectors))
        # A token is no pair with itself.
        block.data *= block.data.clip(max=1)
        product -= (block.T @ weights) * vectors
    return product
