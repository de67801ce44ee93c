"""Every prediction of a classifier, from its log probabilities."""

from collections.abc import Callable
from functools import reduce
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.frames import ROWS_AT_ONCE, Rows, as_table, in_blocks
from bayes_transfer.estimators.identifiers import blank_as_missing, learn_names, positions, union
from bayes_transfer.estimators.labelling import LabelSuggester, spread_over
from bayes_transfer.estimators.shards import Shards, is_dask

_CELLS_AT_ONCE = 2**20
_MOST_LABELS = 100_000


class Classifier(ClassifierMixin, LabelSuggester):
    """Base of the models that predict a class. They supply `_log_proba`."""

    _max_classes: ClassVar[int] = 1000

    def predict_proba(self, X: Any, *, domains: Any = None) -> Any:
        """Class probabilities, one column for each of `classes_`."""
        if is_dask(X):
            check_is_fitted(self)
            meta = pd.DataFrame(columns=self.classes_, dtype=float)
            return self._lazily("predict_proba", meta, X, domains=domains)
        rows = self._new_rows(X, None, domains)
        return self._in_blocks(lambda block: np.exp(self._log_proba(block)), rows)

    def predict(self, X: Any, *, domains: Any = None) -> Any:
        """The most probable class of each row."""
        if is_dask(X):
            check_is_fitted(self)
            return self._lazily("predict", pd.Series(self.classes_)[:0], X, domains=domains)
        best = self._in_blocks(self._best_class, self._new_rows(X, None, domains))
        return self.classes_[best]

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> Any:
        """The log posterior predictive probability of each row's label; NaN if it has none."""
        if is_dask(X):
            return self._lazily("log_density", pd.Series(dtype=float), X, y=y, domains=domains)
        return self._in_blocks(self._log_proba_of_label, self._new_rows(X, y, domains))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, domains: Any = None) -> float:
        """Accuracy on the labelled rows."""
        rows = self._new_rows(X, y, domains)
        labels = self._class_positions(rows.y)
        weights = (labels >= 0) * (1.0 if sample_weight is None else np.asarray(sample_weight))
        return accuracy_score(
            labels, self._in_blocks(self._best_class, rows), sample_weight=weights
        )

    def _log_proba(self, rows: Rows) -> np.ndarray:
        """Normalised log probabilities, rows × classes."""
        raise NotImplementedError

    def _in_blocks(self, answer: Callable[[Rows], np.ndarray], rows: Rows) -> np.ndarray:
        size = min(self._rows_at_once(), _CELLS_AT_ONCE // len(self.classes_))
        return in_blocks(answer, rows, size)

    def _rows_at_once(self) -> int:
        return ROWS_AT_ONCE

    def _best_class(self, rows: Rows) -> np.ndarray:
        return self._log_proba(rows).argmax(axis=1)

    def _log_proba_of_label(self, rows: Rows) -> np.ndarray:
        labels = self._class_positions(rows.y)
        return np.where(labels < 0, np.nan, self._log_proba(rows)[np.arange(len(rows)), labels])

    def _rows_to_label(self, rows: Rows, n: int) -> np.ndarray:
        # Rows near the boundary would skew a generative model's picture of each class.
        log_proba = self._in_blocks(self._log_proba, rows)
        return spread_over(np.lexsort((log_proba.max(axis=1), log_proba.argmax(axis=1))), n)

    def _learn_classes(self, y: pd.Series | None) -> np.ndarray:
        """Set `classes_`, and return each row's position in it: -1 if the row is unlabelled."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        names = learn_names(blank_as_missing(y), "y")
        if len(names) < 2 and isinstance(y.dtype, pd.CategoricalDtype):
            names = pd.Index(y.cat.categories.tolist())
        if pd.api.types.is_float_dtype(names) and not all(name.is_integer() for name in names):
            raise ValueError("Unknown label type: y is continuous, and a classifier needs classes.")
        if not 2 <= len(names) <= self._max_classes:
            found = "one class" if len(names) == 1 else f"{len(names):,} classes"
            raise ValueError(
                f"y has {found} over all domains; it needs 2 to {self._max_classes:,}. "
                "A categorical y can name classes that no row has yet."
            )
        # scikit-learn's metrics take the columns of predict_proba to be in sorted order.
        self.classes_ = (names if names.dtype == object else names.sort_values()).to_numpy()
        return self._class_positions(y)

    def _learn_classes_in_parts(self, shards: Shards) -> None:
        labels = shards.sum(_distinct_labels, add=list.__add__)
        self._learn_classes(reduce(union, labels) if labels else None)

    def _class_positions(self, y: pd.Series | None) -> np.ndarray:
        if y is None:
            raise ValueError("y is needed here, and is None.")
        names, y = pd.Index(self.classes_), blank_as_missing(y)
        found = positions(names, y, "y")
        unknown = y[(found < 0) & y.notna().to_numpy()].tolist()
        if unknown:
            raise ValueError(
                f"y has the class {unknown[0]!r}, which no training row had. "
                f"The closest known classes are {closest(unknown[0], names)}."
            )
        return found

    def _prior_outcome(self, X: Any) -> Any:
        return np.arange(as_table(X).shape[0]) % 2

    def _prior_outcomes(self, data: Any, draws: int) -> np.ndarray:
        return self.classes_[super()._prior_outcomes(data, draws)]


def _distinct_labels(rows: Rows) -> list[pd.Series]:
    # The cap only keeps a continuous outcome from being gathered before it is refused.
    return [] if rows.y is None else [rows.y.drop_duplicates().head(_MOST_LABELS)]
