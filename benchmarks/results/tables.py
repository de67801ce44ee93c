"""Each task has 12 targets, drawn at random, with 8 labelled rows each (theophylline: 4). The
baselines are scikit-learn's: ridge or logistic regression on the target's rows and on all rows, and
gradient boosting on all rows with the domain as a feature. Defaults were chosen on simulated data,
contraception and other samples of exam and election."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure

TITLE = "Tables"
N_TARGETS = 12
REGRESSIONS = {
    "Exam schools": (
        bt.datasets.load_exam,
        ["HierarchicalRegressor", "RBFMultiTaskRegressor", "PosteriorAsPrior"],
    ),
    "Theophylline": (
        bt.datasets.load_theophylline,
        ["HierarchicalRegressor", "RBFMultiTaskRegressor"],
    ),
}
CLASSIFIERS = ["HierarchicalClassifier", "HierarchicalNaiveBayes", "ClusteredNaiveBayes"]
CLASSIFICATIONS = {
    "Election states": (bt.datasets.load_election, CLASSIFIERS),
    "Verbal aggression": (bt.datasets.load_verbal_aggression, CLASSIFIERS),
}


def rows() -> Iterator[Row]:
    for task, (load, names) in (REGRESSIONS | CLASSIFICATIONS).items():
        splits, classify = random_targets(load), task in CLASSIFICATIONS
        for name in names:
            yield measure(
                lambda split, name=name: getattr(bt, name)(**split.arguments, random_state=0),
                splits,
                task=task,
                metric="log loss" if classify else "RMSE",
                higher_is_better=False,
                score=lambda model, split: error(model, split.X_test, split),
                baselines={
                    kind: partial(baseline, kind, classify)
                    for kind in ("target only", "pooled", "boosting")
                },
            )


def random_targets(load: Callable[..., bt.TransferSplit]) -> list[bt.TransferSplit]:
    first = load(random_state=0)
    sizes = pd.concat([first.X, first.X_test])[first.domain].value_counts().sort_index()
    large = sizes.index[sizes >= min(40, sizes.median())]
    targets = np.random.default_rng(2).choice(large, N_TARGETS, replace=False).tolist()
    return [load(target, random_state=100 + i) for i, target in enumerate(targets)]


def error(model: Any, X: Any, split: bt.TransferSplit) -> float:
    if hasattr(model, "classes_"):
        return log_loss(split.y_test, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(split.y_test, model.predict(X))


@cache
def baseline(kind: str, classify: bool, split: bt.TransferSplit) -> float:
    both = pd.concat([split.X, split.X_test])
    own = (both.pop(split.domain) == split.target).to_numpy()
    X, y = pd.get_dummies(both, dtype=float).to_numpy(), split.y.to_numpy()
    linear = LogisticRegression() if classify else Ridge()
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), linear)
    if kind == "boosting":
        # A target's rows are too few for the default leaf of 20.
        trees = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        model, X = trees(min_samples_leaf=4, early_stopping=True, random_state=0), np.c_[X, own]
    seen = np.flatnonzero(own[: len(y)] | (kind != "target only"))
    if classify and len(set(y[seen])) == 1:
        # Laplace's rule, where every label is the same.
        labels = np.append(y[seen], np.unique(y))
        return error(DummyClassifier().fit(labels[:, None], labels), X[len(y) :], split)
    return error(model.fit(X[seen], y[seen]), X[len(y) :], split)
