"""Models that know each class by its attributes, and so need no example of it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.attributes import attribute_table, plot_attributes, require_binary
from bayes_transfer.estimators.frames import as_table
from bayes_transfer.estimators.identifiers import blank_as_missing
from bayes_transfer.estimators.vectors.data import ClassSummary
from bayes_transfer.estimators.vectors.linear import LinearVectorClassifier
from bayes_transfer.inference.draws import Values

# So much of an attribute's probability is its frequency, lest one attribute veto a class.
DOUBT = 0.02


class DescribedClasses(LinearVectorClassifier):
    """Base of the zero-shot classifiers. They supply `_attribute_proba`.

    Parameters
    ----------
    attributes
        A frame of 0 and 1 with a row for each class, seen or not; or a dict such as `{"zebra":
        ["stripes", "hooves"]}`. Classes without rows are the target's; if `X` has no domains, they
        alone compete by default.
    """

    attributes: pd.DataFrame | Mapping[Any, Any] | None = None

    labels_needed = "source"
    required_options = ("attributes",)
    _needs_example = False

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The probability that each row has each attribute, in the order of `attributes_`."""
        return self._in_blocks(
            lambda rows: self._mean_attributes(self._summary.basis(self._read(rows.X))),
            self._new_rows(X, None, domains),
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the attribute table, `attributes_`."""
        check_is_fitted(self)
        unseen = self.classes_[self._summary.count == 0]
        return plot_attributes(self.attributes_, ax, unseen=unseen, label="absent (0), present (1)")

    def _attribute_proba(self, summary: ClassSummary, draw: Values, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn_classes(self, y: pd.Series | None) -> np.ndarray:
        self.attributes_ = attribute_table(self.attributes, y if y is None else blank_as_missing(y))
        require_binary(self.attributes_)
        super()._learn_classes(self.attributes_.index.to_series())
        label = self._class_positions(y)
        if len(np.unique(label[label >= 0])) < 2:
            raise ValueError("y needs rows of two classes or more, to learn any attribute from.")
        return label

    @cached_property
    def _has(self) -> np.ndarray:
        return self.attributes_.to_numpy()

    def _frequency(self, summary: ClassSummary) -> np.ndarray:
        """Each attribute's share of the training rows, smoothed by two imaginary classes."""
        n_seen = np.count_nonzero(summary.count)
        return (n_seen * np.average(self._has, axis=0, weights=summary.count) + 1) / (n_seen + 2)

    def _learnable(self, summary: ClassSummary) -> np.ndarray:
        return np.ptp(self._has[summary.count > 0], axis=0) > 0

    def _mean_attributes(self, x: np.ndarray) -> np.ndarray:
        each = (self._attribute_proba(self._summary, draw, x) for draw in self._draws)
        return sum(each, np.zeros(1)) / len(self._draws)

    def _class_scores(
        self, summary: ClassSummary, proba: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        frequency, has = self._frequency(summary), self._has[classes].T
        proba = frequency + (1 - DOUBT) * self._learnable(summary) * (proba - frequency)
        return np.log(proba / frequency) @ has + np.log((1 - proba) / (1 - frequency)) @ (1 - has)

    def _log_scores(
        self, summary: ClassSummary, draw: Values, x: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        return self._class_scores(summary, self._attribute_proba(summary, draw, x), classes)

    def _mean_scores(self, x: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self._class_scores(self._summary, self._mean_attributes(x), classes)

    def _tables(self) -> dict[str, pd.DataFrame]:
        own = self.attributes_.iloc[self._own_classes(self._target)]
        seen = self.attributes_[self._summary.count > 0]
        table = pd.DataFrame({"seen classes with it": seen.sum(), "candidates with it": own.sum()})
        return {"Attributes": table.astype(int)}

    def _notes(self) -> list[str]:
        unused = self.attributes_.columns[~self._learnable(self._summary)].tolist()
        note = f"All seen classes agree on {unused}, so nothing was learned about those attributes."
        return [note] if unused else []

    def _prior_outcome(self, X: Any) -> Any:
        return np.resize(attribute_table(self.attributes).index, as_table(X).shape[0]).tolist()
