"""Implicit feedback: how popular items are, non-clicks to learn from, and recall."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayes_transfer.blocks.ranking import best_columns
from bayes_transfer.estimators.ratings.encoding import Pairs
from bayes_transfer.estimators.storage import storable

# What a user or an item with no clicks in a domain counts for.
_NO_CLICKS = 0.5
_SCORES_AT_ONCE = 1_000_000


@storable
@dataclass(frozen=True)
class Popularity:
    """Each user's and each item's rows in each domain. A last row and column serve new ones."""

    by_user: np.ndarray
    by_item: np.ndarray

    @classmethod
    def count(cls, pairs: Pairs, n_domains: int, n_users: int, n_items: int) -> Self:
        by_user, by_item = (np.zeros((n_domains + 1, n + 1), np.int32) for n in (n_users, n_items))
        np.add.at(by_user, (pairs.domain, pairs.user), 1)
        np.add.at(by_item, (pairs.domain, pairs.item), 1)
        return cls(by_user, by_item)

    def log_chances(self, pairs: Pairs, per_click: int) -> np.ndarray:
        """The log probability that `non_clicks` takes each pair, if it has no click."""
        domain = pairs.domain.clip(max=len(self.by_user) - 1)
        of_user, of_item = (
            counts[domain, member.clip(max=counts.shape[1] - 1)].clip(min=_NO_CLICKS)
            for counts, member in ((self.by_user, pairs.user), (self.by_item, pairs.item))
        )
        tries = per_click * of_user * of_item / self._totals[domain]
        return np.log(-np.expm1(-tries))

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.by_user.sum(axis=1).clip(min=1)

    def catalogue(self, domain: int) -> np.ndarray:
        """The items of a domain and of those that have any of them. An empty domain has all."""
        present = self.by_item > 0
        own = present[min(domain, len(present) - 1)]
        return np.flatnonzero(present[present[:, own].any(axis=1) | ~own.any()].any(axis=0))


def non_clicks(clicks: Pairs, per_click: int, rng: np.random.Generator) -> Pairs:
    """Users and items of one domain's clicks, paired at random, where that pair has no click.

    A pair that comes up twice is still one observation.
    """
    users, items = rng.integers(len(clicks), size=(2, per_click * len(clicks)))
    width = clicks.item.max() + 1
    drawn = clicks.user[users] * width + clicks.item[items]
    user, item = np.divmod(np.setdiff1d(drawn, clicks.user * width + clicks.item), width)
    return Pairs(user, item, np.full(len(user), clicks.domain[0]))


def hits(
    scores: Callable[[np.ndarray], np.ndarray],
    items: np.ndarray,
    seen: Pairs,
    clicks: Pairs,
    n: int,
) -> np.ndarray:
    """Whether each click's item is among the `n` of `items` that its user scores highest.

    `scores(users)` is users × items. What a user has `seen` is not recommended.
    """
    found = np.zeros(len(clicks), bool)
    users, seen = np.unique(clicks.user), seen[np.isin(seen.item, items)]
    for some in np.array_split(users, 1 + len(users) * len(items) // _SCORES_AT_ONCE):
        table, theirs = np.array(scores(some), float), seen[np.isin(seen.user, some)]
        table[np.searchsorted(some, theirs.user), np.searchsorted(items, theirs.item)] = -np.inf
        best = best_columns(table, n)
        best = np.where(np.take_along_axis(table, best, axis=1) > -np.inf, items[best], -1)
        asked = np.isin(clicks.user, some)
        lists = best[np.searchsorted(some, clicks.user[asked])]
        found[asked] = (lists == clicks.item[asked, None]).any(axis=1)
    return found
