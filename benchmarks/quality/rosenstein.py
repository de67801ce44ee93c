"""Both figures of Rosenstein, Marx, Kaelbling and Dietterich (2006), on public data.

    python -m benchmarks.quality.rosenstein [--pairs 30] [--repeats 8] [--output docs]

Their data, on whether 21 people accept meetings, are not public. In their place: whether each of 21
random MovieLens users gives a film four stars or more, from 15 features of the film. The protocol
is theirs: one source person and one target, 100 held-out target rows, 2 to 32 training rows
stratified by class, the log odds of the right class, and p < 0.05. That score rewards
overconfidence, so every model is textbook naive Bayes with no temperature; the shares of pairs are
also printed for the log score, which does not.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import log_expit
from sklearn.naive_bayes import CategoricalNB

import bayes_transfer as bt
from bayes_transfer import evaluation

N_GENRES, N_BANDS = 12, 4
PROTOCOL: dict[str, Any] = {
    "domain": "person",
    "sizes": (2, 4, 8, 16, 32),
    "n_test": 100,
    "stratify": True,
    "score": "log_odds",
}
COUPLINGS = ("symmetric", "mixture")
ALONE, FLAT = "target only", "flat"


def models() -> dict[str, Any]:
    flat = CategoricalNB(min_categories=[2] * N_GENRES + [N_BANDS] * 3)
    quick = bt.NUTS(draws=100, tune=100, chains=1)
    return {
        ALONE: evaluation.TargetOnly(flat, encode=False),
        FLAT: evaluation.Pooled(flat, encode=False),
        **{
            coupling: bt.HierarchicalNaiveBayes(coupling=coupling, temperature=1, inference=quick)
            for coupling in COUPLINGS
        },
    }


def first_figure(X: pd.DataFrame, y: pd.Series, repeats: int, path: Path) -> None:
    """The person with most rows, beside the two whose own naive Bayes suits them best and worst."""
    target = X["person"].value_counts().idxmax()
    own, flat = X["person"] == target, models()[FLAT].set_params(domain="person")
    likeness = (
        X[~own]
        .groupby("person")
        .apply(
            lambda rows: (
                flat.set_params(target=rows.name)
                .fit(rows.assign(person=rows.name), y[rows.index])
                .log_density(X[own], y[own])
                .mean()
            )
        )
    )
    sources = {"similar source": likeness.idxmax(), "dissimilar source": likeness.idxmin()}
    scores = {}
    for name, source in sources.items():
        rows = X["person"].isin([source, target])
        scores[name] = evaluation.learning_curve(
            models(), X[rows], y[rows], target=target, repeats=repeats, **PROTOCOL
        ).scores
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    for ax, coupling in zip(panels, COUPLINGS, strict=True):
        # The target's rows stand at other positions beside each source, but in the same order.
        lines = {name: each[coupling].to_numpy() for name, each in scores.items()}
        together = scores["similar source"][[ALONE]].assign(**lines)
        curve = evaluation.LearningCurve(together, ALONE, PROTOCOL["score"])
        curve.plot(ax).set_title(f"{coupling} coupling")
        ax.get_legend().set_visible(ax is panels[-1])
        print(f"\nFigure 1, {coupling}\n{curve}")
    figure.savefig(path, dpi=90)


def second_figure(X: pd.DataFrame, y: pd.Series, pairs: int, repeats: int, path: Path) -> None:
    found = evaluation.pairwise_transfer(models(), X, y, pairs=pairs, repeats=repeats, **PROTOCOL)
    by_log_score = evaluation.PairwiseTransfer(
        {
            pair: replace(curve, scores=log_expit(curve.scores), score="log")
            for pair, curve in found.curves.items()
        }
    )
    figure, panels = plt.subplots(2, 2, figsize=(9, 5.6), sharey=True, layout="constrained")
    for (row, column), ax in np.ndenumerate(panels):
        coupling, reference = COUPLINGS[row], (FLAT, ALONE)[column]
        found.plot(coupling, reference, ax).get_legend().set_visible(column == 1)
        for score, result in {"log odds": found, "log score": by_log_score}.items():
            shares = result.shares(coupling, reference).T.round(2)
            print(f"\nFigure 2, {coupling} against {reference}, by {score}\n{shares}")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--output", type=Path, default=Path("docs"))
    arguments = parser.parse_args()
    X = bt.datasets.film_tastes_table()
    y = X.pop("likes")
    print(f"{len(X):,} ratings by {X['person'].nunique()} people")
    first_figure(X, y, 2 * arguments.repeats, arguments.output / "rosenstein-curves.png")
    second_figure(
        X, y, arguments.pairs, arguments.repeats, arguments.output / "rosenstein-pairs.png"
    )


if __name__ == "__main__":
    main()
