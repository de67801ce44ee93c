"""Recognise a class that has no examples by its attributes, which are learned from other classes.

A[c, m] says whether class c has attribute m. With x whitened within classes and a 1 appended:

    weights[o] ~ Normal(0, 0.7 / √coordinates)      for each attribute, or each seen class

    direct (DAP):    A[y, m] ~ Bernoulli(p[m]),  p[m] = sigmoid(x · weights[m] + logit q[m])
    indirect (IAP):  y ~ softmax(x · weights + log count),  p[m] = Σ_c P(c | x) A[c, m]

    score(c) = Π_m P(A[c, m] | p[m]) / P(A[c, m] | q[m])

q[m] is the attribute's smoothed frequency in the training rows, and p is averaged over draws. The
prior is tight since a class's rows all repeat one fact about each attribute.

What transfers: the map from features to attributes.
When it hurts: where an attribute does not show in the features, or shows differently in the new
classes. Given examples of those, a model that uses them alone is usually better.
Deviations: Bayesian linear classifiers replace kernel machines. The whitening and the temperature
are additions, and attributes on which all seen classes agree are left out of the score.

Lampert, Nickisch & Harmeling (2009). Learning to detect unseen object classes by between-class
attribute transfer.
"""

from collections.abc import Hashable, Sequence
from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import expit, log_softmax, logit, softmax

from bayes_transfer.blocks.penalised_weights import most_probable_steps, with_intercept
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blend
from bayes_transfer.datasets.simulated_vectors import class_names, simulated_classes
from bayes_transfer.estimators.vectors.data import ClassSummary, Encoded
from bayes_transfer.estimators.vectors.described import DescribedClasses
from bayes_transfer.inference.checks import require_one_of
from bayes_transfer.inference.draws import Values

LOGIT_SCALE = 0.7


def attribute_weights(
    x: np.ndarray, outcome: np.ndarray, offset: np.ndarray, *, outputs: Sequence[Hashable]
) -> pm.Model:
    """`outcome` is rows × attributes if the model is direct, and else each row's class."""
    with pm.Model(coords={"output": outputs, "coordinate": range(x.shape[1])}) as model:
        scale = pm.Data("scale", _scale(x))
        x, outcome = pm.Data("x", x), pm.Data("outcome", outcome)
        offset = pm.Data("offset", offset, dims="output")

        weights = pm.Normal("weights", 0, scale, dims=("output", "coordinate"))
        logits = x @ weights.T + offset
        if outcome.ndim == 2:
            pm.Potential("attributes", (outcome * logits - pm.math.log1pexp(logits)).sum())
        else:
            log_proba = pm.math.log_softmax(logits, axis=1)
            pm.Potential("labels", log_proba[pm.math.arange(x.shape[0]), outcome].sum())
    return model


def _scale(x: np.ndarray) -> float:
    return LOGIT_SCALE / np.sqrt(x.shape[1])


class AttributeClassifier(DescribedClasses):
    """Zero-shot classification from a table that says which classes have which attributes.

    Parameters
    ----------
    mode
        "direct" learns a classifier for each attribute. "indirect" learns one over the seen
        classes, and averages their attributes.
    """

    mode: str = "direct"

    model_function = staticmethod(attribute_weights)
    paper = "Lampert, Nickisch & Harmeling (2009)"

    def _build(self, data: Encoded) -> pm.Model:
        seen = self.classes_[data.summary.count > 0]
        outputs = self.attributes_.columns if self._direct else seen
        return attribute_weights(*self._regression(data), outputs=outputs)

    @property
    def _direct(self) -> bool:
        require_one_of(self.mode, "mode", ("direct", "indirect"))
        return self.mode == "direct"

    def _n_outputs(self) -> int:
        return self.attributes_.shape[self._direct]

    def _regression(self, data: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        label, seen = data.rows.label, np.flatnonzero(data.summary.count)
        outcome = self._has[label] if self._direct else np.searchsorted(seen, label)
        return with_intercept(data.x), outcome, self._offset(data.summary)

    def _offset(self, summary: ClassSummary) -> np.ndarray:
        count = summary.count
        return logit(self._frequency(summary)) if self._direct else np.log(count[count > 0])

    def _guess(self, data: Encoded) -> Values:
        x, outcome, offset = self._regression(data)
        loading = _scale(x) * np.eye(len(offset))
        return {"weights": loading @ most_probable_steps(x, outcome, offset, loading)}

    def _logits(self, summary: ClassSummary, draw: Values, x: np.ndarray) -> np.ndarray:
        return with_intercept(x) @ draw["weights"].T + self._offset(summary)

    def _attribute_proba(self, summary: ClassSummary, draw: Values, x: np.ndarray) -> np.ndarray:
        logits = self._logits(summary, draw, x)
        if self._direct:
            return expit(logits)
        return softmax(logits, axis=1) @ self._has[summary.count > 0]

    def _label_log_likelihood(self, data: Encoded, draw: Values) -> np.ndarray:
        logits, seen = self._logits(data.summary, draw, data.x), data.summary.count > 0
        scores = np.full((len(logits), len(seen)), -np.inf)
        if self._direct:
            scores[:, seen] = logits @ self._has[seen].T - np.logaddexp(0, logits).sum(1)[:, None]
        else:
            scores[:, seen] = log_softmax(logits, axis=1)
        return scores

    def _resimulate(self, data: Encoded, draw: xr.Dataset, rng: np.random.Generator) -> Encoded:
        if self._direct:
            raise NotImplementedError(
                "Direct attribute prediction cannot be calibrated by simulation: the attributes "
                "that it draws need not be those of any class."
            )
        return super()._resimulate(data, draw, rng)

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_new: int = 3,
        n_examples: int = 1,
        n_rows: int = 14,
        n_features: int = 6,
    ) -> TransferSplit:
        """Twelve classes whose four attributes move their means: the new ones' alike (1) or not."""
        rng = np.random.default_rng(random_state)
        table = rng.permutation(16)[:12, None] >> np.arange(4) & 1
        shared, unrelated = (table - 0.5) @ rng.normal(0, 1.2, (2, 4, n_features))
        mean = blend(shared, unrelated, relatedness, own=slice(n_new))
        x = rng.normal(mean, 1, (n_rows, *mean.shape))
        attributes = pd.DataFrame(table, class_names(12)).add_prefix("attribute ")
        return simulated_classes(x, n_new, n_examples, rng, {"mean": mean}, attributes=attributes)


class DAP(AttributeClassifier):
    """Direct attribute prediction: a logistic classifier for each attribute."""

    mode: str = field(default="direct", init=False)

    paper = AttributeClassifier.paper


class IAP(AttributeClassifier):
    """Indirect attribute prediction: a row has the attributes of the seen classes it resembles."""

    mode: str = field(default="indirect", init=False)

    paper = AttributeClassifier.paper
