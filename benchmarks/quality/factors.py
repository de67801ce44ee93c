"""Beta process factor analysis at default settings, beside scikit-learn.

    python -m benchmarks.quality.factors

Log density per held-out row, with 15 target rows, as the lead of the default fit over each
alternative. Scikit-learn's factor analysis has 10 factors, like ours. The target-only model is the
best, on the held-out rows, of factor analysis and probabilistic PCA with 1 to 10 factors.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FactorAnalysis

import bayes_transfer as bt
from bayes_transfer.datasets import load_digits, load_personality


def tasks() -> Iterator[tuple[str, bt.TransferSplit]]:
    for seed in range(15):
        yield "survey, four sources", load_personality(1 + seed % 5, random_state=seed)
    for seed in range(15, 23):
        target = (1, 2, 4, 5)[seed % 4]
        yield "survey, one source", load_personality(target, sources=[3], random_state=seed)
    for seed in range(3):
        split = load_personality(sources=[3], random_state=seed)
        yield "survey, target's items reversed", with_items_reversed(split)
    for seed in range(4):
        yield "MNIST to digits", load_digits("digits", random_state=seed)
    for seed in range(3):
        yield "digits to MNIST", load_digits("mnist", random_state=seed)


def with_items_reversed(split: bt.TransferSplit) -> bt.TransferSplit:
    """The target answers every other six-point item the other way round."""

    def turned(frame: pd.DataFrame) -> pd.DataFrame:
        frame, items = frame.copy(), frame.columns.drop(split.domain)[::2]
        in_target = frame[split.domain] == split.target
        frame.loc[in_target, items] = 7 - frame.loc[in_target, items]
        return frame

    return replace(split, X=turned(split.X), X_test=turned(split.X_test))


def measure(split: bt.TransferSplit, seed: int) -> dict[str, float]:
    model, variational = (
        bt.BetaProcessFactorAnalysis(**split.arguments, inference=engine, random_state=seed)
        for engine in ("auto", "advi")
    )
    score = model.fit(split.X).score(split.X_test)
    X, test = (frame.drop(columns=split.domain) for frame in (split.X, split.X_test))
    own = X[split.X[split.domain] == split.target]
    centred = X - X.groupby(split.X[split.domain]).transform("mean")
    alone = max(
        kind(k).fit(own).score(test) for kind in (PCA, FactorAnalysis) for k in range(1, 11)
    )

    hidden = np.random.default_rng(seed).random(test.shape) < 0.1
    filled, sd = model.impute(test.mask(hidden), return_std=True)
    diagnostics = model.diagnostics()
    return {
        "log density": score,
        "over pooled": score - FactorAnalysis(10).fit(X).score(test),
        "over pooled, own mean": score - FactorAnalysis(10).fit(centred).score(test - own.mean()),
        "over target only": score - alone,
        "over ADVI": score - variational.fit(split.X).score(split.X_test),
        "90% coverage": ((filled - test).abs() < 1.645 * sd).to_numpy()[hidden].mean(),
        "NUTS": diagnostics.engine == "nuts",
        "second run": any("first run" in note for note in diagnostics.notes),
        "diagnostics ok": diagnostics.ok,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    results = pd.DataFrame(
        {"task": name, **measure(split, seed)} for seed, (name, split) in enumerate(tasks())
    )
    by_task = results.groupby("task", sort=False)
    table = by_task.mean().map("{:.2f}".format) + by_task.sem().map(" ± {:.2f}".format)
    print(table.assign(splits=by_task.size()).T.to_string())


if __name__ == "__main__":
    main()
