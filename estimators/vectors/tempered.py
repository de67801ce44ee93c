"""Identities whose source rows count for less than the target's."""

from dataclasses import replace

import numpy as np

from bayes_transfer.blocks.two_covariance import Identities
from bayes_transfer.estimators.vectors.data import (
    ClassBasis,
    ClassSummary,
    Encoded,
    Vectors,
    class_means,
)
from bayes_transfer.estimators.vectors.generative import GenerativeClassifier
from bayes_transfer.estimators.vectors.trials import first_as_good_as_best
from bayes_transfer.inference.checks import require_count, require_share

WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.001)
MIN_DIRECTIONS, USUAL_DIRECTIONS, MAX_DIRECTIONS = 10, 50, 100


class TemperedSources(GenerativeClassifier):
    """Base of the models that raise the sources' likelihood to a power.

    Parameters
    ----------
    source_weight
        That power, from 0 to 1. "auto" cross-validates it on the target's identities that have two
        vectors or more, and is 1 if there are none.
    n_components
        How many whitened directions to keep, at most 100: those in which identities differ most.
        By default two for every three identities, but from 10 to 50.
    """

    source_weight: float | str = "auto"
    n_components: int | None = None

    def _tuned(self, rows: Vectors) -> Vectors:
        given = None if self.source_weight == "auto" else self.source_weight
        if given is not None:
            require_share(given, "source_weight, unless 'auto',")
        if self._target is None or (rows.domain == self._target).all():
            self.source_weight_ = 1.0
            return rows
        self.source_weight_ = self._chosen(rows, self._target) if given is None else float(given)
        rows = self._tempered(rows, self.source_weight_)
        if not rows.weight.any():
            raise ValueError("source_weight=0 leaves nothing to fit: the target has no labels.")
        return rows

    def _tempered(self, rows: Vectors, weight: float) -> Vectors:
        return replace(rows, weight=np.where(rows.domain == self._target, 1, weight))

    def _chosen(self, rows: Vectors, target: int) -> float:
        """The largest weight whose held-out log score is within a standard error of the best."""
        trials = [self._target_trial(self._tempered(rows, each), target) for each in WEIGHTS]
        return WEIGHTS[first_as_good_as_best([trial.run(self._quick_fit) for trial in trials])]

    def _basis(self, rows: Vectors) -> ClassBasis:
        size = self.n_components
        if size is None:
            n_identities = len(np.unique(rows.label[rows.weight > 0]))
            size = min(max(2 * n_identities // 3, MIN_DIRECTIONS), USUAL_DIRECTIONS)
        require_count(size, "n_components")
        if size > MAX_DIRECTIONS:
            raise ValueError(f"n_components is {size:,}; the limit is {MAX_DIRECTIONS}.")
        return ClassBasis.discriminant(replace(rows, label=_identity(rows)), size)

    def _summarised(self, rows: Vectors) -> Encoded:
        # An identity with vectors in the target is enrolled by those alone.
        whole = rows.weight == 1
        examples = rows[whole | np.isin(rows.label, rows.label[whole], invert=True)]
        return Encoded(rows, ClassSummary.of(examples, self._basis(rows), len(self.classes_)))

    def _identities(self, data: Encoded) -> Identities:
        x, weight, identity = data.x, data.rows.weight, _identity(data.rows)
        count, mean = class_means(x, identity)
        residual = x - mean[identity]
        scatter = (residual.T * weight) @ residual
        return Identities(count, mean, np.bincount(identity, weight) / count, scatter)

    def _notes(self) -> list[str]:
        weight = f"The sources have the weight {self.source_weight_:g}."
        return [weight] if len(self.domains_) > 1 else []


def _identity(rows: Vectors) -> np.ndarray:
    """A number for each class; two for one with both tempered rows and whole ones."""
    return np.unique(2 * rows.label + (rows.weight < 1), return_inverse=True)[1]
