"""Models in which a class is known only through its examples, so that more can be enrolled."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from bayes_transfer.estimators.frames import is_frame
from bayes_transfer.estimators.vectors.base import Draw, VectorClassifier
from bayes_transfer.estimators.vectors.data import ClassSummary, Encoded, Vectors

_FOLDS = 5


class GenerativeClassifier(VectorClassifier):
    """Base of the models whose `_log_scores` are a row's density, given a class's examples."""

    def enroll(self, X: Any, y: Any) -> Self:
        """A model that chooses among the classes of these examples alone, with no new fit.

        It keeps what this one learned about classes in general, and, like a saved model, no rows.
        """
        enrolled = type(self)(**self.get_params(deep=False) | {"candidates": "auto"})
        vars(enrolled).update(self._saved_state())
        outcome = self._split_input(X, y, None)[1]
        label = enrolled._learn_classes(outcome)
        x = self._read_anywhere(X)
        rows = Vectors(x, label, np.zeros_like(label), np.ones(len(label)))[label >= 0]
        enrolled._summary = ClassSummary.of(rows, self._summary.basis, len(enrolled.classes_))
        enrolled._counts = np.tile(enrolled._summary.count, (len(self.domains_), 1))
        return enrolled

    def _read_anywhere(self, X: Any) -> np.ndarray:
        """The vectors of `X`, whichever domains they are from."""
        table = self._split_input(X, None, None)[0]
        return self._read(table if is_frame(X) else self._with_fitted_columns(table))

    def _label_log_likelihood(self, data: Encoded, draw: Draw) -> np.ndarray:
        # A row must not count among the examples that it is compared with.
        fold, classes = np.arange(len(data.rows)) % _FOLDS, np.arange(len(self.classes_))
        x, scores = data.x, np.empty((len(fold), len(classes)))
        for held in (fold == each for each in np.unique(fold)):
            others = ClassSummary.of(data.rows[~held], data.summary.basis, len(classes))
            scores[held] = self._log_scores(others, draw, x[held], classes)
        return log_softmax(scores + np.log1p(data.summary.count), axis=1)
