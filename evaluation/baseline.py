"""What the baselines share: the models' interface, round any scikit-learn estimator."""

from collections.abc import Hashable
from dataclasses import field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.datasets.splitting import Seed
from bayes_transfer.estimators.frames import as_column, as_numbers, as_table, is_frame
from bayes_transfer.estimators.identifiers import learn_names, positions
from bayes_transfer.estimators.intake import Options
from bayes_transfer.evaluation.features import FeatureEncoder
from bayes_transfer.evaluation.learner import Learner, Recipe, Sample
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.inference.checks import require_as_annotated

# Trees give probabilities of exactly zero. scikit-learn's log loss has the same floor.
_LEAST_PROBABILITY = np.finfo(float).eps


class Baseline(Options):
    """Base of the classic transfer methods. They treat all sources as one, and predict the target.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier or regressor. If it takes no weights, rows are resampled.
    domain, target, new_domains, text
        As for the models.
    encode
        Whether to standardise, impute and expand the columns first. With False the estimator gets
        them as they are.
    """

    estimator: Any = field(kw_only=False)
    domain: Hashable = "domain"
    target: Hashable = None
    new_domains: Literal["error", "allow"] = "error"
    text: Hashable = None
    encode: bool = True
    random_state: Seed = 0

    def fit(self, X: Any, y: Any, *, domains: Any = None) -> Self:
        """Fit to source and target rows. A missing `y` marks an unlabelled row."""
        require_as_annotated(self)
        if self.target is None:
            raise ValueError(f"{type(self).__name__} needs a target.")
        problem = Problem.of(X, y, self.domain, self.target, domains, self.new_domains == "allow")
        if not problem.labelled.any():
            raise ValueError("y has no labelled rows.")
        if is_classifier(self):
            names = learn_names(problem.y, "y")
            self.classes_ = (names if names.dtype == object else names.sort_values()).to_numpy()
        outcome = self._outcome(problem.y)
        self.encoder_ = FeatureEncoder(self.text) if self.encode else FunctionTransformer()
        features = self.encoder_.fit_transform(problem.features)
        self._recipe = Recipe(
            self.estimator,
            n_classes=len(self.classes_) if is_classifier(self) else 0,
            mean=float(np.nanmean(outcome)),
            variance=float(np.nanvar(outcome)) or 1.0,
            seed=int(np.random.default_rng(self.random_state).integers(2**32)),
        )
        self.learner_ = self._learn(Sample(features, outcome, problem.in_target))
        return self

    def predict(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The class or the mean of each row, taken to be from the target."""
        predicted = self._predictions(X)
        return self.classes_[predicted.argmax(axis=1)] if is_classifier(self) else predicted[:, 0]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Class probabilities, one column for each of `classes_`."""
        return self._predictions(X)

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> np.ndarray:
        """The log probability or density of each row's outcome; NaN if it has none.

        A regressor's errors are taken to be Student-t, with a scale found by cross-validation.
        """
        predicted = self.predict_proba(X) if is_classifier(self) else self.predict(X)
        outcome = self._outcome(as_column(y, X, len(predicted), "y"))
        if is_classifier(self):
            chosen = predicted[np.arange(len(outcome)), np.nan_to_num(outcome).astype(int)]
            return np.where(np.isnan(outcome), np.nan, np.log(chosen.clip(_LEAST_PROBABILITY)))
        variance, degrees = self._noise()
        return stats.t.logpdf(outcome, degrees, predicted, np.sqrt(variance))

    def score(self, X: Any, y: Any, *, domains: Any = None) -> float:
        """Accuracy or R² on the labelled rows."""
        predicted = self._predictions(X)
        outcome = self._outcome(as_column(y, X, len(predicted), "y"))
        known = ~np.isnan(outcome)
        if is_classifier(self):
            return accuracy_score(outcome[known], predicted[known].argmax(axis=1))
        return r2_score(outcome[known], predicted[known, 0])

    def _learn(self, sample: Sample) -> Learner:
        raise NotImplementedError

    def _predict(self, X: Any) -> np.ndarray:
        return self.learner_.predict(X)

    def _noise(self) -> tuple[float, float]:
        return self.learner_.noise

    def _predictions(self, X: Any) -> np.ndarray:
        return self._predict(self._encoded(X))

    def _encoded(self, X: Any) -> Any:
        check_is_fitted(self)
        table = as_table(X)
        features = table.drop(columns=[self.domain], errors="ignore") if is_frame(X) else table
        return self.encoder_.transform(features)

    def _outcome(self, y: pd.Series) -> np.ndarray:
        if not is_classifier(self):
            return as_numbers(y, "y")
        y = y.mask(y.isin([""]))
        found = positions(pd.Index(self.classes_), y, "y")
        if unknown := y[(found < 0) & y.notna().to_numpy()].tolist():
            raise ValueError(f"y has the class {unknown[0]!r}, which no training row had.")
        return np.where(found < 0, np.nan, found)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags
