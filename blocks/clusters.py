"""Rough groups of rows and of topics, from which the fit of a mixture or a tree can start."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

_STEPS, _TRIES = 15, 8
# A start need not be exact: a few power steps find the directions, and a sample the centres.
_POWER_STEPS, _SAMPLED_PER_GROUP = 4, 300


def embed(counts: sparse.csr_matrix, n_dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Each row as a unit vector along the leading directions of the table's tf-idf."""
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts.ceil().astype(np.float32))
    seed = rng.integers(2**32)
    left, scales, _ = randomized_svd(weighted, n_dimensions, n_iter=_POWER_STEPS, random_state=seed)
    return _unit(left * scales)


def cluster(
    points: np.ndarray, n_groups: int, rng: np.random.Generator, *, equal: bool = False
) -> np.ndarray:
    """Points × groups memberships by spherical k-means. Unless `equal`, a group may be empty."""
    if len(points) <= n_groups:
        return np.eye(len(points), n_groups)
    assign: Any = _dealt_equally if equal else partial(np.argmax, axis=1)
    most = _SAMPLED_PER_GROUP * n_groups
    sample = points if len(points) <= most else rng.choice(points, most, replace=False)

    def k_means() -> np.ndarray:
        """The sum of each group's points, which is long if they are alike."""
        sums, group = rng.choice(sample, n_groups, replace=False), np.empty(0, int)
        for _ in range(_STEPS):
            group, before = assign(sample @ _unit(sums).T), group
            if np.array_equal(group, before):
                break
            sums = np.eye(n_groups, dtype=points.dtype)[group].T @ sample
        return sums

    best = max((k_means() for _ in range(_TRIES)), key=lambda it: np.linalg.norm(it, axis=1).sum())
    return np.eye(n_groups)[assign(points @ _unit(best).T)]


def arrange(theta: np.ndarray, n_branches: int, rng: np.random.Generator) -> list[int]:
    """The columns of documents × topics weights as the nodes of a full tree, level by level.

    A branch holds topics that occur together, and is headed by the one that is least often absent.
    """
    order, branches = [], [np.arange(theta.shape[1])]
    for topics in branches:
        mass = theta[:, topics].sum(axis=1)
        order.append(topics[(mass @ np.log(theta[:, topics])).argmax()])
        if len(rest := topics[topics != order[-1]]):
            roots = np.sqrt(theta[:, rest] / theta[:, rest].sum(axis=1, keepdims=True))
            use = _unit((roots - np.average(roots, 0, mass)).T * np.sqrt(mass))
            # The same angles, in as many dimensions as there are topics.
            members = cluster(np.linalg.qr(use.T, "r").T, n_branches, rng, equal=True)
            branches += [rest[each > 0] for each in members.T]
    return order


def _dealt_equally(closeness: np.ndarray) -> np.ndarray:
    seats = np.arange(len(closeness)) % closeness.shape[1]
    return seats[linear_sum_assignment(closeness[:, seats], maximize=True)[1]]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)


def near(table: np.ndarray, rng: np.random.Generator, spread: float = 0.2) -> np.ndarray:
    """Weights close to a table of counts, with no zero and no two rows alike."""
    return (table + 1) * rng.uniform(1 - spread, 1 + spread, table.shape)


def as_simplexes(**weights: np.ndarray) -> dict[str, np.ndarray]:
    """Start values of Dirichlet variables, from weights along their last axes.

    Those with no entries are left out, as models leave out such variables.
    """
    return {
        name: each / each.sum(axis=-1, keepdims=True) for name, each in weights.items() if each.size
    }
