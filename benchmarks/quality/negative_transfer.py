"""Does borrowing stay safe when the sources mislead?

    python -m benchmarks.quality.negative_transfer [MODEL ...] [--targets 12] [--data election ...]

Each domain in a random sample plays the target with 2, 8 and 32 random labelled rows. Its sources
are real, or spoiled: outcomes shuffled within each source ("unrelated"), classes swapped or the
outcome mirrored ("reversed"), or twenty reversed and one left alone ("one good"). Target-only and
pooled are the same model without sources and without domains. Naive Bayes keeps its temperature
in both, so that they are not beaten merely for being overconfident. "negative" is the share of
targets whose log score is below the textbook target-only model's by a paired t-test at p < 0.05,
for the default model and for the symmetric hierarchy.
"""

import argparse
import itertools
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import ttest_rel
from sklearn.base import is_classifier

import bayes_transfer as bt

SIZES = (2, 8, 32)
TROUBLES = ("real", "unrelated", "reversed", "one good")
LEAST_HELD_OUT, MOST_HELD_OUT = 15, 500
# Each data set's table, outcome and domain column.
CLASSES = {
    "election": (bt.datasets.election_table, "votetrump", "state"),
    "contraception": (bt.datasets.contraception_table, "use", "district"),
    "landmine": (bt.datasets.landmine_table, "mine", "field"),
}
NUMBERS = {
    "exam": (bt.datasets.exam_table, "normexam", "school"),
    "ilea": (bt.datasets.ilea_schools_table, "score", "school"),
}
QUICK = bt.NUTS(draws=200, tune=200, chains=2)
SYMMETRIC: dict[str, dict[str, Any]] = {
    "HierarchicalNaiveBayes": {
        "coupling": "symmetric",
        "temperature": 1,
        "inference": bt.ADVI(steps=500, draws=200),
    },
    "HierarchicalClassifier": {"borrowing": "hierarchy"},
    "HierarchicalRegressor": {"borrowing": "hierarchy"},
}


def spoiled(split: bt.TransferSplit, trouble: str, rng: np.random.Generator) -> bt.TransferSplit:
    """The split with its sources spoiled. The good source, if any, is `truth["good"]`."""
    X, y, good = split.X, split.y, None
    assert y is not None
    if trouble == "one good":
        names = rng.permutation(X[split.domain][X[split.domain] != split.target].unique())[:21]
        kept, good = X[split.domain].isin([*names, split.target]), names[0]
        X, y = X[kept], y[kept]
    bad = ~X[split.domain].isin([split.target, good])
    if trouble == "unrelated":
        y = y.mask(bad, y.groupby(X[split.domain]).transform(rng.permutation))
    elif trouble != "real" and y.nunique() == 2:
        y = y.mask(bad, y.map(dict(zip(y.unique(), y.unique()[::-1], strict=True))))
    elif trouble != "real":
        y = y.astype(float).mask(bad, 2 * y[bad].mean() - y)
    return replace(split, X=X, y=y, truth={"good": good})


def significantly_worse(scores: np.ndarray, reference: np.ndarray) -> bool:
    test = ttest_rel(scores, reference)
    return bool(test.statistic < 0 and test.pvalue < 0.05)


def trial(name: str, split: bt.TransferSplit, seed: int) -> dict[str, Any]:
    """One fit's losses beside the baselines', and what its report said."""
    warnings.simplefilter("ignore")
    kind, X, y = getattr(bt, name), split.X, split.y
    X_test, y_test = split.X_test[:MOST_HELD_OUT], split.y_test[:MOST_HELD_OUT]
    common = {"inference": QUICK, "random_state": seed, "progress": False}
    model = kind(**split.arguments, **common).fit(X, y)
    tempered = {"temperature": model.temperature_} if hasattr(model, "temperature_") else {}

    def flat_scores(outcome: pd.Series, **options: Any) -> np.ndarray:
        flat = kind(**common | options).fit(X.drop(columns=split.domain), outcome)
        return flat.log_density(X_test.drop(columns=split.domain), y_test)

    # Unlabelled source rows still give the target-only model its bins, levels and scales.
    own = (y.astype("category") if is_classifier(model) else y).where(
        X[split.domain] == split.target
    )
    scores, report = model.log_density(X_test, y_test), model.transfer_report()
    textbook = flat_scores(own)
    symmetric = (
        kind(**split.arguments, **common | SYMMETRIC[name]).fit(X, y).log_density(X_test, y_test)
    )
    result = {
        "loss": -scores.mean(),
        "target only": -(flat_scores(own, **tempered) if tempered else textbook).mean(),
        "pooled": -flat_scores(y, **tempered).mean(),
        "negative": significantly_worse(scores, textbook),
        "symmetric negative": significantly_worse(symmetric, textbook),
        "borrow": report.verdict == "borrow",
        "do not": report.verdict == "do not borrow",
    }
    if split.truth["good"] is not None:
        result["good first"] = report.sources.index[0] == split.truth["good"]
    if not is_classifier(model):
        low, high = model.predict_interval(X_test, 0.9).T
        result["covered"] = np.mean((low <= y_test) & (y_test <= high))
    return result


def study(name: str, data: str, n_targets: int, seed: int, jobs: int) -> pd.DataFrame:
    load, outcome, domain = (CLASSES | NUMBERS)[data]
    table, rng = load(), np.random.default_rng(seed)
    sizes = table[domain].value_counts().sort_index()
    candidates = rng.permutation(sizes.index[sizes >= max(SIZES) + LEAST_HELD_OUT])
    settings = list(itertools.product(TROUBLES, SIZES, np.resize(candidates, n_targets)))

    def split(trouble: str, size: int, target: Any) -> bt.TransferSplit:
        plain = bt.datasets.split_domains(
            table,
            outcome,
            domain=domain,
            target=target,
            n_target=size,
            random_state=rng,
        )
        return spoiled(plain, trouble, rng)

    # A target's trials run together, as the linear models reuse a recent fit of the sources.
    splits = [(each, split(*each)) for each in settings]
    splits.sort(key=lambda pair: (TROUBLES.index(pair[0][0]), pair[0][2]))
    results = Parallel(jobs)(delayed(trial)(name, each, seed) for _, each in splits)
    index = pd.MultiIndex.from_tuples(
        [each for each, _ in splits], names=["sources", "rows", "target"]
    )
    return pd.DataFrame(results, index=index).astype(float)


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Means over targets, with the loss in excess of the better baseline and its paired error."""

    def row(group: pd.DataFrame) -> pd.Series:
        excess = group["loss"] - group[group[["target only", "pooled"]].mean().idxmin()]
        return pd.concat([group.mean(), pd.Series({"excess": excess.mean(), "se": excess.sem()})])

    return results.groupby(["sources", "rows"], sort=False).apply(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SYMMETRIC))
    parser.add_argument("--data", nargs="*", default=[*CLASSES, *NUMBERS])
    parser.add_argument("--targets", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    for name, data in itertools.product(options.models, options.data):
        if is_classifier(getattr(bt, name)()) == (data in CLASSES):
            results = study(name, data, options.targets, options.seed, options.jobs)
            print(f"\n{name} on {data}\n{summary(results).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
