"""Learning curves: held-out score against the number of labelled target rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_transfer.datasets.splitting import Seed, shuffled, time_order
from bayes_transfer.estimators import plots
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import (
    SIGNIFICANCE,
    Models,
    configured,
    estimate,
    held_out_scores,
    named,
    seeded,
)

SCORES = {"log": "log score", "log_odds": "log odds of the right class"}


@dataclass(frozen=True, repr=False, eq=False)
class LearningCurve:
    """Scores of several models on the same training samples and the same held-out rows.

    Attributes
    ----------
    scores
        One column per model, and one row per `size`, `repeat` and held-out `row`.
    reference
        The model that `table` and `plot` measure the others against.
    """

    scores: pd.DataFrame
    reference: str
    score: str

    @property
    def table(self) -> pd.DataFrame:
        return self.against(self.reference)

    def against(self, reference: str) -> pd.DataFrame:
        """By model and size: the mean score, and the paired gain over `reference`.

        Standard errors count both the training sample and the held-out rows as random.
        """
        rows = {
            (model, size): (*_estimate(at[model])[:2], *_estimate(at[model] - at[reference]))
            for model in self.scores
            for size, at in self.scores.groupby(level="size")
        }
        index = pd.MultiIndex.from_tuples(rows, names=["model", "size"])
        columns = ["score", "se", "gain", "gain_se", "p_value"]
        return pd.DataFrame(list(rows.values()), index, columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Filled dots mark a gain with p < 0.05.

        Bands are ± 1 standard error once each held-out row's difficulty, which all the models
        share, is taken out.
        """
        difficulty = self.scores.mean(axis=1).groupby("row").transform("mean")
        errors = replace(self, scores=self.scores.sub(difficulty, axis=0)).table["se"]
        ax, table, colours = plots.axes(ax), self.table, cycle(plots.PALETTE)
        for model in self.scores:
            curve = table.loc[model]
            colour = plots.GREY if model == self.reference else next(colours)
            sizes, score, error = curve.index, curve["score"], errors.loc[model]
            ax.plot(sizes, score, color=colour, label=plots.literal(model))
            ax.fill_between(sizes, score - error, score + error, color=colour, alpha=0.15, lw=0)
            faces = np.where(curve["p_value"] < SIGNIFICANCE, colour, "white").tolist()
            ax.scatter(sizes, score, facecolors=faces, edgecolors=colour, zorder=3)
        ax.set(xscale="log", xlabel="labelled target rows", ylabel=SCORES[self.score])
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.minorticks_off()
        title = f"filled dots differ from\n{plots.literal(self.reference)}"
        ax.legend(frameon=False, title=title, loc="center left", bbox_to_anchor=(1, 0.5))
        return ax

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)


def learning_curve(
    models: Models,
    X: Any,
    y: Any,
    *,
    domain: Hashable = "domain",
    target: Hashable,
    domains: Any = None,
    sizes: Sequence[int] | None = None,
    repeats: int = 10,
    n_test: int | None = None,
    reference: str | None = None,
    stratify: bool = False,
    time: Hashable = None,
    score: str = "log",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LearningCurve:
    """Score each model with all the sources and ever more of the target's labelled rows.

    Parameters
    ----------
    models
        Models or baselines, in a list or by name. `domain` and `target` are set on them.
    sizes, repeats
        How many target rows to train on, by default up to five sizes; and how many nested random
        samples of those sizes to draw.
    n_test
        How many target rows to set aside, once, to score on; by default a third. With `time` they
        are the latest, and no domain's rows from then on are trained on.
    reference
        The name of the model to measure gains against; by default the first.
    score
        "log", or "log_odds" of the right class, which rewards overconfidence.
    """
    models = {
        name: seeded(configured(model, domain=domain, target=target), 0)
        for name, model in named(models).items()
    }
    reference = next(iter(models)) if reference is None else reference
    if reference not in models or score not in SCORES:
        raise ValueError(f"reference must be one of {list(models)}, and score of {list(SCORES)}.")
    problem = Problem.of(X, y, domain, target, domains, False)
    rng, classes = np.random.default_rng(random_state), problem.y if stratify else None
    test, usable = _set_aside(problem, n_test, time, classes, rng)
    pool = np.intersect1d(usable, problem.labelled_target)
    sizes = sorted(set(_default_sizes(len(pool)) if sizes is None else sizes))
    if repeats < 1 or not 1 <= sizes[0] <= sizes[-1] <= len(pool):
        raise ValueError(
            f"repeats and sizes must be at least 1, and sizes at most {len(pool)}: the target has "
            f"{len(problem.labelled_target)} labelled rows, of which {len(test)} are held out."
        )
    always = np.setdiff1d(usable, pool)
    orders = [shuffled(pool, classes, rng) for _ in range(repeats)]
    folds = [(np.union1d(always, order[:size]), test) for size in sizes for order in orders]
    found = held_out_scores(models, problem, folds, n_jobs, progress)
    found["size"], found["repeat"] = (
        np.take(sizes, found["fold"] // repeats),
        found["fold"] % repeats,
    )
    scores = found.pivot(index=["size", "repeat", "row"], columns="model", values="log_density")
    if score == "log_odds":
        scores -= np.log(-np.expm1(scores.clip(upper=-np.finfo(float).eps)))
    return LearningCurve(scores[list(models)], reference, score)


def _set_aside(
    problem: Problem,
    n_test: int | None,
    time: Hashable,
    classes: pd.Series | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to score on, and the rows that may be trained on."""
    pool = problem.labelled_target
    n_test = len(pool) // 3 if n_test is None else n_test
    if not 1 <= n_test < len(pool):
        raise ValueError(f"Cannot hold out {n_test} of the target's {len(pool)} labelled rows.")
    if time is None:
        test = np.sort(shuffled(pool, classes, rng)[:n_test])
        return test, problem.without(test)
    when = time_order(problem.X, time)
    past = when < np.sort(when[pool])[-n_test]
    return pool[~past[pool]], np.flatnonzero(past)


def _default_sizes(available: int) -> list[int]:
    return np.geomspace(min(2, available) or 1, available or 1, 5).round().astype(int).tolist()


def _estimate(values: pd.Series) -> tuple[float, float, float]:
    return estimate(values.groupby("row").mean(), values.groupby("repeat").mean())
