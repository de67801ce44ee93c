"""A table of features, or a text, as counts of levels: what naive Bayes works on."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.columns import Column, Schema
from bayes_transfer.estimators.frames import Rows, Table
from bayes_transfer.estimators.naive_bayes.bins import learn_edges
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.vocabulary import Vocabulary


@storable
@dataclass(frozen=True)
class Cells:
    """How columns become levels.

    Attributes
    ----------
    schema
        The categorical and numeric columns.
    edges
        For each of those, the cuts between its bins; none for a category.
    words
        The vocabulary of the text column or count matrix, which is one more feature.
    """

    schema: Schema
    edges: tuple[np.ndarray, ...]
    words: Vocabulary | None = None

    @classmethod
    def learn(cls, shards: Shards, n_bins: int, text: Hashable) -> Self:
        first = replace(shards, parts=shards.parts[:1], numbers=shards.numbers[:1])
        if first.sum(_is_sparse):
            return cls(Schema(()), (), Vocabulary.learn_in_shards(shards, text)[0])
        words = None
        if text is not None:
            words = Vocabulary.learn_in_shards(shards, text, stop_words=None)[0]
        tables = shards.map(_without_text, text)
        schema = Schema.learn_in_parts(tables)
        numeric = [each for each in schema.columns if each.kind != "category"]
        cuts = iter(learn_edges(tables.map(_sorted_numbers, numeric), len(numeric), n_bins))
        edges = (np.empty(0) if each.kind == "category" else next(cuts) for each in schema.columns)
        return cls(schema, tuple(edges), words)

    @property
    def features(self) -> list[Hashable]:
        names = [each.name for each in self.schema.columns]
        return [*names, self.words.text or "words"] if self.words else names

    @property
    def levels(self) -> list[int]:
        return [*self._column_levels, len(self.words.words)] if self.words else self._column_levels

    @property
    def _column_levels(self) -> list[int]:
        return [
            len(edges) + 1 if each.levels is None else max(1, len(each.levels))
            for each, edges in zip(self.schema.columns, self.edges, strict=True)
        ]

    def read(self, X: Table) -> sparse.csr_matrix:
        """Rows × all features' levels. A missing cell counts nowhere, which sums it out."""
        if self.words is None:
            return self._read_columns(X)
        return sparse.hstack([self._read_columns(X), self.words.read(X)[0]], format="csr")

    def _read_columns(self, X: Table) -> sparse.csr_matrix:
        firsts = np.cumsum([0, *self._column_levels])
        columns = np.empty((X.shape[0], len(self.edges)), dtype=np.int32)
        for j, values in enumerate(self.schema.read(X)):
            codes = values
            if self.schema.columns[j].kind != "category":
                codes = np.where(np.isnan(values), -1, np.searchsorted(self.edges[j], values))
            columns[:, j] = np.where(codes < 0, -1, firsts[j] + codes)
        seen = columns >= 0
        row_starts = np.append(0, np.cumsum(seen.sum(axis=1)))
        parts = (np.ones(row_starts[-1], dtype=np.float32), columns[seen], row_starts)
        return sparse.csr_matrix(parts, shape=(X.shape[0], firsts[-1]))


def _is_sparse(rows: Rows) -> bool:
    return sparse.issparse(rows.X)


def _without_text(rows: Rows, text: Hashable) -> Table:
    return rows.X if text is None else rows.X.drop(columns=[text])


def _sorted_numbers(X: Table, columns: list[Column]) -> list[np.ndarray]:
    return [np.sort(each[~np.isnan(each)]) for each in (column.numbers(X) for column in columns)]
