"""A restricted Boltzmann machine whose hidden units explain every domain's columns and the class.

For visible units v (a bit for each column, then the class, one-hot) and hidden units h = ±½:

    weight[j]      ~ Normal(0, 0.5), or (0, 2) for a class
    bias[j]        ~ Normal(0, 2)
    hidden_bias[k] ~ Normal(0, 2)
    p(v, h)        ∝ exp(bias · v + hidden_bias · h + (v − mean v)ᵀ · weight · h)

All 2^H states of h are enumerated, so the normaliser is exact, and so is summing out the columns
and the label that a row lacks. Hidden units may swap places and signs.

What transfers: the hidden units. Rows that have two domains' columns tie these together, and then
one domain's labels classify the other's rows. Without such rows, each domain needs labels.
When it hurts: the units describe what varies most, which need not be the class.
Reconstruction. Deviations: few hidden units, and no contrastive divergence; centred units.

Wei & Pal (2011). Heterogeneous transfer learning with RBMs. AAAI.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special
from sklearn.utils.extmath import randomized_svd

from bayes_transfer.blocks.hidden_states import all_states, state_sum
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.datasets.relatedness import blended
from bayes_transfer.datasets.simulated_views import N_TEST, views_split
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.views.base import ViewClassifier, ViewRows
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.diagnostics import InferenceWarning
from bayes_transfer.inference.draws import Values, flat_values
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.runner import fit_model
from bayes_transfer.inference.settings import ADVI
from bayes_transfer.inference.structure import Exchangeable, Structure

MAX_HIDDEN = 12
COLUMN_SD, CLASS_SD = 0.5, 2.0


def heterogeneous_rbm(
    visible: np.ndarray, mean: np.ndarray, *, n_classes: int, n_hidden: int
) -> pm.Model:
    """`visible` is rows × units: 0, 1 or NaN. The last `n_classes` units are the class."""
    n_rows, n_units = visible.shape
    is_class = np.arange(n_units) >= n_units - n_classes
    # The normaliser is the sum for one more row, in which nothing is known.
    rows = np.vstack([visible, np.full(n_units, np.nan)])
    patterns, pattern = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    coords = {"unit": range(n_units), "hidden": range(n_hidden)}
    with pm.Model(coords=coords, check_bounds=False) as model:
        on, mean = pm.Data("on", np.nan_to_num(rows)), pm.Data("mean", mean)
        times = pm.Data("times", np.append(np.ones(n_rows), -n_rows))
        pattern = pm.Data("pattern", pattern)
        missing = pm.Data("missing", patterns[:, ~is_class].astype(float))
        unlabelled = pm.Data("unlabelled", patterns[:, -1].astype(float))
        states = pm.Data("states", all_states(n_hidden) - 0.5)
        spread = pm.Data("spread", np.where(is_class, CLASS_SD, COLUMN_SD))

        weight = pm.Normal("weight", 0, spread[:, None], dims=("unit", "hidden"))
        bias = pm.Normal("bias", 0, 2, dims="unit")
        hidden_bias = pm.Normal("hidden_bias", 0, 2, dims="hidden")

        energy, width = bias[:, None] + weight @ states.T, missing.shape[1]
        of_gaps = missing @ pt.softplus(energy[:width])
        of_label = unlabelled[:, None] * pt.logsumexp(energy[width:], axis=0)
        field = on @ weight + (hidden_bias - mean @ weight)
        of_hidden = state_sum(field, of_gaps + of_label, states, pattern, times)
        pm.Potential("rows", times @ on @ bias + of_hidden)
    return model


def _start(
    visible: np.ndarray, mean: np.ndarray, n_hidden: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each hidden unit begins on one of the rows' principal axes."""
    axes = randomized_svd(np.nan_to_num(visible - mean), n_hidden, random_state=0)[2]
    weight = np.pad(2 * axes.T, ((0, 0), (0, n_hidden - len(axes))))
    return {"weight": weight, "bias": special.logit(mean), "hidden_bias": np.zeros(n_hidden)}


