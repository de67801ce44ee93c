"""From rows to each domain's counts and the temperature, by sums over parts of the rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from bayes_transfer.blocks.class_tables import ClassTables
from bayes_transfer.blocks.redundancy import Scores
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.frames import ROWS_AT_ONCE, Rows
from bayes_transfer.estimators.naive_bayes.cells import Cells
from bayes_transfer.estimators.row_samples import Encoded
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.tabular import TabularPredictor
from bayes_transfer.inference.checks import Between, require_positive
from bayes_transfer.inference.limits import require_memory

# A prediction averages over this many sets of tables.
N_COMPONENTS = 64


@dataclass(frozen=True)
class Counted:
    """The encoded rows at hand, and the counts (domains × cells) of these and all others.

    `label` is a position in `classes_`, or -1.
    """

    X: sparse.csr_matrix
    label: np.ndarray
    domain: np.ndarray
    counts: np.ndarray


def _require_temperature(value: Any, name: str) -> None:
    if value != "auto":
        require_positive(value, f"Unless it is 'auto', {name}")


class Counting(Classifier, TabularPredictor):
    """Counts the levels of each feature, by domain and class.

    Parameters
    ----------
    n_bins
        Numeric columns with many distinct values are cut into this many bins of equal size.
    text
        A column of raw strings, whose words are one more feature. A sparse `X` is word counts.
    temperature
        The weight of the features' log likelihood in a prediction. With sources, "auto" discounts
        features for how much they repeat each other; 1 is textbook naive Bayes.
    """

    n_bins: Annotated[int, Between(2)] = 5
    text: Hashable = None
    temperature: Annotated[float | str, _require_temperature] = "auto"

    @cached_property
    def _tables(self) -> ClassTables:
        return ClassTables(len(self.classes_), self._cells.levels)

    def _takes_shards(self) -> bool:
        return True

    def _encode(self, rows: Rows) -> Counted:
        return self._encode_shards(Shards([rows]))

    def _encode_shards(self, shards: Shards) -> Counted:
        self._learn_classes_in_parts(shards)
        self._cells = Cells.learn(shards, self.n_bins, self.text)
        self._counts = np.zeros((0, len(self._tables.of_cell)))
        self._score_variances = np.zeros(2)
        return self._encode_more_shards(shards)

    def _encode_more_shards(self, shards: Shards) -> Counted:
        n_domains, n_cells = len(self.domains_), self._counts.shape[1]
        require_memory(
            6 * 8 * (n_domains + N_COMPONENTS) * n_cells,
            f"Counts of {n_cells:,} class-level pairs in each of {n_domains:,} domains",
            "Use fewer levels, words or domains.",
        )
        parts = shards.map(self._reader()._encode_part)
        new = parts.sum(_count_part, self._tables, n_domains)
        self._counts = new + np.pad(self._counts, [(0, n_domains - len(self._counts)), (0, 0)])
        self._learn_temperature(parts, new)
        rows = (
            self._rows_for_report(parts, self._labelled_sizes()) if parts.lazy else parts.parts[0]
        )
        return Counted(rows.X, _labels(rows.y), rows.domain, self._counts)

    def _encode_part(self, rows: Rows) -> Encoded:
        label = self._class_positions(rows.y)
        y = np.where(label < 0, np.nan, label)
        return Encoded(self._cells.read(rows.X), y, rows.domain, rows.start)

    def _learn_temperature(self, parts: Shards, counts: np.ndarray) -> None:
        """`counts` are those of the `parts`, without any earlier rows'."""
        tables = self._tables
        class_sizes, by_class = tables.split(counts)
        pooled = tables.split(np.log(tables.normalised(1 + self._counts.sum(axis=0))))[1]
        scores = Scores(by_class.reshape(class_sizes.size, -1), pooled, self._cells.levels)
        new = scores.if_independent(), parts.sum(_score_variance, scores)
        independent, actual = self._score_variances = self._score_variances + new
        learned = min(1.0, independent / actual) if len(counts) > 1 and actual > 1e-9 else 1.0
        self.temperature_ = float(learned if self.temperature == "auto" else self.temperature)

    def _labelled_sizes(self) -> np.ndarray:
        return self._tables.split(self._counts)[0].sum(axis=1)

    def _count_of(self, rows: np.ndarray) -> np.ndarray:
        """The cells' counts in some of the training rows."""
        data = self._training
        return _count_part(Encoded(data.X[rows], data.label[rows], 0 * rows, 0), self._tables, 1)[0]


def _count_part(part: Encoded, tables: ClassTables, n_domains: int) -> np.ndarray:
    """Domains × cells."""
    counts, n_levels = np.zeros(n_domains * len(tables.of_cell)), part.X.shape[1]
    for start in range(0, len(part.y), ROWS_AT_ONCE):
        rows = start + np.flatnonzero(~np.isnan(part.y[start : start + ROWS_AT_ONCE]))
        X, label, first = (
            part.X[rows],
            _labels(part.y[rows]),
            part.domain[rows] * len(tables.of_cell),
        )
        np.add.at(counts, first + label, 1.0)
        of_class = first + tables.n_classes + label * n_levels
        np.add.at(counts, np.repeat(of_class, np.diff(X.indptr)) + X.indices, X.data.astype(float))
    return counts.reshape(n_domains, -1)


def _score_variance(part: Encoded, scores: Scores) -> float:
    return scores.actual(part.X, _labels(part.domain * len(scores.log_tables) + part.y))


def _labels(y: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(y), -1, y).astype(np.intp)
