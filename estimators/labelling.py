"""Which rows to label next."""

from typing import Any

import numpy as np

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.inference.checks import require_count


class LabelSuggester(TransferEstimator):
    """Base of the models that can say which labels would teach them most."""

    def suggest_labels(self, X: Any, n: int = 10, *, domains: Any = None) -> np.ndarray:
        """The positions in `X` of the `n` rows most worth labelling next."""
        rows = self._new_rows(X, None, domains)
        require_count(n, "n", most=len(rows))
        return self._rows_to_label(rows, int(n))

    def _rows_to_label(self, rows: Rows, n: int) -> np.ndarray:
        raise NotImplementedError


def spread_over(order: np.ndarray, n: int) -> np.ndarray:
    """The middle entry of each of `n` equal stretches of `order`."""
    return order[((np.arange(n) + 0.5) * len(order) / n).astype(int)]
