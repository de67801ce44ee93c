"""How far naive Bayes overstates its evidence because features repeat each other.

Its log odds are a sum of one score per feature. If the features were independent given the class,
the sum's variance within a class would be the sum of the scores' variances. Where it is larger,
the log odds are too large by the same ratio (exactly so if the sum is normally distributed).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from bayes_transfer.blocks.count_tables import Tables

_ROWS_PER_BATCH = 20_000


@dataclass(frozen=True)
class Scores:
    """Within-group sums of squares of the log odds, where a group is one class in one domain.

    `counts` is groups × levels, and `log_tables` classes × levels.
    """

    counts: np.ndarray
    log_tables: np.ndarray
    levels: Sequence[int]

    def if_independent(self) -> float:
        return sum((self.counts * each**2).sum() for each in self._residuals())

    def actual(self, X: sparse.csr_matrix, group: np.ndarray) -> float:
        """The part of some of the rows, which are rows × levels. Those in group -1 are skipped."""
        total = 0.0
        for residual in self._residuals():
            for batch in gen_batches(len(group), _ROWS_PER_BATCH):
                rows = X[batch]
                group_of_entry = np.repeat(group[batch], np.diff(rows.indptr))
                rows.data = rows.data * residual[group_of_entry, rows.indices]
                total += ((rows @ np.ones(X.shape[1]))[group[batch] >= 0] ** 2).sum()
        return total

    def _residuals(self) -> Iterator[np.ndarray]:
        """For each class, groups × levels: a level's score less its feature's mean in the group."""
        if not len(self.levels):
            return
        features = Tables(self.levels)
        sizes = np.maximum(features.totals(self.counts), 1e-300)
        for score in self.log_tables - self.log_tables.mean(axis=0):
            yield score - (features.totals(self.counts * score) / sizes)[:, features.of_cell]
