"""The target has 15 rows, and the score is the log density of each of its other rows. In the
Fourier task each digit is a domain of 200 rows, and 3 of them in turn are the target. The image
task has 1,000 source images of 16 × 16 pixels, and one split, so its errors are over rows.

*Pooled* is scikit-learn's `FactorAnalysis` with 10 factors on all rows, and *own mean* first
centres each domain. *Target only* is the best of `FactorAnalysis` and probabilistic PCA with 1 to
10 factors, chosen on the held-out rows, which flatters it. No default was chosen on these data.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA, FactorAnalysis

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure

TITLE = "Factor analysis"


def rows() -> Iterator[Row]:
    digits = bt.datasets.multiple_features_table(views=["fourier"])
    images = bt.datasets.usps_mnist_table().drop(columns="digit").sample(frac=1, random_state=0)
    images = images.groupby("collection").head(1000)
    tasks = {
        "Fourier coefficients: nine digits → the tenth": [
            bt.datasets.split_domains(
                digits, domain="digit", target=each, n_target=15, random_state=0
            )
            for each in (0, 4, 8)
        ],
        "MNIST → USPS": [
            bt.datasets.split_domains(
                images, domain="collection", target="usps", n_target=15, random_state=0
            )
        ],
    }
    for task, splits in tasks.items():
        for masks in ("domain", "row"):
            yield measure(
                lambda split, masks=masks: bt.BetaProcessFactorAnalysis(
                    **split.arguments, masks=masks, random_state=0
                ),
                splits,
                task=task,
                metric="log density",
                higher_is_better=True,
                score=lambda model, split: model.log_density(split.X_test),
                baselines={"target only": _alone, "pooled": _pooled, "own mean": _own_mean},
                variant="" if masks == "domain" else 'masks="row"',
            )


def _parts(split: bt.TransferSplit) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """All rows, the target's, and the held-out ones."""
    X, test = split.X.drop(columns=split.domain), split.X_test.drop(columns=split.domain)
    return X, X[split.X[split.domain] == split.target], test


@cache
def _alone(split: bt.TransferSplit) -> np.ndarray:
    _, own, test = _parts(split)
    models = (kind(k).fit(own) for kind in (PCA, FactorAnalysis) for k in range(1, 11))
    return max((model.score_samples(test) for model in models), key=np.mean)


@cache
def _pooled(split: bt.TransferSplit) -> np.ndarray:
    X, _, test = _parts(split)
    return FactorAnalysis(10).fit(X).score_samples(test)


@cache
def _own_mean(split: bt.TransferSplit) -> np.ndarray:
    X, own, test = _parts(split)
    centred = X - X.groupby(split.X[split.domain]).transform("mean")
    return FactorAnalysis(10).fit(centred).score_samples(test - own.mean())
