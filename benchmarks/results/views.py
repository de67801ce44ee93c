"""The target has 30 labelled rows, stratified by class, unless the task says otherwise. Half of its
other rows are given without labels, and the rest are scored. Errors are over 3 random splits; with
one split they are over its rows. USPS and MNIST are cut to 1,000 source and 2,000 target rows. In
the multiple features each digit is seen through one view, except that a third of them are
*paired* where the task says so: seen through both, with no label.

Baselines see standardised columns. *No sources* is the same model on the target's rows. *Logistic*
and *SVC* are scikit-learn's defaults on the target's labels, and *pooled* is logistic regression on
all labels. *PCA* finds as many components as the model has factors, from the same rows, and gives
them to logistic regression. The RBM's baselines see its bits: `BernoulliRBM` has 8 units and
zeros for the missing view, and *relabelled* lets a classifier of the source label the pairs, and
trains one for the target on those.

Defaults were chosen on other tasks: the Zernike, Karhunen-Loève and profile views, the pairs among
Amazon, Caltech and DSLR, USPS → MNIST, and the 8 × 8 digits. The priors on class vectors and biases
were revised, on those data, after a first run of this table.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure

TITLE = "Domains with different columns"
N_SPLITS = 3
type Split = bt.TransferSplit


def rows() -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="sklearn")
    features = partial(bt.datasets.fetch_multiple_features, "fourier", sources=["pixels"])
    office = partial(bt.datasets.fetch_office_caltech, "webcam", sources=["amazon"])
    tasks = {
        "pixels → Fourier coefficients": _splits(features),
        "MNIST 28 × 28 → USPS 16 × 16": _splits(partial(_digits, resize=False)),
        "Office: Amazon → webcam": _splits(office),
    }
    nearest = {
        bt.KernelizedBayesianTransfer: {"SVC": partial(_supervised, SVC(), _in_target)},
        bt.LatentProbitClassifier: {"PCA": partial(_after, PCA(20), _in_target)},
    }
    logistic = partial(_supervised, LogisticRegression(max_iter=300))
    for kind, tool in nearest.items():
        for task, splits in tasks.items():
            baselines = {
                "no sources": partial(_alone, kind),
                "logistic": partial(logistic, _in_target),
            }
            pooled = {"pooled": partial(logistic, _anywhere)} if "Office" in task else {}
            yield _row(kind, task, splits, baselines | pooled | tool)

    same_columns = {
        "pooled": partial(logistic, _anywhere),
        "PCA": partial(_after, PCA(40), _anywhere),
    }
    for task, splits in {
        "MNIST → USPS, no target labels": _splits(partial(_digits, n_target=0), 1),
        "Office: Amazon → webcam, no target labels": _splits(partial(office, n_target=0), 1),
    }.items():
        yield _row(bt.ClassificationPPCA, task, splits, same_columns)
    same_columns["logistic"] = partial(logistic, _in_target)
    yield _row(bt.ClassificationPPCA, "MNIST → USPS", _splits(_digits, 1), same_columns)

    yield _row(
        bt.HeterogeneousRBM,
        "pixels → Fourier coefficients, paired, no target labels",
        [features(n_target=0, paired=True)],
        {"chance": lambda _: 0.1, "BernoulliRBM": _bernoulli_rbm, "relabelled": _relabelled},
    )


def _row(kind: type, task: str, splits: list[Split], baselines: dict[str, Any]) -> Row:
    return measure(
        lambda split: kind(**split.arguments, random_state=0),
        splits,
        task=task,
        metric="accuracy",
        higher_is_better=True,
        score=lambda model, split: _hits(model.predict(split.X_test), split),
        baselines=baselines,
    )


def _splits(load: Callable[..., Split], n: int = N_SPLITS) -> list[Split]:
    return [load(unlabelled=0.5, random_state=seed) for seed in range(n)]


def _digits(random_state: int, **options: Any) -> Split:
    split = bt.datasets.fetch_usps_mnist(random_state=random_state, **options)
    shuffled = (
        split.X[[split.domain]]
        .assign(known=split.y.notna())
        .sample(frac=1, random_state=random_state)
    )
    kept = shuffled.groupby([split.domain, "known"]).head(1000).index
    test = split.X_test.sample(1000, random_state=random_state).index
    return replace(
        split,
        X=split.X.loc[kept],
        y=split.y[kept],
        X_test=split.X_test.loc[test],
        y_test=split.y_test[test],
    )


def _hits(predicted: np.ndarray, split: Split) -> np.ndarray:
    return (predicted == split.y_test.to_numpy()).astype(float)


def _in_target(split: Split) -> pd.Series:
    return split.X[split.domain] == split.target


def _anywhere(split: Split) -> pd.Series:
    return split.X[split.domain].notna()


def _alone(kind: type, split: Split) -> np.ndarray:
    own = _in_target(split)
    model = kind(**split.arguments, random_state=0).fit(split.X[own], split.y[own])
    return _hits(model.predict(split.X_test), split)


def _standardised(split: Split, chosen: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    X = split.X[chosen].drop(columns=split.domain).dropna(axis=1)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(split.X_test[X.columns])


def _supervised(model: Any, choose: Callable[[Split], pd.Series], split: Split) -> np.ndarray:
    X, X_test = _standardised(split, choose(split))
    return _classified(model, X, split.y[choose(split)], X_test, split)


def _after(reduction: Any, choose: Callable[[Split], pd.Series], split: Split) -> np.ndarray:
    X, X_test = _standardised(split, choose(split))
    reduction.set_params(random_state=0).fit(X)
    X, X_test = reduction.transform(X), reduction.transform(X_test)
    return _classified(LogisticRegression(max_iter=300), X, split.y[choose(split)], X_test, split)


def _classified(model: Any, X: Any, y: pd.Series, X_test: Any, split: Split) -> np.ndarray:
    return _hits(model.fit(X[y.notna()], y.dropna().tolist()).predict(X_test), split)


def _bits(split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    mean = split.X.drop(columns=split.domain).mean()
    return (split.X[mean.index] > mean) * 1.0, (split.X_test[mean.index] > mean) * 1.0


def _bernoulli_rbm(split: Split) -> np.ndarray:
    X, X_test = _bits(split)
    rbm = BernoulliRBM(8, learning_rate=0.01, n_iter=50, random_state=0).fit(X)
    return _classified(
        LogisticRegression(), rbm.transform(X), split.y, rbm.transform(X_test), split
    )


def _relabelled(split: Split) -> np.ndarray:
    (X, X_test), known = _bits(split), split.y.notna()
    own = split.X_test.drop(columns=split.domain).dropna(axis=1).columns
    theirs, model = X.drop(columns=own), LogisticRegression(max_iter=300)
    guessed = model.fit(theirs[known], split.y[known].tolist()).predict(theirs[~known])
    return _hits(model.fit(X.loc[~known, own], guessed).predict(X_test[own]), split)
