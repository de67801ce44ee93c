"""How often transfer from one domain to another helps, and how often it hurts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_transfer.datasets.splitting import Seed, closest
from bayes_transfer.estimators import plots
from bayes_transfer.evaluation.curves import LearningCurve, learning_curve
from bayes_transfer.evaluation.jobs import run_jobs
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import SIGNIFICANCE, Models

type Pair = tuple[Hashable, Hashable]

_COLOURS = {"positive": plots.BLUE, "neither": "white", "negative": plots.RED}


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseTransfer:
    """A learning curve for each (source, target) pair."""

    curves: dict[Pair, LearningCurve]

    def against(self, reference: str) -> pd.DataFrame:
        """Every pair's scores and gains over the model `reference`."""
        tables = {pair: curve.against(reference) for pair, curve in self.curves.items()}
        return pd.concat(tables, names=["source", "target"])

    def shares(self, model: str, reference: str, level: float = SIGNIFICANCE) -> pd.DataFrame:
        """By size, the shares of pairs where `model` is significantly better, or worse."""
        table = self.against(reference).xs(model, level="model")
        sign = np.sign(table["gain"]) * (table["p_value"] < level)
        effects = pd.DataFrame({"positive": sign > 0, "neither": sign == 0, "negative": sign < 0})
        return effects.groupby("size").mean()

    def plot(self, model: str, reference: str, ax: Axes | None = None) -> Axes:
        """`shares` as stacked bars."""
        ax = plots.axes(ax)
        self.shares(model, reference).plot.bar(
            ax=ax, stacked=True, color=_COLOURS, edgecolor=plots.GREY, rot=0, width=0.8
        )
        ax.set_title(f"{plots.literal(model)} against {plots.literal(reference)}")
        ax.set(xlabel="labelled target rows", ylabel="share of pairs", ylim=(0, 1))
        ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
        return ax


def pairwise_transfer(
    models: Models,
    X: Any,
    y: Any,
    *,
    domain: Hashable = "domain",
    domains: Any = None,
    pairs: Sequence[Pair] | int = 20,
    sizes: Sequence[int] = (2, 4, 8, 16, 32),
    n_test: int = 100,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    **curve: Any,
) -> PairwiseTransfer:
    """Run `learning_curve`, which takes any further keywords, with one source at a time.

    `pairs` lists (source, target) pairs, or says how many to draw at random from those whose
    target has enough labelled rows.
    """
    problem = Problem.of(X, y, domain, None, domains, False)
    rng = np.random.default_rng(random_state)
    counts = problem.places[problem.labelled].value_counts(sort=False).loc[lambda n: n > 0]
    if isinstance(pairs, int):
        large = set(counts.index[counts >= max(sizes) + n_test])
        possible = [pair for pair in permutations(counts.index.tolist(), 2) if pair[1] in large]
        pairs = [possible[position] for position in rng.permutation(len(possible))[:pairs]]
    if not pairs:
        raise ValueError(f"No pair has a target with {max(sizes) + n_test} labelled rows.")
    if unknown := [name for pair in pairs for name in pair if name not in counts.index]:
        name = unknown[0]
        raise ValueError(f"No label is from {name!r}. The closest: {closest(name, counts.index)}.")

    settings = {"domain": domain, "sizes": sizes, "n_test": n_test, "progress": False, **curve}
    jobs = [
        partial(_pair_curve, models, problem, pair, random_state=seed, **settings)
        for pair, seed in zip(pairs, rng.spawn(len(pairs)), strict=True)
    ]
    curves = run_jobs("Pairs of domains", jobs, n_jobs, progress)
    return PairwiseTransfer(dict(zip(pairs, curves, strict=True)))


def _pair_curve(models: Models, problem: Problem, pair: Pair, **settings: Any) -> LearningCurve:
    part = problem.take(np.flatnonzero(problem.places.isin(pair)))
    # The pairs fill the workers already.
    return learning_curve(
        models, part.X, part.y, target=pair[1], n_jobs=1, **part.routing, **settings
    )
