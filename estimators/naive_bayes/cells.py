"""A table of features, or a text, as counts of levels: what naive Bayes works on."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.frames import Table
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.vocabulary import Vocabulary
from bayes_transfer.inference.checks import require_count

# A numeric column with no more distinct values than this keeps each as a level.
FEW_VALUES = 12
# Cuts avoid the midpoint, where a round number first met at prediction would often fall.
_OFF_CENTRE = 0.49731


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
    def learn(cls, X: Table, n_bins: int, text: Hashable) -> Self:
        require_count(n_bins, "n_bins", 2)
        if sparse.issparse(X):
            return cls(Schema(()), (), Vocabulary.learn(X, text)[0])
        words = None if text is None else Vocabulary.learn(X, text, stop_words=None)[0]
        schema = Schema.learn(X if text is None else X.drop(columns=[text]))
        edges = [
            np.empty(0) if each.kind == "category" else _edges(each.numbers(X), n_bins)
            for each in schema.columns
        ]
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


def _edges(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Cuts between distinct values, so that a change of units cannot move a value across one."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    between = distinct[:-1] + np.diff(distinct) * _OFF_CENTRE
    if len(distinct) <= max(FEW_VALUES, n_bins):
        return between
    below = np.cumsum(counts)[:-1] / counts.sum()
    nearest = [np.abs(below - share).argmin() for share in np.arange(1, n_bins) / n_bins]
    return between[np.unique(nearest)]
