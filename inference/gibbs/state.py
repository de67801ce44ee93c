"""The arrays that the Gibbs kernels work on.

Users and items are the two *sides*, and are treated alike. Each member of a side has a vector of
*coordinates*: its bias first, then its factors. Members run along the last axis of every array, so
that loops over them vectorise.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_transfer.inference.gibbs.scalars import helper


class Cells(NamedTuple):
    """The ratings as one side sees them. A cell holds one member's ratings in one domain.

    Cell c belongs to `member[c]`, and holds the ratings from `starts[c]` to `starts[c + 1]`.
    Domain d has the cells from `domain_starts[d]` to `domain_starts[d + 1]`. Rating n was
    `row[n]` before sorting, and its likelihood is raised to the power `weight[n]`.
    """

    member: np.ndarray
    starts: np.ndarray
    domain_starts: np.ndarray
    partner: np.ndarray
    rating: np.ndarray
    weight: np.ndarray
    row: np.ndarray


class Side(NamedTuple):
    """Member i's coordinate k is its group's `mean[k]` plus `deviation[k, i]`.

    Deviations are N(0, scale[k]), and means N(mean_centre, 1/√mean_precision); a bias has mean 0.
    A side without means has no groups. `scale_prior[k]` is a table for `scalars.tabulated`.
    `weight` multiplies the precision of a member's ratings, unless they are binary. The members
    from `runs[r]` to `runs[r + 1]` are in the group `groups[r]`.
    """

    deviation: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    groups: np.ndarray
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


@helper
def mean_of_run(side: Side, k: int, run: int) -> np.float32:
    return np.float32(side.mean[k, side.groups[run]] if side.mean.size else 0)


def both_cells(
    user: np.ndarray, item: np.ndarray, domain: np.ndarray, rating: np.ndarray, power: np.ndarray
) -> tuple[Cells, Cells]:
    """The ratings by user, and those sorted again by item, so that its users come in order."""
    user, item, domain = (each.astype(np.uint32) for each in (user, item, domain))
    by_user = _cells(user, item, domain, rating.astype(np.float32), power)
    user, domain = user[by_user.row], domain[by_user.row]
    return by_user, _cells(by_user.partner, user, domain, by_user.rating, power)


def _cells(
    member: np.ndarray,
    partner: np.ndarray,
    domain: np.ndarray,
    rating: np.ndarray,
    power: np.ndarray,
) -> Cells:
    order = _sorted_by(domain, _sorted_by(member, np.arange(len(member), dtype=np.uint32)))
    member, domain = member[order], domain[order]
    starts = np.flatnonzero(np.r_[True, (member[1:] != member[:-1]) | (domain[1:] != domain[:-1])])
    return Cells(
        member=member[starts],
        starts=np.append(starts, len(order)).astype(np.uint64),
        domain_starts=np.searchsorted(domain[starts], np.arange(len(power) + 1)),
        partner=partner[order],
        rating=rating[order],
        weight=power.astype(np.float32)[domain],
        row=order,
    )


def _sorted_by(key: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows in stable order of their keys, in linear time: SciPy converts by counting."""
    places = np.arange(len(rows) + 1, dtype=np.int32)
    return sparse.csr_array((rows, key[rows].view(np.int32), places)).tocsc().data