class HeterogeneousRBM(ViewClassifier):
    """Classifies a row from whichever columns it has. Paired rows link the domains' columns.

    A column becomes one bit: whether it is above its mean. Zeros and ones stay as they are.

    Parameters
    ----------
    n_hidden
        Hidden units, at most 12. Each one doubles the time.
    """

    n_hidden: int = 8

    model_function = staticmethod(heterogeneous_rbm)
    paper = "Wei & Pal (2011)"
    labels_needed = "source, and target unless rows are paired"

    def _has_one_view(self) -> bool:
        return True

    def _encode(self, rows: Rows) -> list[ViewRows]:
        require_count(self.n_hidden, "n_hidden", most=MAX_HIDDEN)
        require_memory(24 * len(rows) * 2**self.n_hidden, "The rows' states", "Lower n_hidden.")
        data = super()._encode(rows)
        self._views = [replace(each, required=np.zeros_like(each.required)) for each in self._views]
        visible = self._visible(data[0])
        self._mean = (np.nansum(visible, axis=0) + 0.5) / (np.isfinite(visible).sum(axis=0) + 1)
        return data

    def _visible(self, rows: ViewRows) -> np.ndarray:
        one_hot = rows.label[:, None] == np.arange(len(self.classes_))
        label = np.where(rows.label[:, None] < 0, np.nan, one_hot)
        return np.hstack([np.heaviside(rows.values, 0), label])

    def _build(self, data: list[ViewRows]) -> pm.Model:
        return heterogeneous_rbm(
            self._visible(data[0]), self._mean, n_classes=len(self.classes_), n_hidden=self.n_hidden
        )

    def _structure(self, data: list[ViewRows]) -> Structure:
        return replace(
            super()._structure(data),
            exchangeable=(Exchangeable("hidden", "weight", signed=("weight", "hidden_bias")),),
            start=partial(_start, self._visible(data[0]), self._mean, self.n_hidden),
        )

    def _class_log_proba(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        return np.log([state @ classes for state, classes in self._given(draws, values)])

    def _positions(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        states = all_states(self.n_hidden)
        return np.mean([state @ states for state, _ in self._given(draws, values)], axis=0)

    def _given(self, draws: Values, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each draw, p(state | row) and p(class | state)."""
        states, width = all_states(self.n_hidden) - 0.5, values.shape[1]
        patterns, pattern = np.unique(np.isnan(values), axis=0, return_inverse=True)
        for weight, bias, hidden_bias in zip(
            draws["weight"], draws["bias"], draws["hidden_bias"], strict=True
        ):
            columns, classes = np.split(bias[:, None] + weight @ states.T, [width])
            table = patterns @ np.logaddexp(0, columns) + np.logaddexp.reduce(classes)
            field = (values > 0) @ weight[:width] + hidden_bias - self._mean @ weight
            yield (
                special.softmax(field @ states.T + table[pattern], axis=1),
                special.softmax(classes.T, axis=1),
            )

    def _blind_features(self, data: list[ViewRows], target: int | None) -> list[np.ndarray]:
        (rows,) = data
        blind = [replace(rows, label=np.where(rows.domain == target, -1, rows.label))]
        with warnings.catch_warnings(action="ignore", category=InferenceWarning):
            fit = fit_model(
                self._model_for(blind),
                ADVI(steps=500, draws=10),
                structure=self._structure(blind),
                random_state=self._seed,
                progress=False,
            )
        return [self._positions(flat_values(fit.idata["posterior"].to_dataset()), 0, rows.values)]

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_source_rows: int = 150,
        n_pairs: int = 100,
        n_target: int = 12,
        widths: tuple[int, int] = (10, 14),
    ) -> TransferSplit:
        """Two hidden units behind the source's bits, the target's bits and four classes.

        The target's own rows show the units as the paired rows do (1), or in an unrelated way (0).
        """
        rng = np.random.default_rng(random_state)
        source, target = (rng.normal(size=(2, width)) for width in widths)
        views = {
            "source": {"source": source},
            "paired": {"source": source, "target": target},
            "target": {"target": blended(target, relatedness, rng)},
        }
        frames = {}
        for name, n_rows in zip(views, (n_source_rows, n_pairs, n_target + N_TEST), strict=True):
            y = rng.integers(4, size=n_rows)
            hidden = all_states(2)[y] - 0.5
            bits = [
                pd.DataFrame(rng.binomial(1, special.expit(3 * hidden @ weight))).add_prefix(
                    f"{view}_"
                )
                for view, weight in views[name].items()
            ]
            frames[name] = pd.concat(bits, axis=1).assign(y=pd.NA if name == "paired" else y)
        return views_split(frames, n_target, {"weight": views}, n_hidden=3)
