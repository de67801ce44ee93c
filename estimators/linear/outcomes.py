"""The two kinds of outcome that a linear model predicts: a number, and a class."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.utils import gen_batches

from bayes_transfer.blocks.linear.families import FAMILIES, Binomial, Family, Poisson, Softmax
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.frames import Rows, as_numbers, as_table, column
from bayes_transfer.estimators.linear.reporting import LinearModel
from bayes_transfer.estimators.linear.weights import predictors
from bayes_transfer.estimators.regressor import ROWS_PER_BATCH, Outcomes, Regressor


class LinearRegressor(Regressor, LinearModel):
    """A linear model of a number.

    Parameters
    ----------
    family
        "normal", "student_t", "poisson", "negative_binomial" or "binomial".
    exposure
        For counts, the column that they are in proportion to, such as days open.
    trials
        For "binomial", the column of trials; `y` is then the number of successes.
    """

    family: str = "normal"
    exposure: Hashable = None
    trials: Hashable = None

    def _family_type(self) -> type[Family]:
        if self.family not in FAMILIES:
            raise ValueError(f"family must be one of {list(FAMILIES)}, not {self.family!r}.")
        return FAMILIES[self.family]

    def _learn_outcome(self, rows: Rows) -> int:
        if self.exposure is not None and not issubclass(self._family_type(), Poisson):
            raise ValueError("exposure= needs family='poisson' or 'negative_binomial'.")
        if self.trials is not None and self._family_type() is not Binomial:
            raise ValueError("trials= needs family='binomial'.")
        return 1

    def _size_column(self) -> Hashable | None:
        return self.trials if self.exposure is None else self.exposure

    def _read_size(self, rows: Rows) -> np.ndarray:
        if (name := self._size_column()) is None:
            return np.ones(len(rows))
        role = "trials" if self.exposure is None else "exposure"
        size = as_numbers(column(rows.X, name, role), f"Column {name!r}")
        _refuse(~(size >= 0), size, f"Column {name!r} ({role}) must not be missing or negative")
        if role == "trials":
            _refuse(size % 1 > 0, size, f"Column {name!r} (trials) must hold whole numbers")
        return size

    def _read_outcome(self, rows: Rows) -> np.ndarray:
        return self._outcome(rows)

    def _outcome(self, rows: Rows) -> np.ndarray:
        y = super()._outcome(rows)
        if not self._family_type().identity_link:
            size = self._read_size(rows)
            _refuse((y < 0) | (y % 1 > 0), y, f"With family={self.family!r}, y must hold counts")
            if self._family_type() is Binomial:
                _refuse(
                    y > size,
                    y,
                    "y must not exceed the trials, which are 1 unless trials= names a column",
                )
            _refuse((y > 0) & (size == 0), y, "y must be 0 where the exposure is 0")
        return y

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        sample, weights_of = self._sample(rows), self._predictive_weights(rows)

        def outcomes(batch: slice) -> Outcomes:
            eta, sigma = predictors(sample[batch], rows.domain[batch], weights_of)
            return self._family().distribution(sample.size[batch, 0], eta[..., 0], sigma[..., 0])

        return outcomes

    def _prior_outcome(self, X: Any) -> Any:
        if self._family_type().identity_link:
            return super()._prior_outcome(X)
        table = as_table(X)
        size = self._read_size(Rows(table, None, np.zeros(table.shape[0])))
        half = np.floor((size + np.arange(len(size)) % 2) / 2)
        return half if self._family_type() is Binomial else np.round(size)


class LinearClassifier(Classifier, LinearModel):
    """A linear model of a class: logistic for two, softmax for more."""

    def _family_type(self) -> type[Family]:
        return Binomial if len(self.classes_) == 2 else Softmax

    def _learn_outcome(self, rows: Rows) -> int:
        self._learn_classes(rows.y)
        return len(self.classes_) - 1

    def _read_outcome(self, rows: Rows) -> np.ndarray:
        found = self._class_positions(rows.y)
        return np.where(found < 0, np.nan, found)

    def _log_proba(self, rows: Rows) -> np.ndarray:
        sample, weights_of = self._sample(rows), self._predictive_weights(rows)
        found = []
        for batch in gen_batches(len(rows), 1 + ROWS_PER_BATCH // len(self.classes_)):
            eta, _ = predictors(sample[batch], rows.domain[batch], weights_of)
            found.append(logsumexp(self._family().log_chances(eta), axis=0) - np.log(len(eta)))
        return np.concatenate(found)

    def _to_effects(self) -> pd.DataFrame:
        """With several classes, each has effects on its logit, which sum to zero over classes."""
        effects, family = super()._to_effects(), self._family()
        if not isinstance(family, Softmax):
            return effects
        index = pd.MultiIndex.from_product([effects.index, self.classes_], names=["term", "class"])
        return pd.DataFrame(np.kron(effects, family.contrasts.T), index=index)


def _refuse(wrong: np.ndarray, values: np.ndarray, rule: str) -> None:
    if wrong.any():
        first = wrong.argmax()
        raise ValueError(f"{rule}, but has {values[first]:g} at position {first}.")
