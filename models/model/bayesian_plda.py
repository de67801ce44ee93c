"""Two-covariance PLDA, with the sources' tempered posterior as the target's prior.

For identity s, in P whitened directions, with ν = P + 2:

    centre   ~ Normal(0, 3)
    between  ~ Wishart(ν, diag(1 / guess) / ν)      precisions; guess is half the rows' variance
    within   ~ Wishart(ν, I / ν)
    voice[s] ~ Normal(centre, between⁻¹)
    x        ~ Normal(voice[s], within⁻¹)

    log posterior = log prior + a0 · log p(source rows) + log p(target rows)

The voices are summed out. a0 is `source_weight`: 1 pools the domains and 0 ignores the sources.

What transfers: the two covariances, and the directions that are kept.
When it hurts: where the target's vectors vary in other ways than the sources', unless a0 is small;
and where identities differ in spread, which makes the ratios too extreme.
Deviations: one joint fit replaces two variational stages. The directions and the priors' scales
are estimated from the rows, under the same weights. Scoring with heavy tails, and the
temperature, are additions.

Villalba & Lleida (2012). Bayesian adaptation of PLDA based speaker recognition to domains with
scarce development data.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks import two_covariance
from bayes_transfer.blocks.two_covariance import Identities, TwoCovarianceLogp
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.datasets.simulated_vectors import simulated_classes
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.vectors.data import (
    ClassBasis,
    ClassSummary,
    Encoded,
    Vectors,
    class_means,
)
from bayes_transfer.estimators.vectors.generative import GenerativeClassifier
from bayes_transfer.inference.checks import require_count, require_positive
from bayes_transfer.inference.draws import Values, log_mean_exp
from bayes_transfer.inference.settings import ADVI, NUTS, Settings
from bayes_transfer.inference.structure import Structure

MAX_DIRECTIONS = 100
_PAIRS_AT_ONCE = 5000
MAX_SIZE_FOR_NUTS, MAX_IDENTITIES_FOR_NUTS = 24, 200


def plda(identities: Identities, between_guess: np.ndarray) -> pm.Model:
    """`identities` holds each one's count, mean and weight, and the scatter within them."""
    size = len(between_guess)
    with pm.Model(coords={"coordinate": range(size), "other": range(size)}) as model:
        data = [pm.Data(name, values) for name, values in identities._asdict().items()]
        freedom = pm.Data("freedom", size + 2)
        between_root = pm.Data("between_root", np.diag((between_guess * (size + 2)) ** -0.5))
        within_root = pm.Data("within_root", np.eye(size) / np.sqrt(size + 2))

        square = ("coordinate", "other")
        centre = pm.Normal("centre", 0, 3, dims="coordinate")
        between = pm.Wishart("between", freedom, scale_chol=between_root, dims=square)
        within = pm.Wishart("within", freedom, scale_chol=within_root, dims=square)
        pm.Potential("rows", TwoCovarianceLogp()(centre, between, within, *data)[0])
    return model


def _identities(data: Encoded) -> Identities:
    x, rows = data.x, data.rows.by_weight()
    count, mean = class_means(x, rows.label)
    residual = x - mean[rows.label]
    scatter = (residual.T * rows.weight) @ residual
    weight = np.bincount(rows.label, rows.weight) / count
    return Identities(count, mean, weight, scatter).condensed()


def _between_guess(data: Encoded) -> np.ndarray:
    return np.maximum(np.average(data.x**2, axis=0, weights=data.rows.weight), 1) / 2


def _identified(draws: xr.Dataset) -> xr.Dataset:
    diagonal = xr.DataArray(np.arange(draws.sizes["other"]), dims="direction")
    return draws.isel(coordinate=diagonal, other=diagonal, drop=True)


