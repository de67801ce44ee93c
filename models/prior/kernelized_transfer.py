"""Kernelized Bayesian transfer: each domain's kernel maps its rows into one space of classes.

For view v (a domain, with its own columns), class c, and a shared space of R axes:

    projection[v]   ~ Normal(0, 1)                    kernel features × R
    class_vector[c] ~ Normal(pilot[c], 0.8 / √R)
    bias[v, c]      ~ Normal(0, 1)
    h               ~ Normal(k_v(x) · projection[v], 0.1)
    f[c]            ~ Normal(class_vector[c] · h + bias[v, c], 1)
    y               = c, given that only f[c] is positive

h and f are summed out, taking the outputs f as independent. The pilot arranges the classes as
the domains' separate classifiers do.

What transfers: the class vectors, so which classes lie close together. With two classes nothing
does. Every domain needs labels of its own.
When it hurts: where the domains confuse different classes. Where they have the same columns and
are alike, pooling them is far better.
Deviations: no margin; normal priors, on whitened kernel features, in place of Student's t; class
vectors held near a pilot fit to the same data; 100 random landmarks in place of every row; a bias
for each domain; and the one-versus-rest outputs are conditioned on exactly one class.

Gönen & Margolin (2014). Kernelized Bayesian transfer learning. AAAI.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_transfer.blocks.probit import class_log_proba, probit_logp
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blended
from bayes_transfer.datasets.simulated_views import N_TEST, views_split
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.views.base import ViewRows
from bayes_transfer.estimators.views.landmarks import KERNELS, Landmarks
from bayes_transfer.estimators.views.probit import Labelled, ProbitViews, class_vectors
from bayes_transfer.inference.checks import require_count, require_one_of, require_positive
from bayes_transfer.inference.draws import Values
from bayes_transfer.inference.settings import NUTS, Settings

SPACE_NOISE = 0.1
# The work at which NUTS takes about half a minute on one core.
_MOST_WORK = 40_000


def kernelized_transfer(rows: Labelled, geometry: np.ndarray) -> pm.Model:
    """`rows.features` are each row's kernel features in its own view, and `geometry` the pilot."""
    coords = {
        "view": range(len(rows.bounds) - 1),
        "feature": range(rows.features.shape[1]),
        "axis": range(geometry.shape[0]),
        "output": range(geometry.shape[1]),
    }
    with pm.Model(coords=coords, check_bounds=False) as model:
        features = pm.Data("features", rows.features)
        label, bounds = pm.Data("label", rows.label), pm.Data("bounds", rows.bounds)

        projection = pm.Normal("projection", 0, 1, dims=("view", "feature", "axis"))
        class_vector = class_vectors(geometry)
        bias = pm.Normal("bias", 0, 1, dims=("view", "output"))

        sd = pm.math.sqrt(1 + SPACE_NOISE**2 * (class_vector**2).sum(axis=0))
        weights = projection.dot(class_vector / sd)
        weights = pm.Deterministic("weights", weights, dims=("view", "feature", "output"))
        intercept = pm.Deterministic("intercept", bias / sd, dims=("view", "output"))
        pm.Potential("y", probit_logp(weights, intercept, features, label, bounds))
    return model


class KernelizedBayesianTransfer(ProbitViews):
    """A kernel classifier for domains with different columns, which share the classes' geometry.

    Parameters
    ----------
    n_factors
        The axes of the shared space. By default one fewer than the classes, which is the most.
    kernel, kernel_width
        "rbf" or "linear"; and the former's width, in units of a row's distance from the mean.
    """

    n_factors: int | None = None
    kernel: str = "rbf"
    kernel_width: float = 1.0

    model_function = staticmethod(kernelized_transfer)
    paper = "Gönen & Margolin (2014)"
    labels_needed = "source and target"
    _most_columns = 20_000

    def _encode(self, rows: Rows) -> list[ViewRows]:
        if self.n_factors is not None:
            require_count(self.n_factors, "n_factors")
        require_one_of(self.kernel, "kernel", KERNELS)
        require_positive(self.kernel_width, "kernel_width")
        data, rng = super()._encode(rows), self._rng()
        self._landmarks = [
            Landmarks.learn(each.values, self.kernel, self.kernel_width, rng) for each in data
        ]
        self._learn_geometry(data, self.n_factors)
        return data

    def _build(self, data: list[ViewRows]) -> pm.Model:
        return kernelized_transfer(self._labelled(data), self._geometry)

    def _auto_engine(self, data: list[ViewRows]) -> Settings:
        n_rows, (n_axes, n_outputs) = len(self._observed(data)), self._geometry.shape
        n_weights = len(data) * n_axes * max(each.basis.shape[1] for each in self._landmarks)
        # Trajectories lengthen with the root of the rows.
        work = np.sqrt(n_rows) * (300 + 2 * n_rows * n_outputs + n_weights)
        return NUTS() if work < _MOST_WORK else super()._auto_engine(data)

    def _features(self, view: int, values: np.ndarray) -> np.ndarray:
        return self._landmarks[view].features(values)

    def _blind_features(self, data: list[ViewRows], target: int | None) -> list[np.ndarray]:
        return [self._features(view, each.values) for view, each in enumerate(data)]

    def _class_log_proba(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        features = self._features(view, values)
        weights = draws["weights"][:, view, : features.shape[1]]
        return class_log_proba(features @ weights + draws["intercept"][:, view, None])

    def _positions(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        features = self._features(view, values)
        return features @ draws["projection"][:, view, : features.shape[1]].mean(axis=0)

    def _resimulate(
        self, data: list[ViewRows], draw: xr.Dataset, rng: np.random.Generator
    ) -> list[ViewRows]:
        labelled = [each.labelled() for each in data]
        ends = np.cumsum([len(each.label) for each in labelled])
        drawn = np.split(self._replicate(data, draw, rng)[0, 0], ends[:-1])
        return [replace(each, label=label) for each, label in zip(labelled, drawn, strict=True)]

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_classes: int = 6,
        n_source_rows: int = 90,
        n_target: int = 6,
        widths: tuple[int, int] = (3, 8),
    ) -> TransferSplit:
        """Classes round a circle, in the same order in the target (1) or anywhere in its plane (0).

        Each domain sees the plane through `widths` noisy columns of its own.
        """
        rng = np.random.default_rng(random_state)
        angle = 2 * np.pi * np.arange(n_classes) / n_classes
        circle = np.sqrt(2) * np.column_stack([np.cos(angle), np.sin(angle)])
        centres = {"source": circle, "target": blended(circle, relatedness, rng)}
        frames = {}
        for name, n_rows, width in zip(
            centres, (n_source_rows, n_target + N_TEST), widths, strict=True
        ):
            y = np.arange(n_rows) % n_classes
            plane = np.linalg.qr(rng.normal(size=(width, 2)))[0].T
            values = rng.normal(centres[name][y] @ plane, 0.4)
            frames[name] = pd.DataFrame(values).add_prefix(f"{name}_").assign(y=y)
        return views_split(frames, n_target, {"centres": centres}, n_factors=2)
