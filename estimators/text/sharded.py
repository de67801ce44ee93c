"""A corpus whose counts stay on Dask's workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any, Self

import numpy as np
import pymc as pm
from scipy import sparse

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.vocabulary import Vocabulary
from bayes_transfer.inference.structure import Partition


@dataclass(frozen=True)
class ShardedCounts:
    """Stands for the counts in a `Corpus`, and answers those of their calls that need only sums.

    Attributes
    ----------
    shards, sizes
        A `Corpus` for each shard, and its number of documents.
    lengths, cells, domain
        Each document's tokens, distinct words and domain.
    """

    shards: Shards
    sizes: np.ndarray
    lengths: np.ndarray
    cells: np.ndarray
    domain: np.ndarray
    n_words: int

    @classmethod
    def of(cls, shards: Shards, n_words: int) -> Self:
        """Work out each shard's corpus, and keep it on the workers."""
        shards = shards.persisted()
        by_shard = shards.collect(_by_document)
        lengths, cells, domain = map(np.concatenate, zip(*by_shard, strict=True))
        sizes = np.array([len(each[0]) for each in by_shard])
        return cls(shards, sizes, lengths, cells, domain, n_words)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lengths), self.n_words

    @property
    def nnz(self) -> int:
        return int(self.cells.sum())

    def sum(self, axis: int) -> np.matrix:
        if axis == 1:
            return self.lengths[:, None].view(np.matrix)
        totals = self.shards.sum(_word_totals) if len(self.lengths) else np.zeros(self.n_words)
        return totals[None].view(np.matrix)

    def __getitem__(self, mask: np.ndarray) -> Self:
        """The documents where a boolean mask is true."""
        sizes = np.array([each.sum() for each in self._by_shard(mask)])
        parts, kept = self.each(getitem, mask).parts, np.flatnonzero(sizes).tolist()
        shards = Shards([parts[i] for i in kept], [self.shards.numbers[i] for i in kept], lazy=True)
        rows = {name: getattr(self, name)[mask] for name in ("lengths", "cells", "domain")}
        return replace(self, shards=shards, sizes=sizes[kept], **rows)

    def each(self, function: Callable[[Corpus, np.ndarray], Any], values: np.ndarray) -> Shards:
        """For each shard, the function of its corpus and of its documents' `values`."""
        from dask import delayed

        pairs = zip(self.shards.parts, self._by_shard(values), strict=True)
        return replace(self.shards, parts=[delayed(function)(*pair) for pair in pairs])

    def partition(self, build: Callable[[Corpus], pm.Model]) -> Partition:
        """What cvb needs to fit the model that `build` makes of a shard."""
        empty = Corpus.unlabelled(sparse.csr_matrix((1, self.n_words)), self.domain[:1])
        n_cells = [int(each.sum()) for each in self._by_shard(self.cells)]
        return Partition(build, self.shards.parts, self.sizes.tolist(), n_cells, empty)

    def blank(self) -> sparse.csr_matrix:
        """As many documents with no words. Their model has the variables of the real one."""
        return sparse.csr_matrix(self.shape)

    def _by_shard(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.sizes.cumsum()[:-1])


def learn_corpus(
    rows: Rows, options: tuple[Any, Any, Any], chosen: np.ndarray | None
) -> tuple[Vocabulary, Corpus]:
    """The vocabulary of the `chosen` rows, and all the rows' corpus. `rows.X` may be shards."""
    shards = rows.X if isinstance(rows.X, Shards) else Shards([rows])
    vocabulary, parts = Vocabulary.learn_in_shards(shards, *options, chosen)
    corpora = parts.map(_as_corpus)
    if not shards.lazy:
        return vocabulary, corpora.parts[0]
    counts = ShardedCounts.of(corpora, len(vocabulary.words))
    return vocabulary, Corpus.unlabelled(counts, rows.domain)


def _as_corpus(rows: Rows) -> Corpus:
    return Corpus.unlabelled(rows.X, rows.domain)


def _by_document(corpus: Corpus) -> tuple[np.ndarray, ...]:
    return corpus.lengths, np.diff(corpus.counts.indptr), corpus.domain


def _word_totals(corpus: Corpus) -> np.ndarray:
    return corpus.counts.sum(axis=0).A1
