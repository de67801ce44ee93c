"""Rows of features in place of documents, and the clusters from which their mixture starts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from bayes_transfer.blocks.emissions import agglomerate
from bayes_transfer.estimators.text.corpus import Corpus

_STARTING_ROWS = 10_000


@dataclass(frozen=True)
class Cases(Corpus):
    """Rows of features, as a dense array in `counts`, with NaN where a cell is missing."""

    @property
    def lengths(self) -> np.ndarray:
        return np.ones(len(self))


def clustered(cases: Corpus, emission: Any, most: int, rng: np.random.Generator) -> Corpus:
    """The cases, labelled by k-means, with clusters joined while the evidence rises."""
    rows = rng.permutation(len(cases))[:_STARTING_ROWS]
    table = pd.DataFrame(cases.counts[rows])
    x = table.fillna(table.mean()).fillna(0).to_numpy()
    # One try keeps the domains mostly apart, since clusters are joined but never parted.
    apart = pd.get_dummies(cases.domain[rows]) * np.sqrt(x.var(axis=0).sum()) / 2
    k_means = KMeans(min(most, len(x)), random_state=rng.integers(2**32))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tries = [k_means.fit_predict(each) for each in (x, np.hstack([x, apart]))]
    statistics = emission.statistics(cases.counts[rows])
    found = [agglomerate(emission, statistics, each, cases.domain[rows]) for each in tries]
    cases.labels[rows] = max(found, key=lambda each: each[1])[0]
    return cases


def cluster_estimates(
    cases: Corpus, emission: Any, n_domains: int, n_components: int
) -> dict[str, np.ndarray]:
    """The components' parameters, and the domains' weights `pi`, from the labelled cases."""
    cases = cases[cases.labelled]
    members = np.eye(n_components)[cases.labels]
    pi = np.full((n_domains, n_components), 0.01)
    np.add.at(pi, cases.domain, members)
    estimates = emission.estimates(members.T @ emission.statistics(cases.counts))
    return estimates | {"pi": pi / pi.sum(axis=1, keepdims=True)}
