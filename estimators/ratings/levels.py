"""Base of the models in which a rating is one of a few levels, and every variable a Dirichlet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.estimators.frames import as_numbers, in_blocks
from bayes_transfer.estimators.ratings.base import RatingsModel
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings
from bayes_transfer.estimators.ratings.members import Values, stacked
from bayes_transfer.estimators.ratings.scale import OWN_SCALE_ROWS
from bayes_transfer.inference import cvb
from bayes_transfer.inference.checks import require_probability
from bayes_transfer.inference.settings import CVB, Settings

MAX_LEVELS = 20
_PREDICTION_DRAWS = 500
_SHORT_CVB = CVB(sweeps=100, tolerance=0.005, draws=1)
# A sizeable domain whose best rating is no further than this up the scale has another scale.
_LEAST_REACH = 0.5


class LevelModel(RatingsModel):
    """Subclasses supply `_probabilities`. Encoded ratings are positions in `levels_`.

    Parameters
    ----------
    levels
        The ratings that can be given. By default, those in `y`.
    """

    levels: Sequence[float] | None = None

    engines: ClassVar[tuple[str, ...]] = ("cvb", "nuts", "advi")
    _lends_patterns: ClassVar[bool] = True
    _most_unlinked: ClassVar[int] = 20_000

    def predict_proba(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The probability of each rating, one column for each of `levels_`."""
        pairs = self._pairs(self._new_rows(X, None, domains))
        return in_blocks(partial(self._average, self._draws), pairs)

    def predict_interval(self, X: Any, prob: float = 0.9, *, domains: Any = None) -> np.ndarray:
        """The lowest and highest levels of an interval that holds at least `prob`, as rows × 2."""
        require_probability(prob, "prob")

        def ends(pairs: Pairs) -> np.ndarray:
            proba, tails = self._average(self._draws, pairs), ((1 - prob) / 2, (1 + prob) / 2)
            return self.levels_[np.column_stack([_quantile(proba, tail) for tail in tails])]

        return in_blocks(ends, self._pairs(self._new_rows(X, None, domains)))

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new ratings, as draws × rows, for intervals of totals and differences."""
        pairs, rng = self._pairs(self._new_rows(X, None, domains)), self._rng()
        if self._diagnostics.engine != CVB.name:
            return self._draw_ratings(self._draws, pairs, rng)
        # A large fit keeps few draws, and more cost little.
        concentrations = {
            name: each.to_numpy() for name, each in self.idata_["variational"].items()
        }
        draws = (
            {name: dirichlet(each, rng) for name, each in concentrations.items()}
            for _ in range(_PREDICTION_DRAWS)
        )
        return np.array([self._draw_once(each, pairs, rng) for each in draws])

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> np.ndarray:
        """The log posterior predictive probability of each row's rating; NaN if it has none."""
        rows = self._new_rows(X, y, domains)
        rating, pairs = self._outcome(rows), self._pairs(rows)
        rated, found = np.flatnonzero(~np.isnan(rating)), np.full(len(rows), np.nan)

        def chances(some: np.ndarray) -> np.ndarray:
            proba = self._average(self._draws, pairs[some])
            return proba[np.arange(len(some)), self._positions(rating[some])]

        found[rated] = np.log(in_blocks(chances, rated))
        return found

    def _with_newcomers(
        self, draw: Values, pairs: Pairs, rng: np.random.Generator | None
    ) -> Values:
        """One draw with rows for new users and items: prior means or, with `rng`, draws."""
        raise NotImplementedError

    def _probabilities(self, draw: Values, pairs: Pairs) -> np.ndarray:
        """Pairs × levels, under one draw."""
        raise NotImplementedError

    # The hooks of `RatingsModel`.

    def _observations(self, pairs: Pairs, rating: np.ndarray) -> tuple[Pairs, np.ndarray]:
        given = rating if self.levels is None else as_numbers(pd.Series(self.levels), "levels")
        self.levels_: np.ndarray = np.unique(given[~np.isnan(given)])
        if not 2 <= len(self.levels_) <= MAX_LEVELS:
            raise ValueError(
                f"{type(self).__name__} needs from 2 to {MAX_LEVELS} distinct ratings, not "
                f"{len(self.levels_):,}. Use SharedPMF for a fine scale, and TPCF for clicks."
            )
        if self.levels is None:
            self._require_one_scale(pairs.domain, rating)
        return pairs, self._positions(rating)

    def _stand_ins(self, domain: np.ndarray) -> np.ndarray:
        return np.resize(np.arange(1, 6) if self.levels is None else self.levels, len(domain))

    def _mean_and_sd(self, pairs: Pairs) -> np.ndarray:
        def of_block(block: Pairs) -> np.ndarray:
            proba = self._average(self._draws, block)
            mean = proba @ self.levels_
            return np.c_[mean, np.sqrt(np.vecdot(proba, (self.levels_ - mean[:, None]) ** 2))]

        return in_blocks(of_block, pairs)

    def _draw_ratings(self, draws: Values, pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
        return np.array([self._draw_once(draw, pairs, rng) for draw in _each(draws)])

    def _short_fit(self, data: Ratings) -> Values:
        fit = cvb.run(self._model_for(data), _SHORT_CVB, self._structure(data), self._rng(), False)
        return _means(fit.groups["variational"])

    def _scores(self, draws: Values, data: Ratings, pairs: Pairs, rating: np.ndarray) -> np.ndarray:
        proba = self._average(draws, pairs)
        density = np.log(proba[np.arange(len(pairs)), rating])
        return np.c_[density, self.levels_[rating] - proba @ self.levels_]

    # The frame's hooks.

    def _auto_engine(self, data: Ratings) -> Settings:
        return CVB()

    @cached_property
    def _draws(self) -> Values:
        """Under cvb just the means: its variables are independent, so those predict exactly."""
        if self._diagnostics.engine == CVB.name:
            return _means(self.idata_["variational"].to_dataset())
        return stacked(self.idata_["posterior"].to_dataset(), _PREDICTION_DRAWS)

    def _observed(self, data: Ratings) -> np.ndarray:
        return self.levels_[data.rating]

    def _log_likelihood(self, data: Ratings, draws: xr.Dataset) -> np.ndarray:
        cells = np.arange(len(data.rating)), data.rating
        found = [self._table(draw, data.pairs)[cells] for draw in _each(stacked(draws))]
        return np.log(found).reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _resimulate(self, data: Ratings, draw: xr.Dataset, rng: np.random.Generator) -> Ratings:
        return replace(data, rating=self._positions(self._replicate(data, draw, rng)[0, 0]))

    # Helpers.

    def _table(
        self, draw: Values, pairs: Pairs, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        draw = self._with_newcomers(draw, pairs, rng)
        found = in_blocks(partial(self._probabilities, draw), pairs)
        return found / found.sum(axis=1, keepdims=True)

    def _average(self, draws: Values, pairs: Pairs) -> np.ndarray:
        each = list(_each(draws))
        return sum(self._table(draw, pairs) / len(each) for draw in each)  # type: ignore[return-value]

    def _mean_ratings(self, draws: Values, pairs: Pairs) -> np.ndarray:
        return np.array([self._table(draw, pairs) @ self.levels_ for draw in _each(draws)])

    def _draw_once(self, draw: Values, pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
        return self.levels_[_quantile(self._table(draw, pairs, rng), rng.random((len(pairs), 1)))]

    def _positions(self, rating: np.ndarray) -> np.ndarray:
        found = pd.Index(self.levels_).get_indexer(rating)
        if (found < 0).any():
            raise ValueError(
                f"y has the rating {rating[found < 0][0]:g}, which is not among the levels "
                f"{self.levels_.tolist()}. List every possible rating in levels=."
            )
        return found

    def _require_one_scale(self, domain: np.ndarray, rating: np.ndarray) -> None:
        lowest, highest = self.levels_[[0, -1]]
        found = pd.Series(rating).groupby(self.domains_[domain]).agg(["size", "max"])
        short = (found["max"] - lowest) / (highest - lowest) < _LEAST_REACH
        for name, best in found["max"][short & (found["size"] >= OWN_SCALE_ROWS)].items():
            raise ValueError(
                f"Ratings go up to {highest:g}, but in {name!r} only to {best:g}. The domains must "
                "share one scale: convert them, or if they do, list its ratings in levels=."
            )


def dirichlet(concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw for each row of concentrations."""
    gammas = rng.standard_gamma(concentration).clip(min=np.finfo(float).tiny)
    return gammas / gammas.sum(axis=-1, keepdims=True)


def _quantile(proba: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return (proba[:, :-1].cumsum(axis=1) < share).sum(axis=1)


def _each(draws: Values) -> Iterator[Values]:
    return (dict(zip(draws, each, strict=True)) for each in zip(*draws.values(), strict=True))


def _means(variational: xr.Dataset) -> Values:
    return {name: mean[None] for name, mean in cvb.means(variational).items()}
