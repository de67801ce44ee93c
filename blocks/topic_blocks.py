"""Topics in blocks: first any that all domains share, then each domain's own."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.optimize import linear_sum_assignment

SHARED = -1


def topic_owners(n_shared: int, n_specific: int, n_domains: int) -> np.ndarray:
    """Each topic's domain, or SHARED."""
    return np.repeat([SHARED, *range(n_domains)], [n_shared, *[n_specific] * n_domains])


def usable_topics(owners: np.ndarray) -> np.ndarray:
    """A row for each domain: the topics that it borrows, then its own.

    It borrows the shared topics or, if there are none, those of the other domains.
    """
    rows = []
    for domain in range(owners.max() + 1):
        borrowed = owners == SHARED if SHARED in owners else owners != domain
        rows.append(np.append(np.flatnonzero(borrowed), np.flatnonzero(owners == domain)))
    return np.array(rows)


def spread(weights: Any, columns: Any, n_columns: Any) -> Any:
    """Each row's weights in its own `columns` of a row of zeros."""
    rows = pt.arange(columns.shape[0])[:, None]
    return pt.zeros((columns.shape[0], n_columns))[rows, columns].set(weights)


def fill_blocks(shares: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """An order of topics that puts in each domain's block those that the others use least.

    `shares` is domains × topics: how much of each domain's text each topic explains.
    """
    elsewhere = np.vstack([shares.sum(axis=0) - shares, np.zeros(len(owners))])
    order = linear_sum_assignment(elsewhere[owners])[1]
    # A block's places are all alike, so rounding alone would decide which topic gets which.
    return order[np.lexsort((order, owners))]
