"""Encoded documents, and what can be done with their tokens."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.binomial import binomial_quantiles

UNLABELLED = -1


@dataclass(frozen=True)
class Corpus:
    """Documents × words counts, with each document's domain and class as positions."""

    counts: sparse.csr_matrix
    domain: np.ndarray
    labels: np.ndarray

    @classmethod
    def unlabelled(cls, counts: sparse.csr_matrix, domain: np.ndarray) -> Self:
        return cls(counts, domain, np.full(len(domain), UNLABELLED))

    def __len__(self) -> int:
        return len(self.domain)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.counts[rows], self.domain[rows], self.labels[rows])

    @property
    def labelled(self) -> np.ndarray:
        return self.labels != UNLABELLED

    @property
    def lengths(self) -> np.ndarray:
        return self.counts.sum(axis=1).A1

    def labelled_sources(self, target: int | None) -> np.ndarray:
        """Which documents are labelled and from a source. Without a target, none is."""
        return self.labelled & (self.domain != target) & (target is not None)

    def tokens(self) -> tuple[np.ndarray, np.ndarray]:
        """The document and the word of each token. Fractional counts are rounded up."""
        cells = self.counts.tocoo()
        repeats = np.ceil(cells.data).astype(int)
        return np.repeat(cells.row, repeats), np.repeat(cells.col, repeats)

    def with_words(self, words: np.ndarray) -> Self:
        """The same documents with other words for their `tokens`."""
        cells = (np.ones(len(words)), (self.tokens()[0], words))
        return replace(self, counts=sparse.csr_matrix(cells, self.counts.shape))

    def halves(self) -> tuple[Self, Self]:
        """Each document's tokens, split at random in a way that its own content decides."""
        cells = self.counts.tocoo()
        repeats = np.ceil(cells.data)
        hashes = _hash(_hash(cells.col) + repeats.astype(np.uint64))
        documents = np.zeros(len(self), np.uint64)
        np.add.at(documents, cells.row, hashes)
        uniform = ((_hash(hashes + documents[cells.row]) >> np.uint64(12)) + 0.5) / 2.0**52
        share = binomial_quantiles(uniform, repeats, 0.5)
        first = sparse.csr_matrix((cells.data * share / repeats, cells.coords), cells.shape)
        first.eliminate_zeros()
        return replace(self, counts=first), replace(self, counts=self.counts - first)


def draw_words(
    theta: np.ndarray, phi: np.ndarray, documents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A word for each entry of `documents`: a topic from its row of theta, then one from phi's."""
    return draw_columns(phi, draw_columns(theta, documents, rng), rng)


def draw_columns(table: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column for each entry of `rows`, in proportion to that row of the table."""
    cumulative = np.cumsum(table, axis=1, dtype=float)
    ladder = cumulative / cumulative[:, -1:] + np.arange(len(table))[:, None]
    return np.searchsorted(ladder.ravel(), rows + rng.random(len(rows))) % table.shape[1]


def _hash(numbers: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(numbers.astype(np.uint64) + np.uint64(1))
