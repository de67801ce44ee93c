"""The arrays that the Gibbs kernels work on.

Users and items are the two *sides*, and are treated alike. Each member of a side has a vector of
*coordinates*: its bias first, then its factors. Members run along the last axis of every array, so
that loops over them vectorise.
"""

from typing import NamedTuple

import numpy as np


class Cells(NamedTuple):
    """The ratings as one side sees them. A cell holds one member's ratings in one domain.

    Cell c belongs to `member[c]`, and holds the ratings from `starts[c]` to `starts[c + 1]`.
    Domain d has the cells from `domain_starts[d]` to `domain_starts[d + 1]`.
    """

    member: np.ndarray
    starts: np.ndarray
    domain_starts: np.ndarray
    partner: np.ndarray
    rating: np.ndarray


class Side(NamedTuple):
    """Member i's coordinate k is `mean[k, group[i]] + deviation[k, i]`.

    Deviations are N(0, scale[k]), and means N(mean_centre, 1/√mean_precision); a bias has mean 0.
    `scale_prior[k]` is a table from `scalars.tabulated`. `weight` multiplies the precision of a
    member's ratings.
    """

    deviation: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    mean_centre: np.ndarray
    mean_precision: np.ndarray
    scale_prior: np.ndarray


class Domains(NamedTuple):
    """Each domain's intercept and noise sd, the log shape of users' weights, and their priors."""

    intercept: np.ndarray
    noise: np.ndarray
    log_shape: np.ndarray
    intercept_centre: np.ndarray
    intercept_precision: np.ndarray
    noise_prior: np.ndarray
    log_shape_prior: np.ndarray


def cells_of(
    member: np.ndarray, partner: np.ndarray, domain: np.ndarray, rating: np.ndarray, n_domains: int
) -> Cells:
    """Sort the ratings by domain, then by member."""
    n_members = int(member.max()) + 1
    keys = domain.astype(np.int64) * n_members + member
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return Cells(
        member=(keys[starts] % n_members).astype(np.uint32),
        starts=np.append(starts, len(keys)).astype(np.uint64),
        domain_starts=np.searchsorted(keys[starts], np.arange(n_domains + 1) * n_members),
        partner=partner[order].astype(np.uint32),
        rating=rating[order].astype(np.float32),
    )