class BayesianPLDA(GenerativeClassifier):
    """Says whether two vectors share an identity, and which enrolled identity a vector has.

    Parameters
    ----------
    n_components
        How many whitened directions to keep, at most 100: those in which identities differ most.
    tail
        Vectors are scored by Student's t with so many degrees of freedom, so that an outlier does
        not give an extreme answer. None scores by the normal densities of the fit.
    """

    n_components: int = 40
    tail: float | None = 4.0

    model_function = staticmethod(plda)
    paper = "Villalba & Lleida (2012)"
    _max_classes = 10_000

    def log_likelihood_ratio(self, X: Any, other: Any) -> np.ndarray:
        """For each row of `X` and the same row of `other`: the log odds for one identity over two.

        Neither needs to be enrolled. Either may be a single row, to compare with all of the other.
        """
        check_is_fitted(self)
        first, second = (self._summary.basis(self._read_anywhere(each)) for each in (X, other))
        if len(first) != len(second) and min(len(first), len(second)) > 1:
            raise ValueError(f"X has {len(first)} rows but other has {len(second)}: pair them.")
        first, second = np.broadcast_arrays(first, second)
        ratios = np.empty(len(first))
        for block in gen_batches(len(ratios), _PAIRS_AT_ONCE):
            same, apart = log_mean_exp(
                self._pair_log_densities(draw, first[block], second[block]) for draw in self._draws
            )
            ratios[block] = same - apart
        return ratios

    def _pair_log_densities(
        self, draw: Values, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """If each pair has one identity, and if it has two."""
        forward, spread = two_covariance.diagonalised(draw["between"], draw["within"])
        a, b = ((each - draw["centre"]) @ forward for each in (first, second))
        # A pair's sum and difference are independent under either hypothesis.
        squares = np.hstack([a + b, a - b]) ** 2 / 2
        variance = 1 + np.kron([[2, 0], [1, 1]], spread)
        densities = self._log_density(squares @ (1 / variance.T), variance)
        return densities.T + 2 * np.linalg.slogdet(forward)[1]

    def _log_density(self, distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """But for a constant, from the squared Mahalanobis distance."""
        height = -np.log(variance).sum(axis=-1) / 2
        if self.tail is None:
            return height - distance / 2
        return np.log(1 + distance / self.tail) * (-(self.tail + variance.shape[-1]) / 2) + height

    def _encode(self, rows: Rows) -> Encoded:
        require_count(self.n_components, "n_components", most=MAX_DIRECTIONS)
        if self.tail is not None:
            require_positive(self.tail, "tail, unless None,")
        return super()._encode(rows)

    def _basis(self, rows: Vectors) -> ClassBasis:
        return ClassBasis.discriminant(rows, self.n_components)

    def _build(self, data: Encoded) -> pm.Model:
        return plda(_identities(data), _between_guess(data))

    def _auto_engine(self, data: Encoded) -> Settings:
        n_identities, size = data.summary.mean.shape
        small = size <= MAX_SIZE_FOR_NUTS and n_identities <= MAX_IDENTITIES_FOR_NUTS
        return NUTS() if small else ADVI()

    def _structure(self, data: Encoded) -> Structure:
        guess = self._guess(data)
        return Structure(identified=_identified, start=lambda rng: guess)

    def _guess(self, data: Encoded) -> Values:
        guess = _between_guess(data)
        between, within = two_covariance.estimate(_identities(data), len(guess) + 2, guess)
        return {"centre": np.zeros(len(guess)), "between": between, "within": within}

    def _log_scores(
        self, summary: ClassSummary, draw: Values, x: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        forward, spread = two_covariance.diagonalised(draw["between"], draw["within"])
        x, mean = ((each - draw["centre"]) @ forward for each in (x, summary.mean[classes]))
        voice, doubt = two_covariance.identity_posterior(mean, summary.count[classes, None], spread)
        precision = 1 / (1 + doubt)
        distance = np.hstack([x**2, -2 * x]) @ np.hstack([precision, precision * voice]).T
        distance += np.sum(precision * voice**2, axis=1)
        return self._log_density(distance, 1 + doubt) + np.linalg.slogdet(forward)[1]

    def _tables(self) -> dict[str, pd.DataFrame]:
        ratios = [
            two_covariance.diagonalised(each["between"], each["within"])[1] for each in self._draws
        ]
        table = pd.DataFrame({"between / within variance": np.median(ratios, axis=0)})
        return {"Directions": table.set_axis(pd.RangeIndex(1, len(table) + 1, name="direction"))}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how well each direction tells identities apart."""
        check_is_fitted(self)
        ratios = self._tables()["Directions"].iloc[:, 0]
        title = f"Directions that tell identities apart (source weight {self.source_weight_:g})"
        return plots.bars(ratios, ax, title=title, label=str(ratios.name), reference=1)

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 30,
        n_new: int = 8,
        n_examples: int = 2,
        n_rows: int = 7,
        n_features: int = 4,
    ) -> TransferSplit:
        """Identities whose vectors vary in one way (1), or in another way in the target (0)."""
        rng = np.random.default_rng(random_state)
        size = np.geomspace(2, 0.1, n_features)[:, None] / np.sqrt(n_features)
        shared, unrelated = size * rng.normal(size=(2, n_features, n_features))
        own = blend(shared, unrelated, max(relatedness, 0))  # A covariance has no opposite.
        root = np.stack([*[own] * n_new, *[shared] * n_sources])
        voice = rng.normal(size=(len(root), n_features))
        x = voice + np.einsum("nsi,sij->nsj", rng.normal(size=(n_rows, *voice.shape)), root)
        truth = {"voice": voice, "between": np.eye(n_features), "within": root[0].T @ root[0]}
        return simulated_classes(x, n_new, n_examples, rng, truth)
