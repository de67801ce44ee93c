"""Encoded tagged sentences, and which weights they call for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.forward import Chains, marginals
from bayes_transfer.estimators.sequences.sentences import Ragged

# A minibatch has at least this many tokens from each part of the data, and this share of it.
_BATCH_TOKENS, _BATCH_SHARE = 400, 0.005


@dataclass(frozen=True)
class Tagged:
    """Tokens × features, with each token's tag and each sentence's domain as positions."""

    features: sparse.csr_matrix
    tags: Ragged
    domain: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[self.tags.places(rows)], self.tags[rows], self.domain[rows])

    def pairs(self, n_tags: int, complete: np.ndarray) -> sparse.csr_matrix:
        """Features × tags: those that occur together, and every tag for a `complete` feature."""
        n_tokens = len(self.tags.values)
        cells = (np.ones(n_tokens), (np.arange(n_tokens), self.tags.values))
        counts = (self.features != 0).T @ sparse.csr_matrix(cells, (n_tokens, n_tags))
        return sparse.csr_matrix((counts.toarray() > 0) | complete[:, None])

    def scores(
        self, pairs: sparse.csr_matrix, weights: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """Tokens × tags, given a weight for each of the `pairs`."""
        return self.features @ weight_table(pairs, weights) + np.where(allowed, 0, -np.inf)

    def chains(
        self, pairs: sparse.csr_matrix, allowed: np.ndarray
    ) -> tuple[Chains, np.ndarray, np.ndarray]:
        """The likelihood's data, and the pair and the domain of each weight that it reads.

        A domain has a weight for each of the `pairs` whose feature it has and whose tag it allows.
        """
        features, n_features = self.features, self.features.shape[1]
        entry_domain = np.repeat(self.domain[self.tags.row], np.diff(features.indptr))
        rows, keys = pd.factorize(entry_domain * n_features + features.indices, sort=True)
        row_domain, row_feature = np.divmod(keys, n_features)
        cells = Ragged(np.arange(pairs.nnz), pairs.indptr)[row_feature]
        kept = allowed[row_domain[cells.row], pairs.indices[cells.values]]
        pair, row = cells.values[kept], cells.row[kept]
        chains = Chains(
            starts=self.tags.starts,
            domain_index=self.domain,
            importance=np.ones(len(self.domain)),
            tags=self.tags.values,
            feature_starts=features.indptr,
            feature_rows=rows,
            feature_values=features.data,
            weight_starts=np.searchsorted(row, np.arange(len(keys) + 1)),
            weight_tags=pairs.indices[pair],
            barred=np.where(allowed, 0.0, -np.inf),
        )
        # The types that pm.Data gives them, so that one compiled kernel serves both routes.
        typed = (each.astype(np.int32 if each.dtype.kind == "i" else float) for each in chains)
        return Chains(*typed), pair, row_domain[row]

    def minibatches(
        self, target: int | None, rng: np.random.Generator
    ) -> Iterator[dict[str, np.ndarray]]:
        """Importances that pass over the target and, separately, over the other sentences."""
        parts = [np.flatnonzero(each) for each in (self.domain == target, self.domain != target)]
        passes = [self._passes(rows, rng) for rows in parts if len(rows)]
        for batches in zip(*passes, strict=True):
            importance = np.zeros(len(self.domain))
            for rows, n_batches in batches:
                importance[rows] = n_batches
            yield {"importance": importance}

    def _passes(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, int]]:
        most = min(len(rows), 1 / _BATCH_SHARE)
        n_batches = int(np.clip(self.tags.lengths[rows].sum() / _BATCH_TOKENS, 1, most))
        while True:
            for batch in np.array_split(rng.permutation(rows), n_batches):
                yield batch, n_batches


def weight_table(pairs: sparse.csr_matrix, weights: np.ndarray) -> np.ndarray:
    """Features × tags, from a weight for each of the `pairs`."""
    return sparse.csr_matrix((weights, pairs.indices, pairs.indptr), pairs.shape).toarray()


def log_probabilities(scores: np.ndarray, transitions: np.ndarray, tags: Ragged) -> np.ndarray:
    """The log probability of each sentence's tags; -inf if one of them is unknown."""
    steps = transitions[tags.shifted(-1, beyond=-1), tags.values]
    along = np.where(tags.values < 0, -np.inf, scores[np.arange(len(scores)), tags.values] + steps)
    return np.bincount(tags.row, along, len(tags)) - marginals(scores, transitions, tags.starts)[1]
