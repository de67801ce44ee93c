"""Score variants of a ratings model on held-out target ratings, by short refits."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayes_transfer.estimators.held_out import log_bayes_factor
from bayes_transfer.estimators.ratings.encoding import Apart, Pairs, Ratings, id_spaces

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.base import RatingsModel

FOLDS, MOST_HELD_OUT = 5, 2000
# Refits keep this many ratings by the target's users, and as many by others who rate its items.
MOST_LINKED = 1_000_000


class Variant(NamedTuple):
    """The sources that a refit sees, and how they are spoiled.

    `shuffle` numbers the ways to permute each source's ratings; 0 leaves them as they are.
    """

    sources: tuple[int, ...]
    apart: Apart = Apart()
    shuffle: int = 0


class Trials:
    """Cross-validation over a target's ratings. Of large data, `data` is a sample."""

    def __init__(self, model: "RatingsModel", data: Ratings, target: int, n_folds: int) -> None:
        self._model, self.target = model, target
        self.data = data[_sample(data.pairs, target, model._most_unlinked, model._rng())]
        rows = model._rng().permutation(np.flatnonzero(self.data.pairs.domain == target))
        self.held_out = rows[:MOST_HELD_OUT]
        n_folds = -(-len(self.held_out) * n_folds // len(rows))
        self.folds = [fold for fold in np.array_split(self.held_out, n_folds) if len(fold)]
        self._found: dict[Hashable, pd.DataFrame] = {}

    def scores(self, variant: Variant, model: "RatingsModel | None" = None) -> pd.DataFrame:
        """The `log_density` and `error` of each held-out rating."""
        model = model or self._model
        if (variant, model) not in self._found:
            scores = []
            for test in self.folds:
                train, pairs = self.split(test, variant)
                draws = model._short_fit(train)
                scores.append(model._scores(draws, train, pairs, self.data.rating[test]))
            found = pd.DataFrame(np.vstack(scores), columns=["log_density", "error"])
            self._found[variant, model] = found
        return self._found[variant, model]

    def evidence(self, variant: Variant, rival: Variant, judged: np.ndarray | None = None) -> float:
        """The log Bayes factor of one variant against another, on the `judged` rows of `data`."""
        ratios = (self.scores(variant) - self.scores(rival))["log_density"].to_numpy()
        return log_bayes_factor(ratios if judged is None else ratios[judged[self.held_out]])

    def split(self, test: np.ndarray, variant: Variant) -> tuple[Ratings, Pairs]:
        """The training ratings and the test pairs. Whoever is only in the latter is new."""
        used = np.isin(self.data.pairs.domain, [*variant.sources, self.target])
        used[test] = False
        train = np.flatnonzero(used)
        pairs, rating = self.data.pairs[np.concatenate([train, test])], self.data.rating[train]
        user, item = (
            pd.factorize(member + (member.max() + 1) * id_spaces(pairs.domain, apart))[0]
            for member, apart in zip((pairs.user, pairs.item), variant.apart, strict=True)
        )
        pairs = Pairs(user, item, pairs.domain)
        known = pairs[: len(train)]
        if variant.shuffle:
            rng = self._model._rng().spawn(variant.shuffle)[-1]
            from_source = np.flatnonzero(known.domain != self.target)
            rows, others = from_source, rng.permutation(from_source)
            rows, others = (
                each[np.argsort(known.domain[each], kind="stable")] for each in (rows, others)
            )
            rating[rows] = rating[others]
        users, items = (pd.RangeIndex(each.max() + 1) for each in (known.user, known.item))
        data = replace(self.data, pairs=known, rating=rating, users=users, items=items)
        return data, pairs[len(train) :]


def linked(pairs: Pairs, domains: tuple[int, ...]) -> np.ndarray:
    """Which ratings have a user or an item that is found in these domains."""
    there = pairs[np.isin(pairs.domain, domains)]
    return np.isin(pairs.user, there.user) | np.isin(pairs.item, there.item)


def _sample(pairs: Pairs, target: int, most_unlinked: int, rng: np.random.Generator) -> np.ndarray:
    """Which ratings to keep: all of some users', by quotas on how near they are to the target."""
    counts, of_target = np.bincount(pairs.user), pairs[pairs.domain == target]
    distance = np.full(len(counts), 2)
    distance[pairs.user[np.isin(pairs.item, of_target.item)]] = 1
    distance[of_target.user] = 0
    kept = np.zeros(len(counts), bool)
    for near, quota in enumerate([MOST_LINKED, MOST_LINKED, most_unlinked]):
        users = rng.permutation(np.flatnonzero(distance == near))
        kept[users] = np.cumsum(counts[users]) - counts[users] < quota
    return kept[pairs.user]
