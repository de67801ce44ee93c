"""Latent probit: each domain is a factor model, and one classifier reads all their factors.

For view v (a domain, with its own standardised columns), K factors, class c and R shared axes:

    loading[v]      ~ Laplace(0, 1 / √K)              columns × K; normal unless sparse
    noise[v]        ~ LogNormal(log 0.5, 0.5)
    projection[v]   ~ Normal(0, 1)                    K × R
    class_vector[c] ~ Normal(pilot[c], 0.8 / √R)
    bias[v, c]      ~ Normal(0, 1)
    z               ~ Normal(0, I)
    x               ~ Normal(loading[v] · z, noise[v]² + 0.01)
    s               = z · strength[v] · projection[v]
    f[c]            ~ Normal(class_vector[c] · s + bias[v, c], 1)
    y               = c, given that only f[c] is positive

z and f are summed out: exactly with two classes, and with more by taking the outputs f as
independent given x. Unlabelled rows inform the loadings.

What transfers: the class vectors, so which classes lie close together. With two classes nothing
does. Only a domain's own labels orient it, unless it shares its loadings.
When it hurts: where the classes differ along directions in which the rows vary little.
Deviations: the paper has two classes, and leaves it to the loadings to turn each domain's factors
towards the classifier, which gives a thin, curved posterior with several modes. Here a pilot PCA
holds the loadings' rotation and sets `strength`, and `projection` does the turning. The class
vectors are held near a pilot too, which arranges them as the domains' separate classifiers do.

Han, Liao & Carin (2012). Cross-domain multitask learning with latent probit models. ICML.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_transfer.blocks.latent_probit import (
    factors_given_rows,
    latent_probit_logp,
    rotation_penalty,
)
from bayes_transfer.blocks.probit import OUTPUT_SD, class_log_proba
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blended
from bayes_transfer.datasets.simulated_views import N_TEST, views_split
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.views.base import ViewRows
from bayes_transfer.estimators.views.principal import NOISE_FLOOR, Pilots, Principal
from bayes_transfer.estimators.views.probit import Labelled, ProbitViews, class_vectors
from bayes_transfer.estimators.views.view import padded
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import Values

MAX_FACTORS = 100


def latent_probit(
    rows: Labelled, pilots: Pilots, geometry: np.ndarray, *, sparse: bool
) -> pm.Model:
    """`pilots` holds the statistics of all rows, labelled or not, padded to the widest view."""
    dims = ("view", "feature", "factor", "axis", "output")
    sizes = pilots.loadings.shape + geometry.shape
    coords = {dim: range(size) for dim, size in zip(dims, sizes, strict=True)}
    with pm.Model(coords=coords, check_bounds=False) as model:
        features = pm.Data("features", rows.features)
        label, bounds = pm.Data("label", rows.label), pm.Data("bounds", rows.bounds)
        count, width = pm.Data("count", pilots.count), pm.Data("width", pilots.width)
        scatter, strength = pm.Data("scatter", pilots.scatter), pm.Data("strength", pilots.strength)
        pilot, stiffness = pm.Data("pilot", pilots.loadings), pm.Data("stiffness", pilots.stiffness)
        used, size = pm.Data("used", pilots.used), pm.Data("size", len(coords["factor"]) ** -0.5)

        family = pm.Laplace if sparse else pm.Normal
        loading = family("loading", 0, size, dims=("view", "feature", "factor")) * used
        noise = pm.LogNormal("noise", np.log(0.5), 0.5, dims="view")
        projection = pm.Normal("projection", 0, 1, dims=("view", "factor", "axis"))
        class_vector = class_vectors(geometry)
        bias = pm.Normal("bias", 0, 1, dims=("view", "output"))

        logp = latent_probit_logp(
            loading,
            noise**2 + NOISE_FLOOR,
            projection.dot(class_vector),
            bias,
            statistics=(count, width, scatter, strength),
            labelled=(features, label, bounds),
        )
        pm.Potential("rows", logp)
        pm.Potential("rotation", -rotation_penalty(loading, pilot, stiffness))
    return model


class LatentProbitClassifier(ProbitViews):
    """A factor model for each domain's own columns, under one classifier. It uses unlabelled rows.

    Parameters
    ----------
    n_factors
        The most factors for one domain. It gets no more than its columns, or half its rows.
    share_loadings
        Whether the domains have the same columns and one factor model.
    sparse
        Whether loadings have a Laplace prior, or a normal one.
    """

    n_factors: int = 20
    share_loadings: bool = False
    sparse: bool = True

    model_function = staticmethod(latent_probit)
    paper = "Han, Liao & Carin (2012)"
    labels_needed = "source and target"

    def _has_one_view(self) -> bool:
        return self.share_loadings

    def _encode(self, rows: Rows) -> list[ViewRows]:
        require_count(self.n_factors, "n_factors", most=MAX_FACTORS)
        data = super()._encode(rows)
        filled = pd.DataFrame(data[0].values).groupby(data[0].domain).count()
        if not filled.all().any():
            raise ValueError(
                "Shared loadings need shared columns, but no column has values in every domain. "
                "Use LatentProbitClassifier(share_loadings=False), or HeterogeneousRBM."
            )
        self._principals = [
            Principal.learn(each.values, self.n_factors, self.sparse) for each in data
        ]
        self._learn_geometry(data)
        return data

    def _build(self, data: list[ViewRows]) -> pm.Model:
        pilots = Pilots.of(self._principals, [each.values for each in data])
        return latent_probit(self._labelled(data), pilots, self._geometry, sparse=self.sparse)

    def _start(self, data: list[ViewRows]) -> dict[str, np.ndarray]:
        return super()._start(data) | {
            "loading": padded([each.loadings for each in self._principals]),
            "noise": np.sqrt([each.noise - NOISE_FLOOR for each in self._principals]),
        }

    def _features(self, view: int, values: np.ndarray) -> np.ndarray:
        return self._principals[view].filled(values)

    def _blind_features(self, data: list[ViewRows], target: int | None) -> list[np.ndarray]:
        return [own.signal(each.values) for own, each in zip(self._principals, data, strict=True)]

    def _class_log_proba(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        scoring, covariance, to_shared = self._factor_draws(draws, view)
        weights = to_shared @ draws["class_vector"]
        bias = draws["bias"][:, view, None]
        outputs = self._features(view, values) @ (scoring @ weights) + bias
        spread = (weights * (covariance @ weights)).sum(axis=1, keepdims=True)
        return class_log_proba(outputs / np.sqrt(1 + spread))

    def _positions(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        scoring, _, to_shared = self._factor_draws(draws, view)
        weights = scoring if self.share_loadings else scoring @ to_shared
        return self._features(view, values) @ weights.mean(axis=0)

    def _factor_draws(self, draws: Values, view: int) -> tuple[np.ndarray, ...]:
        """The map from a row to its mean z, z's covariance, and the map from z to s."""
        pilot = self._principals[view]
        width, n_factors = pilot.loadings.shape
        loading, noise = draws["loading"][:, view, :width, :n_factors], draws["noise"][:, view]
        to_shared = pilot.strength @ draws["projection"][:, view, :n_factors]
        return *factors_given_rows(loading, noise**2 + NOISE_FLOOR), to_shared

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_classes: int = 3,
        n_source_rows: int = 100,
        n_target: int = 9,
        n_unlabelled: int = 60,
        widths: tuple[int, int] = (5, 12),
    ) -> TransferSplit:
        """Two factors seen through different columns; the target has the source's classes (1)."""
        rng = np.random.default_rng(random_state)
        vectors = rng.normal(size=(2, n_classes))
        truth = {"source": vectors, "target": blended(vectors, relatedness, rng)}
        frames, sizes = {}, (n_source_rows, n_target + n_unlabelled + N_TEST)
        for (name, own), n_rows, width in zip(truth.items(), sizes, widths, strict=True):
            factors = rng.normal(size=(n_rows, 2))
            values = rng.normal(factors @ rng.laplace(size=(2, width)), 1.5)
            y = rng.normal(factors @ own * OUTPUT_SD).argmax(axis=1)
            frames[name] = pd.DataFrame(values).add_prefix(f"{name}_").assign(y=y)
        return views_split(frames, n_target, {"class_vector": truth}, n_factors=2)
