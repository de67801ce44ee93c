"""The two kinds of outcome that a linear model predicts: a number, and a class."""

from collections.abc import Hashable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_transfer.blocks.linear.families import FAMILIES, Binomial, Family, Normal, Poisson
from bayes_transfer.blocks.linear.softmax import Softmax
from bayes_transfer.blocks.mixtures import Outcomes
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.frames import Rows, as_numbers, as_table, column
from bayes_transfer.estimators.linear.reporting import LinearModel
from bayes_transfer.estimators.regressor import Regressor
from bayes_transfer.estimators.shards import Shards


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

    family: Literal["normal", "student_t", "poisson", "negative_binomial", "binomial"] = "normal"
    exposure: Hashable = None
    trials: Hashable = None

    def _family_type(self) -> type[Family]:
        return FAMILIES[self.family]

    def _takes_shards(self) -> bool:
        return self.family == "normal"

    def _learn_outcome(self, shards: Shards) -> int:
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

    def _batches(self, rows: Rows) -> Iterator[tuple[np.ndarray, Outcomes]]:
        family = self._family()
        for positions, size, eta, sigma in self._predictor_batches(rows):
            yield positions, family.distribution(size, eta[..., 0], sigma)

    def _moments(self, rows: Rows, with_sd: bool) -> np.ndarray:
        family = self._family()
        if not isinstance(family, Normal):
            return super()._moments(rows, with_sd)
        # Without a link, the weights' moments give the outcome's, with no pass over the draws.
        found = np.empty((len(rows), 1 + with_sd))
        for positions, sample, weights, log_sigma in self._by_domain(rows):
            found[positions, 0] = family.centre + sample.X @ weights.mean(axis=0)
            if with_sd:
                cov = np.atleast_2d(np.cov(weights.T, bias=True))
                noise = family.noise * np.exp(2 * log_sigma).mean()
                found[positions, 1] = np.sqrt(np.vecdot(sample.X @ cov, sample.X) + noise)
        return found

    def _prior_outcome(self, X: Any) -> Any:
        if self._family_type().identity_link:
            return super()._prior_outcome(X)
        table = as_table(X)
        size = self._read_size(Rows(table, None, np.zeros(table.shape[0])))
        half = np.floor((size + np.arange(len(size)) % 2) / 2)
        return half if self._family_type() is Binomial else np.round(size)


class LinearClassifier(LinearModel, Classifier):
    """A linear model of a class: logistic for two, softmax for more."""

    def _family_type(self) -> type[Family]:
        return Binomial if len(self.classes_) == 2 else Softmax

    def _learn_outcome(self, shards: Shards) -> int:
        self._learn_classes_in_parts(shards)
        return len(self.classes_) - 1

    def _read_outcome(self, rows: Rows) -> np.ndarray:
        found = self._class_positions(rows.y)
        return np.where(found < 0, np.nan, found)

    def _log_proba(self, rows: Rows) -> np.ndarray:
        family, found = self._family(), np.empty((len(rows), len(self.classes_)))
        for positions, _, eta, _ in self._predictor_batches(rows):
            found[positions] = family.mean_chances(eta)
        return np.log(np.maximum(found, np.finfo(float).tiny))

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
