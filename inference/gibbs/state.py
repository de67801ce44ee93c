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
    Domain d has the cells from `domain_starts[d]` to `domain_starts[d + 1]`. Rating n is the
    data's `row[n]`, and its likelihood is raised to the power `weight[n]`.
    """

    member: np.ndarray
    starts: np.ndarray
    domain_starts: np.ndarray
    partner: np.ndarray
    rating: np.ndarray
    weight: np.ndarray
    row: np.ndarray


class Side(NamedTuple):
    """Member i's coordinate k is `mean[k, group[i]] + deviation[k, i]`.

    Deviations are N(0, scale[k]), and means N(mean_centre, 1/√mean_precision); a bias has mean 0.
    A side without means has no groups. `scale_prior[k]` is a table for `scalars.tabulated`.
    `weight` multiplies the precision of a member's ratings, unless they are binary. Members from
    one of `runs` to the next are in the same group.
    """

    deviation: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    runs: np.ndarray
    mean_centre: np.ndarray
    mean_precision: np.ndarray
    scale_prior: np.ndarray


class Domains(NamedTuple):
    """Each domain's intercept and noise sd, the log shape of users' weights, and their priors.

    `has_biases` is 1 where a domain's means include the members' biases, and 0 where they do not.
    """

    is_binary: np.ndarray
    has_biases: np.ndarray
    intercept: np.ndarray
    noise: np.ndarray
    log_shape: np.ndarray
    intercept_centre: np.ndarray
    intercept_precision: np.ndarray
    noise_prior: np.ndarray
    log_shape_prior: np.ndarray


def cells_of(
    member: np.ndarray,
    partner: np.ndarray,
    domain: np.ndarray,
    rating: np.ndarray,
    domain_weight: np.ndarray,
) -> Cells:
    """Sort the ratings by domain, then by member."""
    n_members, n_domains = int(member.max()) + 1, len(domain_weight)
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
        weight=domain_weight.astype(np.float32)[domain[order]],
        row=order.astype(np.uint32),
    )
