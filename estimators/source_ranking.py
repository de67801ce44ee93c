"""Group sources by likeness, and rank them for a target that has no labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score

from bayes_transfer.blocks.distances import squared_mmd
from bayes_transfer.estimators.domains import rows_by_domain

CAVEAT = (
    "Sources are ranked by how near their features lie to the target's (distance) and, for "
    "classes, how cleanly their classifiers split its rows (separation). This is weaker evidence "
    "and no verdict: a source with reversed labels scores just as well."
)
MAX_CLUSTERS = 6
# Below this mean silhouette, a grouping is no better than one made of noise.
_LEAST_SILHOUETTE = 0.35
_ROWS_PER_DOMAIN = 300


def clusters(profiles: np.ndarray) -> np.ndarray:
    """A cluster number for each row, counted in order of appearance; all 0 if none stand out."""
    best, labels = _LEAST_SILHOUETTE, np.zeros(len(profiles), dtype=int)
    for count in range(2, min(MAX_CLUSTERS + 1, len(np.unique(profiles, axis=0)))):
        candidate = AgglomerativeClustering(count).fit_predict(profiles)
        if (score := silhouette_score(profiles, candidate)) > best:
            best, labels = score, candidate
    return pd.factorize(labels)[0]


def without_labels(
    X: Any,
    labels: np.ndarray | None,
    domain: np.ndarray,
    target: int,
    sources: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Each source's `distance` from the target and, given class labels, its `separation`."""
    members = rows_by_domain(domain)
    samples = {name: rng.permutation(rows)[:_ROWS_PER_DOMAIN] for name, rows in members.items()}
    target_rows = X[samples[target]]
    measures = {"distance": np.full(len(sources), np.nan)}
    if labels is not None:
        measures["separation"] = np.full(len(sources), np.nan)
    for i, source in enumerate(sources):
        rows = samples.get(source, np.empty(0, dtype=int))
        if min(len(rows), len(samples[target])) > 1:
            measures["distance"][i] = squared_mmd(X[rows], target_rows)
        if labels is not None:
            rows = rows[~np.isnan(labels[rows])]
            measures["separation"][i] = _separation(X[rows], labels[rows], target_rows)
    return measures


def best_first(measures: dict[str, np.ndarray]) -> np.ndarray:
    """The order of the sources by their mean rank on the measures."""
    signed = {name: each if name == "distance" else -each for name, each in measures.items()}
    return np.argsort(
        pd.DataFrame(signed).rank(na_option="bottom").mean(axis=1).to_numpy(), kind="stable"
    )


def _separation(X: Any, labels: np.ndarray, target_rows: Any) -> float:
    """The share of the predicted classes' entropy that knowing a target row removes."""
    if len(np.unique(labels)) < 2 or not X.shape[1]:
        return np.nan
    proba = LogisticRegression(max_iter=1000).fit(X, labels).predict_proba(target_rows)
    information = entr(proba.mean(axis=0)).sum() - entr(proba).sum(axis=1).mean()
    return float(information / np.log(proba.shape[1]))
