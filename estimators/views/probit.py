"""What the probit models of several views share: their labelled rows, symmetry and start."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.probit import class_geometry, most_probable
from bayes_transfer.estimators.views.base import ViewClassifier, ViewRows
from bayes_transfer.estimators.views.view import padded
from bayes_transfer.inference.structure import Exchangeable, Structure

# The sd of a class vector about the pilot's, as a share of their size. Left free, ADVI switches
# axes off, and a small target can no longer tell all its classes apart.
SLACK = 0.2


@dataclass(frozen=True)
class Labelled:
    """All labelled rows. View v has those from `bounds[v]` to `bounds[v + 1]`."""

    features: np.ndarray
    label: np.ndarray
    bounds: np.ndarray


def class_vectors(geometry: np.ndarray) -> Any:
    """Add the shared class vectors, near the pilot's, to the model at hand."""
    pilot = pm.Data("geometry", geometry, dims=("axis", "output"))
    slack = pm.Data("slack", SLACK * np.sqrt(np.mean(geometry**2)))
    return pm.Normal("class_vector", pilot, slack, dims=("axis", "output"))


class ProbitViews(ViewClassifier):
    """Base of the models in which each view's `projection` meets a shared `class_vector`."""

    def _features(self, view: int, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _labelled(self, data: list[ViewRows]) -> Labelled:
        blocks = [self._features(view, each.labelled().values) for view, each in enumerate(data)]
        width = max(each.shape[1] for each in blocks)
        return Labelled(
            np.vstack([np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in blocks]),
            self._observed(data),
            np.cumsum([0, *map(len, blocks)]),
        )

    def _samples(self, data: list[ViewRows]) -> list[tuple[np.ndarray, np.ndarray]]:
        return [
            (features[each.label >= 0], each.labelled().label)
            for each, features in zip(data, self._blind_features(data, None), strict=True)
        ]

    def _learn_geometry(self, data: list[ViewRows], n_axes: int | None = None) -> None:
        """Set the pilot's class vectors. One axis fewer than the classes can tell all apart."""
        most = len(self.classes_) - 1
        self._geometry = class_geometry(self._samples(data), most + 1, min(n_axes or most, most))

    def _lent_axes(self) -> int | None:
        return None if self._has_one_view() else len(self._geometry)

    def _structure(self, data: list[ViewRows]) -> Structure:
        start, turning = cache(lambda: self._start(data)), ("class_vector", "projection")
        return replace(
            super()._structure(data),
            exchangeable=(Exchangeable("axis", "class_vector", rotated=turning),),
            start=lambda rng: start(),
        )

    def _start(self, data: list[ViewRows]) -> dict[str, np.ndarray]:
        modes = [most_probable(*each, self._geometry) for each in self._samples(data)]
        return {
            "class_vector": self._geometry,
            "projection": padded([projection for projection, _ in modes]),
            "bias": np.array([bias for _, bias in modes]),
        }
