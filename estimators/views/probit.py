"""What the probit models of several views share: their labelled rows, symmetry and start."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayes_transfer.blocks.probit import OUTPUT_SD, most_probable, n_outputs
from bayes_transfer.estimators.views.base import ViewClassifier, ViewRows
from bayes_transfer.estimators.views.view import padded
from bayes_transfer.inference.structure import Exchangeable, Structure


@dataclass(frozen=True)
class Labelled:
    """All labelled rows. View v has those from `bounds[v]` to `bounds[v + 1]`."""

    features: np.ndarray
    label: np.ndarray
    bounds: np.ndarray
    n_outputs: int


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
            n_outputs(len(self.classes_)),
        )

    def _n_axes(self, asked: int | None = None) -> int:
        """The size of the shared space. More axes than outputs would add nothing."""
        return min(asked or min(len(self.classes_) - 1, 20), n_outputs(len(self.classes_)))

    def _probit_structure(
        self, data: list[ViewRows], n_axes: int, **start: np.ndarray
    ) -> Structure:
        class_start = cache(lambda: self._class_start(data, n_axes))
        turning = ("class_vector", "projection")
        return replace(
            super()._structure(data),
            exchangeable=(Exchangeable("axis", "class_vector", rotated=turning),),
            start=lambda rng: class_start() | start,
        )

    def _class_start(self, data: list[ViewRows], n_axes: int) -> dict[str, np.ndarray]:
        """The leading axes of the views' separate classifiers, and each view's map onto them."""
        samples = [
            (features[each.label >= 0], each.labelled().label)
            for each, features in zip(data, self._blind_features(data, None), strict=True)
        ]
        unrelated = OUTPUT_SD * np.eye(n_outputs(len(self.classes_)))
        outputs = np.vstack([x @ most_probable(x, label, unrelated)[0] for x, label in samples])
        axes = np.linalg.eigh(outputs.T @ outputs)[1][:, ::-1].T
        vectors = OUTPUT_SD * axes[:n_axes]
        projections, intercepts = zip(
            *(most_probable(*each, vectors) for each in samples), strict=True
        )
        bias = np.mean(intercepts, axis=0)
        return {
            "class_vector": vectors,
            "projection": padded(list(projections)),
            "bias": bias,
            "view_bias": np.array(intercepts) - bias,
        }
