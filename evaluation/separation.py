"""How far apart domains' features are: a table over all pairs, and a chain of short steps."""

from bisect import bisect_left
from collections.abc import Callable, Hashable
from functools import partial
from itertools import combinations, permutations
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.covariance import ledoit_wolf
from sklearn.preprocessing import OneHotEncoder

from bayes_transfer.blocks import distances
from bayes_transfer.datasets.splitting import Seed, closest
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.identifiers import learn_names, positions
from bayes_transfer.evaluation.features import FeatureEncoder
from bayes_transfer.evaluation.problem import Problem

MAX_DOMAINS = 1000
_BINS = 10
_PSEUDO_COUNT = 0.5


def _mmd(X: Any, Y: Any, gamma: float) -> float:
    return float(np.sqrt(max(distances.squared_mmd(X, Y, gamma), 0)))


def _wasserstein(X: Any, Y: Any, p: float = 1) -> float:
    # Equal samples need only a matching, which is a hundred times quicker than a general coupling.
    n = min(X.shape[0], Y.shape[0])
    return distances.wasserstein(X[:n], Y[:n], p)


_OF_SAMPLES: dict[str, Callable[..., float]] = {
    "mmd": _mmd,
    "proxy_a": distances.proxy_a_distance,
    "wasserstein": _wasserstein,
}
_OF_MEANS: dict[str, Callable[..., float]] = {
    "euclidean": distances.euclidean,
    "minkowski": distances.minkowski,
    "mahalanobis": distances.mahalanobis,
}
_OF_COUNTS: dict[str, Callable[..., float]] = {
    "kl": lambda p, q: distances.kl_divergence(p + _PSEUDO_COUNT, q + _PSEUDO_COUNT),
    "jensen_shannon": distances.jensen_shannon_divergence,
    "cosine": lambda p, q: 1 - distances.cosine_similarity(p, q),
    "pearson": lambda p, q: 1 - distances.pearson_correlation(p, q),
    "jaccard": lambda p, q: 1 - distances.jaccard_similarity(np.flatnonzero(p), np.flatnonzero(q)),
}
METRICS = (*_OF_SAMPLES, *_OF_MEANS, *_OF_COUNTS)


def domain_distances(
    X: Any,
    *,
    domain: Hashable = "domain",
    domains: Any = None,
    metric: str = "mmd",
    text: Hashable = None,
    max_rows: int = 300,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A domain × domain table of distances between features. Outcomes play no part in it.

    Parameters
    ----------
    metric
        "mmd", "proxy_a" and "wasserstein" compare up to `max_rows` random rows of each domain.
        "euclidean", "minkowski" and "mahalanobis" compare the means of standardised features.
        "kl" (of the row's domain from the column's), "jensen_shannon", "cosine", "pearson" and
        "jaccard" compare frequencies of levels, deciles or words; a similarity s is given as 1 − s.
    settings
        Keywords of the function in `bt.blocks.distances`, such as `p`.
    """
    if metric not in METRICS:
        raise ValueError(
            f"metric must be one of {METRICS}, not {metric!r}. HSIC and mutual information need "
            "paired rows, which two domains do not have."
        )
    problem = Problem.of(X, None, domain, None, domains, False)
    names = learn_names(problem.places, "The domain column")
    if len(names) > MAX_DOMAINS:
        raise ValueError(f"There are {len(names):,} domains; the limit is {MAX_DOMAINS:,}.")
    owner = positions(names, problem.places, "The domain column")
    members = [np.flatnonzero(owner == position) for position in range(len(names))]
    is_table = text is None and not sparse.issparse(problem.X)
    if metric in _OF_COUNTS and is_table:
        features = _indicators(problem.features)
    else:
        features = FeatureEncoder(text).fit_transform(problem.features)

    if metric in _OF_SAMPLES:
        if lonely := names[np.bincount(owner) < 2].tolist():
            raise ValueError(
                f"{metric!r} needs two rows of each domain, and {lonely[0]!r} has one."
            )
        rng = np.random.default_rng(random_state)
        summaries = [features[rng.permutation(rows)[:max_rows]] for rows in members]
    else:
        totals = [np.asarray(features[rows].sum(axis=0)).ravel() for rows in members]
        divisors = np.bincount(owner) if metric in _OF_MEANS else np.ones(len(names))
        summaries = [total / divisor for total, divisor in zip(totals, divisors, strict=True)]

    between = partial(
        (_OF_SAMPLES | _OF_MEANS | _OF_COUNTS)[metric], **_common_scale(metric, features) | settings
    )
    pairs = list((permutations if metric == "kl" else combinations)(range(len(names)), 2))
    found = Parallel(n_jobs)(delayed(between)(summaries[a], summaries[b]) for a, b in pairs)
    table = np.zeros((len(names), len(names)))
    for pair, value in zip(pairs, found, strict=True):
        table[pair] = value
    return pd.DataFrame(table if metric == "kl" else table + table.T, names, names)


def best_chain(table: pd.DataFrame, start: Hashable, end: Hashable) -> list[Hashable]:
    """The domains to pass through so that the longest step is as short as it can be.

    Among such chains it has the least sum of squared steps. `table` is from `domain_distances`.
    """
    for name in (start, end):
        if name not in table.index:
            raise ValueError(f"No domain is {name!r}. The closest: {closest(name, table.index)}.")
    first, last = table.index.get_indexer([start, end])
    steps = table[table.index].to_numpy(dtype=float)

    def search(longest: float) -> tuple[np.ndarray, np.ndarray]:
        allowed = np.where(steps <= longest, steps**2, np.inf)
        graph = csgraph.csgraph_from_dense(allowed, null_value=np.inf)
        return csgraph.dijkstra(graph, indices=first, return_predecessors=True)

    limits = np.unique(steps[np.isfinite(steps)])
    least = bisect_left(limits, True, key=lambda limit: bool(search(limit)[0][last] < np.inf))
    if least == len(limits):
        raise ValueError(f"No chain of finite steps leads from {start!r} to {end!r}.")
    chain, (_, previous) = [last], search(limits[least])
    while chain[-1] != first:
        chain.append(previous[chain[-1]])
    return table.index[chain[::-1]].tolist()


def _common_scale(metric: str, features: Any) -> dict[str, Any]:
    """Settings learned from all rows, so that the table's cells can be compared."""
    if metric == "mmd":
        return {"gamma": distances.median_gamma(features)}
    if metric == "mahalanobis":
        if sparse.issparse(features):
            raise ValueError("'mahalanobis' needs dense features; try 'cosine' or 'mmd'.")
        return {"covariance": ledoit_wolf(features)[0]}
    return {}


def _indicators(X: pd.DataFrame) -> sparse.csr_matrix:
    """One column for each level of a category and each decile of a number, and for missing."""
    schema = Schema.learn(X)
    cells = {
        str(position): values
        if len(np.unique(values)) <= _BINS or feature.kind == "category"
        else pd.qcut(values, _BINS, labels=False, duplicates="drop")
        for position, (feature, values) in enumerate(
            zip(schema.columns, schema.read(X), strict=True)
        )
    }
    return OneHotEncoder().fit_transform(pd.DataFrame(cells))
