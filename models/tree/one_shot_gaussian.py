"""Gaussian classes in families, so that a class with one example inherits its family's shape.

For class c, family k and coordinate j, in a basis that whitens the pooled spread within classes:

    weight          ~ Dirichlet(1)
    centre[k, j]    ~ Normal(0, spread[j])               spread is that of the class means
    typical[j]      ~ Normal(0, 1)
    precision[k, j] ~ LogNormal(typical[j], 0.7)         the family's metric
    shape           ~ LogNormal(1, 1)                    how closely classes keep to that metric
    closeness[j]    ~ LogNormal(−2 log spread[j], 1)     and to their family's centre
    z[c]            ~ Categorical(weight)
    τ[c, j]         ~ Gamma(shape, shape / precision[z[c], j])
    μ[c, j]         ~ Normal(centre[z[c], j], 1 / √(closeness[j] · τ[c, j]))
    x[j]            ~ Normal(μ[c, j], 1 / √τ[c, j])

z, τ and μ are summed out, so a new row of a class follows a mixture of Student's t. A source
class's likelihood is raised to the power `source_weight`.

What transfers: the whitening, and each family's centre and precisions.
When it hurts: where the target's classes vary along directions in which the sources' are tight.
Deviations: a fixed number of families with Dirichlet weights replaces the Chinese restaurant
process; the top priors are simpler, and the families share `shape`. The whitening, a floor on each
variance, the source weight and the temperature are additions.

Salakhutdinov, Tenenbaum & Torralba (2012). One-shot learning with a hierarchical nonparametric
Bayesian model.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from matplotlib.axes import Axes
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.student_mixtures import mixture_log_densities
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.datasets.simulated_vectors import simulated_classes
from bayes_transfer.estimators.vectors import families
from bayes_transfer.estimators.vectors.data import ClassBasis, ClassSummary, Encoded, Vectors
from bayes_transfer.estimators.vectors.generative import GenerativeClassifier
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import Values
from bayes_transfer.inference.settings import ADVI, Settings
from bayes_transfer.inference.structure import Exchangeable, Structure


def gaussian_families(summary: ClassSummary, *, n_families: int) -> pm.Model:
    """`summary` holds each class's count, mean and sum of squared deviations."""
    coords = {"family": range(n_families), "coordinate": range(summary.mean.shape[1])}
    with pm.Model(coords=coords) as model:
        count = pm.Data("count", summary.count)[:, None, None]
        mean = pm.Data("mean", summary.mean)[:, None]
        squares = pm.Data("squares", summary.squares)[:, None]
        spread = pm.Data("spread", families.spread(summary), dims="coordinate")

        weight = pm.Dirichlet("weight", pm.Data("ones", np.ones(n_families)), dims="family")
        centre = pm.Normal("centre", 0, spread, dims=("family", "coordinate"))
        typical = pm.Normal("typical", 0, 1, dims="coordinate")
        precision = pm.LogNormal("precision", typical, 0.7, dims=("family", "coordinate"))
        shape = pm.LogNormal("shape", 1, 1)
        closeness = pm.LogNormal("closeness", -2 * pt.log(spread), 1, dims="coordinate")

        rate = shape / precision
        new_shape = shape + count / 2
        new_rate = rate + _misfit(count, mean - centre, squares, closeness)
        by_family = (shape * pt.log(rate) - new_shape * pt.log(new_rate)).sum(axis=-1)
        common = pt.gammaln(new_shape) - pt.gammaln(shape) - pt.log1p(count / closeness) / 2
        by_class = pt.logsumexp(pt.log(weight) + by_family, axis=1) + common.sum(axis=(1, 2))
        pm.Potential("rows", (pm.Data("power", summary.weight) * by_class).sum())
    return model


def _misfit(count: Any, offset: Any, squares: Any, closeness: Any) -> Any:
    """What a class's rows add to the rate of its precision."""
    floor = families.VARIANCE_FLOOR * count
    return (squares + floor + closeness * count / (closeness + count) * offset**2) / 2


