"""Score variants of a ratings model on held-out target ratings, by short refits."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.base import RatingsModel

MOST_HELD_OUT = 2000
# Two ways to spoil the sources. Each keeps how often they give each rating.
STRANGERS, SHUFFLED = "sources, ids not shared", "sources, ratings shuffled"
RESHUFFLED = "sources, ratings shuffled another way"


class Trials:
    """Cross-validation over a target's ratings. Of a large target, a sample is held out."""

    def __init__(self, model: "RatingsModel", data: Ratings, target: int, n_folds: int) -> None:
        self._model, self._data, self._target = model, data, target
        rows = model._rng().permutation(np.flatnonzero(data.pairs.domain == target))
        self.held_out = rows[:MOST_HELD_OUT]
        n_folds = -(-len(self.held_out) * n_folds // len(rows))
        self.folds = [fold for fold in np.array_split(self.held_out, n_folds) if len(fold)]
        self._found: dict[Hashable, pd.DataFrame] = {}

    def scores(
        self, sources: np.ndarray, spoiled: str | None = None, model: "RatingsModel | None" = None
    ) -> pd.DataFrame:
        """The `log_density` and `error` of each held-out rating, given only these `sources`."""
        model = model or self._model
        key = (tuple(sources), spoiled, model)
        if key not in self._found:
            scores = []
            for test in self.folds:
                data, pairs = self.split(test, sources, spoiled)
                scores.append(
                    model._scores(model._short_fit(data), data, pairs, self._data.rating[test])
                )
            self._found[key] = pd.DataFrame(np.vstack(scores), columns=["log_density", "error"])
        return self._found[key]

    def split(
        self, test: np.ndarray, sources: np.ndarray, spoiled: str | None = None
    ) -> tuple[Ratings, Pairs]:
        """The training ratings and the test pairs. Whoever is only in the latter is new."""
        used = np.isin(self._data.pairs.domain, [*sources, self._target])
        train = np.setdiff1d(np.flatnonzero(used), test, assume_unique=True)
        pairs, rating = self._data.pairs[np.concatenate([train, test])], self._data.rating[train]
        apart = (pairs.domain == self._target) & (spoiled == STRANGERS)
        user, item = (pd.factorize(2 * each + apart)[0] for each in (pairs.user, pairs.item))
        pairs = Pairs(user, item, pairs.domain)
        known = pairs[: len(train)]
        if spoiled in (SHUFFLED, RESHUFFLED):
            rng = self._model._rng().spawn(2)[spoiled == RESHUFFLED]
            for source in sources:
                rating[known.domain == source] = rng.permutation(rating[known.domain == source])
        data = replace(
            self._data,
            pairs=known,
            rating=rating,
            users=pd.RangeIndex(known.user.max() + 1),
            items=pd.RangeIndex(known.item.max() + 1),
        )
        return data, pairs[len(train) :]
