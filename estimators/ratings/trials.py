"""Score variants of a ratings model on held-out target ratings, by short refits."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings
from bayes_transfer.estimators.ratings.members import stacked
from bayes_transfer.inference import gibbs, nuts
from bayes_transfer.inference.settings import NUTS, Gibbs

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.base import RatingsModel

MOST_HELD_OUT = 2000
_SHORT_GIBBS = Gibbs(sweeps=80, chains=1)
_SHORT_NUTS = NUTS(draws=100, tune=200, chains=1)


class Trials:
    """Cross-validation over a target's ratings. Of a large target, a sample is held out."""

    def __init__(self, model: "RatingsModel", data: Ratings, target: int, n_folds: int) -> None:
        self._model, self._data, self._target = model, data, target
        self._by_gibbs = not model.priors or model._suits_gibbs(data)
        rows = model._rng().permutation(np.flatnonzero(data.pairs.domain == target))
        self.held_out = rows[:MOST_HELD_OUT]
        self._n_folds = -(-len(self.held_out) * n_folds // len(rows))

    def scores(
        self, sources: np.ndarray, linked: bool = True, factors: bool = True
    ) -> pd.DataFrame:
        """The `log_density` and `error` of each standardised held-out rating.

        The refits use only these `sources`. Unless `linked`, the target's users and items are
        taken for strangers, so that only the populations' scales and means carry over.
        """
        model = self._model
        if not factors:
            model = copy.copy(model).set_params(n_factors=0, priors=None)
        used = np.isin(self._data.pairs.domain, [*sources, self._target])
        scores = []
        for test in self._folds():
            train = np.setdiff1d(np.flatnonzero(used), test, assume_unique=True)
            data, pairs = self._renumbered(train, test, linked)
            mean, sd = self._predict(model, data, pairs)
            rating = self._data.rating[test]
            density = logsumexp(stats.norm.logpdf(rating, mean, sd), axis=0, b=1 / len(mean))
            scores.append(np.c_[density, rating - mean.mean(axis=0)])
        return pd.DataFrame(np.vstack(scores), columns=["log_density", "error"])

    def _folds(self) -> Iterator[np.ndarray]:
        return (fold for fold in np.array_split(self.held_out, self._n_folds) if len(fold))

    def _renumbered(
        self, train: np.ndarray, test: np.ndarray, linked: bool
    ) -> tuple[Ratings, Pairs]:
        """The training ratings and the test pairs. Whoever is only in the latter is new."""
        pairs = self._data.pairs[np.concatenate([train, test])]
        apart = (pairs.domain == self._target) & (not linked)
        user, item = (pd.factorize(2 * each + apart)[0] for each in (pairs.user, pairs.item))
        pairs = Pairs(user, item, pairs.domain)
        known = pairs[: len(train)]
        data = replace(
            self._data,
            pairs=known,
            rating=self._data.rating[train],
            users=pd.RangeIndex(known.user.max() + 1),
            items=pd.RangeIndex(known.item.max() + 1),
        )
        return data, pairs[len(train) :]

    def _predict(
        self, model: "RatingsModel", data: Ratings, pairs: Pairs
    ) -> tuple[np.ndarray, np.ndarray]:
        graph, structure = model._model_for(data), replace(model._structure(data), identified=None)
        if self._by_gibbs or not model.priors:
            draws = gibbs.run(graph, _SHORT_GIBBS, structure, model._rng(), progress=False)
        else:
            draws = nuts.run(graph, _SHORT_NUTS, structure, model._rng(), progress=False)
        return model._moments(stacked(draws.posterior), pairs, data.item_domain)