def _given_examples(summary: ClassSummary, draw: Values, classes: Any) -> tuple[np.ndarray, ...]:
    """Classes × families: the log probability, and the class's mean and rate in that family."""
    count, closeness = summary.count[classes, None, None], draw["closeness"]
    mean, squares = summary.mean[classes, None], summary.squares[classes, None]
    rate = draw["shape"] / draw["precision"]
    new_rate = rate + _misfit(count, mean - draw["centre"], squares, closeness)
    fit = draw["shape"] * np.log(rate) - (draw["shape"] + count / 2) * np.log(new_rate)
    location = (closeness * draw["centre"] + count * mean) / (closeness + count)
    return log_softmax(np.log(draw["weight"]) + fit.sum(axis=2), axis=1), location, new_rate


class OneShotGaussian(GenerativeClassifier):
    """Recognises a class from one example, by the spread of the known classes that it resembles.

    Parameters
    ----------
    n_families
        The most families that the classes may fall into.
    decorrelate
        Whether to remove the features' pooled correlation within classes first.
    """

    n_families: int = 8
    decorrelate: bool = True

    model_function = staticmethod(gaussian_families)
    paper = "Salakhutdinov, Tenenbaum & Torralba (2012)"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each class under its most probable family."""
        tree = families.tree_of(self.classes_, self.families_.to_numpy().argmax(axis=1))
        return families.plot(tree, self.classes_[self._own_classes(self._target)], ax)

    def _basis(self, rows: Vectors) -> ClassBasis:
        require_count(self.n_families, "n_families", least=2)
        return ClassBasis.whitening(rows, self.decorrelate)

    def _build(self, data: Encoded) -> pm.Model:
        return gaussian_families(data.summary, n_families=self.n_families)

    def _auto_engine(self, data: Encoded) -> Settings:
        # Chains rarely move a class between families, so they would disagree however long they ran.
        return ADVI()

    def _structure(self, data: Encoded) -> Structure:
        guess = self._guess(data)
        return Structure(
            exchangeable=(Exchangeable("family", "centre"),),
            identified=lambda draws: draws[["typical", "shape", "closeness"]],
            start=lambda rng: guess,
        )

    def _guess(self, data: Encoded) -> Values:
        return families.estimate(data.summary, self.n_families)

    def _log_scores(
        self, summary: ClassSummary, draw: Values, x: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        log_weight, location, rate = _given_examples(summary, draw, classes)
        count = summary.count[classes]
        width = 2 * rate * (1 + 1 / (draw["closeness"] + count[:, None, None]))
        return mixture_log_densities(x, log_weight, location, width, 2 * draw["shape"] + count)

    @property
    def families_(self) -> pd.DataFrame:
        """Classes × families: the probability that each belongs to each."""
        check_is_fitted(self)
        return self._families(slice(None))

    def _families(self, classes: Any) -> pd.DataFrame:
        by_draw = [np.exp(_given_examples(self._summary, at, classes)[0]) for at in self._draws]
        names = pd.Index(self.classes_[classes], name="class")
        return pd.DataFrame(np.mean(by_draw, axis=0), names, families.names(self.n_families))

    def _tables(self) -> dict[str, pd.DataFrame]:
        own = self._families(self._own_classes(self._target))
        table = pd.DataFrame({"family": own.idxmax(axis=1), "probability": own.max(axis=1)})
        return {"Families": table}

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_classes: int = 15,
        n_new: int = 6,
        n_examples: int = 1,
        n_rows: int = 20,
        n_features: int = 6,
    ) -> TransferSplit:
        """Three families of different shapes, which new classes keep (1) or not (0)."""
        rng = np.random.default_rng(random_state)
        family = np.arange(n_classes) % 3
        mean = rng.normal(rng.normal(0, 4, (3, n_features))[family], 0.6)
        shared, unrelated = rng.normal(0, 1, (2, 3, n_features))[:, family]
        scale = np.exp(blend(shared, unrelated, relatedness, own=slice(n_new)) - 0.5)
        x = rng.normal(mean, scale, (n_rows, n_classes, n_features))
        truth = {"family": family, "mean": mean, "scale": scale}
        return simulated_classes(x, n_new, n_examples, rng, truth)
