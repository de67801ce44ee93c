"""Models in which a class is known only through its examples, so that more can be enrolled."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from bayes_transfer.estimators.frames import is_frame
from bayes_transfer.estimators.vectors.base import VectorClassifier
from bayes_transfer.estimators.vectors.data import ClassSummary, Encoded, Vectors
from bayes_transfer.estimators.vectors.trials import first_as_good_as_best
from bayes_transfer.inference.checks import require_share
from bayes_transfer.inference.draws import Values

WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
_FOLDS = 5


class GenerativeClassifier(VectorClassifier):
    """Base of the models whose `_log_scores` are a row's density, given a class's examples.

    Parameters
    ----------
    source_weight
        The power, from 0 to 1, to which the sources' likelihood is raised. Below 1, a class with
        rows in the target is known by those alone. "auto" cross-validates it on the target's rows,
        and is 1 if no class can spare one.
    """

    source_weight: float | str = "auto"

    def enroll(self, X: Any, y: Any) -> Self:
        """A model that chooses among the classes of these examples alone, with no new fit.

        It keeps what this one learned about classes in general, and, like a saved model, no rows.
        """
        enrolled = type(self)(**self.get_params(deep=False) | {"candidates": "auto"})
        enrolled.__dict__ |= self._saved_state()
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

    def _tuned(self, rows: Vectors) -> Vectors:
        def tempered(weight: float) -> Vectors:
            return replace(rows, weight=np.where(rows.domain == self._target, 1, weight))

        if self.source_weight != "auto":
            self.source_weight_ = require_share(self.source_weight, "source_weight, unless 'auto',")
        if self._target is None or (rows.domain == self._target).all():
            self.source_weight_ = 1.0
            return rows
        if self.source_weight == "auto":
            trials = [self._target_trial(tempered(each), self._target) for each in WEIGHTS]
            results = [trial.run(self._quick_fit) for trial in trials]
            self.source_weight_ = WEIGHTS[first_as_good_as_best(results)]
        if not self.source_weight_ and self._target not in rows.domain:
            raise ValueError("source_weight=0 leaves nothing to fit: the target has no labels.")
        return tempered(self.source_weight_)

    def _summarised(self, rows: Vectors) -> Encoded:
        whole, basis = rows.weight == 1, self._basis(rows.by_weight())
        examples = rows[whole | np.isin(rows.label, rows.label[whole], invert=True)]
        return Encoded(rows, ClassSummary.of(examples, basis, len(self.classes_)))

    def _notes(self) -> list[str]:
        note = f"The sources have the weight {self.source_weight_:g}."
        return [note] if self.source_weight_ < 1 else []

    def _label_log_likelihood(self, data: Encoded, draw: Values) -> np.ndarray:
        # A row must not count among the examples that it is compared with.
        fold, classes = np.arange(len(data.rows)) % _FOLDS, np.arange(len(self.classes_))
        x, scores = data.x, np.empty((len(fold), len(classes)))
        for held in (fold == each for each in np.unique(fold)):
            others = ClassSummary.of(data.rows[~held], data.summary.basis, len(classes))
            scores[held] = self._log_scores(others, draw, x[held], classes)
        return log_softmax(scores + np.log1p(data.summary.count), axis=1)
