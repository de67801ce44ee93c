"""The count tables of one naive Bayes classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, softmax

from bayes_transfer.blocks.count_tables import Tables

_SCORES_PER_BATCH = 100_000


class ClassTables(Tables):
    """A table of class sizes, then for each class a table for each feature.

    Feature 0 is the class label; `levels` counts the levels of the others.
    """

    def __init__(self, n_classes: int, levels: Sequence[int]) -> None:
        super().__init__([n_classes, *list(levels) * n_classes])
        self.n_classes, self.levels = n_classes, np.array([n_classes, *levels])
        self.feature = np.array([0, *list(range(1, len(levels) + 1)) * n_classes])

    def split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the class sizes, and of the rest as classes × all features' levels."""
        by_class = cells[..., self.n_classes :].reshape(
            *cells.shape[:-1], self.n_classes, self.levels[1:].sum()
        )
        return cells[..., : self.n_classes], by_class

    def classify(
        self, X: sparse.csr_matrix, temperature: float, cells: np.ndarray, shares: Any = (1.0,)
    ) -> np.ndarray:
        """Log class probabilities of rows × levels, under a mixture of components × cells."""
        class_sizes, by_class = self.split(np.log(self.normalised(cells)))
        # Components go last, so that every step below runs over long contiguous stretches.
        weights = temperature * by_class.transpose(2, 1, 0).reshape(X.shape[1], class_sizes.size)
        proba = np.empty((X.shape[0], self.n_classes))
        step = 1 + _SCORES_PER_BATCH // class_sizes.size
        for start in range(0, len(proba), step):
            scores = (X[start : start + step] @ weights).reshape(-1, *class_sizes.T.shape)
            proba[start : start + step] = softmax(scores + class_sizes.T, axis=1) @ shares
        return np.log(np.maximum(proba, np.finfo(float).tiny))

    def class_blind(self, cells: np.ndarray) -> np.ndarray:
        """The same class sizes, with every class given the features' overall frequencies."""
        blind = cells.copy()
        class_sizes, by_class = self.split(blind)
        shares = class_sizes / np.maximum(class_sizes.sum(axis=-1, keepdims=True), 1)
        by_class[:] = shares[..., None] * by_class.sum(axis=-2, keepdims=True)
        return blind

    def independence_p_values(self, cells: np.ndarray) -> np.ndarray:
        """Pearson's test that no feature depends on the class: for all rows of counts, then each.

        The first is stratified, so that places which differ in both classes and features do not
        make a relation out of none.
        """
        if len(self.levels) == 1:
            return np.ones(1 + len(cells))
        features, observed = Tables(self.levels[1:]), self.split(cells)[1]
        by_class = features.totals(observed)
        shares = by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-300)
        expected = observed.sum(axis=1, keepdims=True) * shares[..., features.of_cell]
        observed, expected = (
            np.concatenate([each.sum(axis=0, keepdims=True), each]) for each in (observed, expected)
        )
        statistic = ((observed - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=(1, 2))
        seen = (
            features.totals(np.sign(observed.sum(axis=1))),
            np.sign(features.totals(observed)).sum(axis=1),
        )
        freedom = np.prod(np.maximum(np.array(seen) - 1, 0), axis=0).sum(axis=1)
        return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistic), 1.0)
