"""The linear models beside published figures, and the worth of the labels that they ask for.

    python -m benchmarks.quality.linear [ilea] [landmine] [labels] [labels_small_source]

ILEA: every school split 75/25 at random. Explained variance is given over all held-out pupils, and
within schools (against each school's held-out mean), since papers use both.
Landmine: 20% of each field to fit on, stratified, and the mean over fields of AUC on the rest.
Labels: a target has 4 labelled rows, and gets 12 more from a pool of half its other rows, chosen by
`suggest_labels` or at random (the mean of 4 such choices). The other half scores both. The
sources are all the other domains, or 100 rows of one.
Separate and pooled are scikit-learn's ridge or logistic regression. Errors are over repeats.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bayes_transfer as bt

FIRST_LABELS, MORE_LABELS, RANDOM_CHOICES, MOST_ROWS = 4, 12, 4, 600
SMALL_SOURCE = 100
LABELLED = {
    "exam": (bt.HierarchicalRegressor, bt.datasets.exam_table, "normexam", "school"),
    "ilea": (bt.HierarchicalRegressor, bt.datasets.ilea_schools_table, "score", "school"),
    "election": (bt.HierarchicalClassifier, bt.datasets.election_table, "votetrump", "state"),
    "landmine": (bt.HierarchicalClassifier, bt.datasets.landmine_table, "mine", "field"),
}


def predictions(model: Any, peer: Any, split: bt.TransferSplit) -> tuple[pd.DataFrame, bool]:
    """The model's, separate and pooled predictions of held-out rows; and whether it passed."""

    def predict(fitted: Any, X: pd.DataFrame) -> pd.Series:
        values = fitted.predict_proba(X)[:, 1] if hasattr(fitted, "classes_") else fitted.predict(X)
        return pd.Series(values, index=X.index)

    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = (levels, make_column_selector(dtype_exclude="number"))
    peer = make_pipeline(make_column_transformer(columns, remainder=StandardScaler()), peer)
    X, X_test = (each.drop(columns=split.domain) for each in (split.X, split.X_test))
    separate = [
        predict(clone(peer).fit(rows, split.y[rows.index]), X_test[split.X_test[split.domain] == d])
        for d, rows in X.groupby(split.X[split.domain])
    ]
    found = {
        "hierarchical": predict(model.fit(split.X, split.y), split.X_test),
        "separate": pd.concat(separate),
        "pooled": predict(peer.fit(X, split.y), X_test),
    }
    return pd.DataFrame(found).loc[X_test.index], model.diagnostics().ok


def ilea(seed: int) -> dict[str, float]:
    split = bt.datasets.fetch_ilea_schools(None, 0.75, random_state=seed)
    model = bt.HierarchicalRegressor(**split.arguments, random_state=seed)
    found, ok = predictions(model, RidgeCV(np.logspace(-1, 3, 9)), split)
    y, school = split.y_test, split.X_test[split.domain]
    within = (y - y.groupby(school).transform("mean")).pow(2).sum()
    figures = {f"{name}, overall": r2_score(y, each) for name, each in found.items()}
    for name, each in found.items():
        figures[f"{name}, within schools"] = 1 - (y - each).pow(2).sum() / within
    low, high = model.predict_interval(split.X_test[::4]).T
    return figures | {"90% coverage": y[::4].between(low, high).mean(), "passed": ok}


def landmine(seed: int) -> dict[str, float]:
    split = bt.datasets.fetch_landmine(None, 0.2, stratify=True, random_state=seed)
    model = bt.HierarchicalClassifier(**split.arguments, random_state=seed)
    found, ok = predictions(model, LogisticRegression(), split)
    by_field = found.groupby(split.X_test[split.domain])
    areas = by_field.agg(lambda chances: roc_auc_score(split.y_test[chances.index], chances))
    return areas.mean().to_dict() | {"passed": ok}


def label_gain(data: str, seed: int, source_rows: int | None = None) -> float:
    """Log score per row with suggested labels, less that with random ones."""
    kind, load, outcome, domain = LABELLED[data]
    table, rng = load(), np.random.default_rng(seed)
    sizes = table[domain].value_counts().sort_index()
    target = rng.choice(sizes.index[sizes >= 80])
    if source_rows:
        source = rng.choice(sizes.index[sizes >= source_rows].difference([target]))
        kept = table[table[domain] == source].sample(source_rows, random_state=rng)
        table = pd.concat([kept, table[table[domain] == target]])
    split = bt.datasets.split_domains(
        table, outcome, domain=domain, target=target, n_target=FIRST_LABELS, random_state=rng
    )
    pool, test = np.array_split(rng.permutation(split.X_test.index)[:MOST_ROWS], 2)
    model = kind(**split.arguments, random_state=seed)

    def score(positions: np.ndarray) -> float:
        rows = table.loc[split.X.index.union(pool[positions])]
        refit = clone(model).fit(rows.drop(columns=outcome), rows[outcome])
        return refit.log_density(split.X_test.loc[test], split.y_test[test]).mean()

    suggested = model.fit(split.X, split.y).suggest_labels(split.X_test.loc[pool], MORE_LABELS)
    random = [score(rng.permutation(len(pool))[:MORE_LABELS]) for _ in range(RANDOM_CHOICES)]
    return score(suggested) - np.mean(random)


def labels(seed: int) -> dict[str, float]:
    return {data: label_gain(data, seed) for data in LABELLED}


def labels_small_source(seed: int) -> dict[str, float]:
    return {data: label_gain(data, seed, SMALL_SOURCE) for data in LABELLED}


def main() -> None:
    studies: dict[str, Callable[[int], dict[str, float]]] = {
        study.__name__: study for study in (ilea, landmine, labels, labels_small_source)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.studies:
        results = pd.DataFrame(map(studies[name], range(options.repeats))).astype(float)
        print(f"\n{name}\n{results.agg(['mean', 'sem']).T.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
