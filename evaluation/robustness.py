"""`sensitivity`: do the conclusions survive other settings, such as the amount borrowed?"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from bayes_transfer.estimators import plots
from bayes_transfer.evaluation.jobs import run_jobs
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import seeded

MAX_ROWS_PREDICTED = 1000
_EFFECTS_PLOTTED = 4


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """One model's conclusions under several settings. Each frame starts with those settings.

    Attributes
    ----------
    table
        Per setting: verdict, gain, rows borrowed, the mean prediction (for a classifier, the last
        class's probability), their intervals, and whether the diagnostics passed.
    effects
        Per setting and `effect`, what `effects()` gives. Empty if the model has none.
    predictions
        Per setting and `row`: the mean with its interval, or each class's probability.
    varied
        The options that were varied.
    """

    table: pd.DataFrame
    effects: pd.DataFrame
    predictions: pd.DataFrame
    varied: tuple[str, ...]

    def plot(self, effects: Iterable[str] | None = None) -> np.ndarray:
        """Rows borrowed, the mean prediction, and `effects`: by default the least stable ones."""
        names = self._least_stable() if effects is None else list(effects)
        panels = {
            "rows borrowed": self.table[["borrowed_rows", "borrowed_lower", "borrowed_upper"]],
            "mean prediction": self.table[["mean_prediction", "mean_lower", "mean_upper"]],
        }
        for name in names:
            if name not in set(self.effects["effect"]):
                raise ValueError(f"There is no effect {name!r}.")
            rows = self.effects[self.effects["effect"] == name]
            panels[f"effect of {plots.literal(name, 25)}"] = rows[["mean", "lower", "upper"]]
        width = min(len(panels), 3)
        height = -(-len(panels) // width)
        size = (1.5 + 2.8 * width, height * (1.2 + 0.3 * len(self.table)))
        figure, grid = plt.subplots(height, width, sharey=True, figsize=size, layout="constrained")
        figure.supylabel(", ".join(self.varied), fontsize="medium")
        for ax in grid.flat[len(panels) :]:
            ax.remove()
        for ax, (title, values) in zip(grid.flat, panels.items(), strict=False):
            self._draw(plots.axes(ax), title, *values.to_numpy(dtype=float).T)
        return grid.flat[: len(panels)]

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format="{:.3g}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False, float_format="{:.3g}".format, border=0)

    def _draw(self, ax: Axes, title: str, mean: Any, lower: Any, upper: Any) -> None:
        settings = self.table[list(self.varied)].itertuples(index=False)
        labels = [plots.literal(", ".join(map(str, values))) for values in settings]
        ax.hlines(range(len(labels)), lower, upper, color=plots.BLUE)
        ax.plot(mean, range(len(labels)), "o", color=plots.BLUE)
        ax.set_yticks(range(len(labels)), labels)
        ax.locator_params(axis="x", nbins=4)
        ax.set(title=title, ylim=(len(labels) - 0.5, -0.5))

    def _least_stable(self) -> list[str]:
        """The effects whose means move furthest, in widths of their own interval."""
        if self.effects.empty:
            return []
        by_effect = self.effects.eval("width = upper - lower").groupby("effect", sort=False)
        movement = by_effect["mean"].agg(np.ptp) / by_effect["width"].mean()
        return movement.dropna().nlargest(_EFFECTS_PLOTTED).index.tolist()


def sensitivity(
    model: Any,
    X: Any,
    y: Any,
    *,
    vary: Mapping[str, Iterable[Any]],
    domains: Any = None,
    X_new: Any = None,
    prob: float = 0.9,
    n_jobs: int | None = None,
) -> Sensitivity:
    """Refit a predictive model, with one seed, under every combination of the options in `vary`.

    Predictions are for `X_new`; by default, for the target's first 1,000 rows.
    """
    values = {
        name: [] if isinstance(each, str) or not np.iterable(each) else list(each)
        for name, each in vary.items()
    }
    if not values or not all(values.values()):
        raise ValueError("vary must map options to lists, such as {'robust_weight': [0.1, 0.5]}.")
    if not hasattr(model, "predict") or model.target is None:
        raise ValueError("sensitivity needs a model that predicts an outcome, and has a target.")
    problem = Problem.of(X, y, model.domain, model.target, domains, model.new_domains == "allow")
    if X_new is None:
        if not problem.in_target.any():
            raise ValueError("The target has no rows to predict. Pass some as X_new.")
        X_new = problem.take(np.flatnonzero(problem.in_target)[:MAX_ROWS_PREDICTED]).X
    settings = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    variants = [seeded(model, 0).set_params(**setting, progress=False) for setting in settings]
    jobs = [partial(_conclusions, variant, problem, X_new, prob) for variant in variants]
    table, effects, predictions = (
        pd.concat(map(_labelled, frames, settings), ignore_index=True)
        for frames in zip(*run_jobs("Refitting", jobs, n_jobs, model.progress), strict=True)
    )
    return Sensitivity(table, effects, predictions, tuple(values))


def _conclusions(model: Any, problem: Problem, X_new: Any, prob: float) -> list[pd.DataFrame]:
    report = model.fit(problem.X, problem.y, **problem.routing).transfer_report()
    if is_classifier(model):
        predictions = pd.DataFrame(model.predict_proba(X_new), columns=model.classes_)
        predictions = predictions.add_prefix("probability_")
        typical, interval = predictions.iloc[:, -1].mean(), np.full(2, np.nan)
    else:
        lower, upper = model.predict_interval(X_new, prob).T
        predictions = pd.DataFrame({"mean": model.predict(X_new), "lower": lower, "upper": upper})
        typical = predictions["mean"].mean()
        tails = [(1 - prob) / 2, (1 + prob) / 2]
        interval = np.quantile(model.predict_draws(X_new).mean(axis=1), tails)
    line = {
        "verdict": report.verdict,
        "gain": report.gain,
        "borrowed_rows": report.borrowed_rows,
        "borrowed_lower": report.borrowed_rows_interval[0],
        "borrowed_upper": report.borrowed_rows_interval[1],
        "mean_prediction": typical,
        "mean_lower": interval[0],
        "mean_upper": interval[1],
        "diagnostics_ok": model.diagnostics().ok,
    }
    effects = model.effects(prob=prob) if hasattr(model, "effects") else pd.DataFrame()
    return [pd.DataFrame([line]), _named_index(effects, "effect"), _named_index(predictions, "row")]


def _named_index(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    flat = [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in frame.index]
    return frame.set_axis(pd.Index(flat, name=name)).reset_index()


def _labelled(frame: pd.DataFrame, setting: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: [value] * len(frame) for name, value in setting.items()}).join(frame)
