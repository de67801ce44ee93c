"""How often transfer from one domain to another helps, and how often it hurts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.axes import Axes

from bayes_transfer.datasets.splitting import Seed, closest
from bayes_transfer.estimators import plots
from bayes_transfer.evaluation.curves import LearningCurve, learning_curve
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import SIGNIFICANCE, Models
from bayes_transfer.inference.progress import progress_bar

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

    def job(pair: Pair, seed: np.random.Generator) -> Any:
        part = problem.take(np.flatnonzero(problem.places.isin(pair)))
        settings = {"sizes": sizes, "n_test": n_test, "random_state": seed, "progress": False}
        return delayed(learning_curve)(
            models,
            part.X,
            part.y,
            domain=domain,
            target=pair[1],
            **part.routing,
            **settings,
            **curve,
        )

    curves = {}
    with progress_bar("Pairs of domains", len(pairs), progress) as advance:
        results = Parallel(n_jobs, return_as="generator")(map(job, pairs, rng.spawn(len(pairs))))
        for pair, result in zip(pairs, results, strict=True):
            curves[pair] = result
            advance(len(curves))
    return PairwiseTransfer(curves)
