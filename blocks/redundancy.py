"""How far naive Bayes overstates its evidence because features repeat each other.

Its log odds are a sum of one score per feature. If the features were independent given the class,
the sum's variance within a class would be the sum of the scores' variances. Where it is larger,
the log odds are too large by the same ratio (exactly so if the sum is normally distributed).
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayes_transfer.blocks.count_tables import Tables


def score_variances(
    X: sparse.csr_matrix,
    group: np.ndarray,
    counts: np.ndarray,
    log_tables: np.ndarray,
    levels: Sequence[int],
) -> np.ndarray:
    """The within-group sum of squares of the log odds: if features were independent, and actual.

    `X` is rows × levels, `group` numbers each row's domain and class (-1 to skip it), `counts` is
    groups × levels, and `log_tables` classes × levels.
    """
    sums = np.zeros(2)
    if not len(levels):
        return sums
    features = Tables(levels)
    sizes = np.maximum(features.totals(counts), 1e-300)
    group_of_entry = np.repeat(group.astype(np.int32), np.diff(X.indptr))
    for score in log_tables - log_tables.mean(axis=0):
        residual = score - (features.totals(counts * score) / sizes)[:, features.of_cell]
        entries = X.data * residual[group_of_entry, X.indices]
        by_row = sparse.csr_matrix((entries, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])
        sums += (counts * residual**2).sum(), (by_row[group >= 0] ** 2).sum()
    return sums
