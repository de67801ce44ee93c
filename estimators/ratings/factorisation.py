"""Base of the models in which a rating is two biases and a dot product, plus noise."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats
from scipy.special import logsumexp

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.ratings import plot
from bayes_transfer.estimators.ratings.base import RatingsModel
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings, RatingScale, merge_repeats
from bayes_transfer.estimators.ratings.members import Values, per_domain, stacked
from bayes_transfer.estimators.ratings.trials import STRANGERS
from bayes_transfer.estimators.regressor import ROWS_PER_BATCH, Outcomes
from bayes_transfer.inference import gibbs, nuts
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.settings import NUTS, Gibbs, Settings

MAX_FACTORS = 200
_PREDICTION_DRAWS = 500
_MOST_RATINGS_FOR_NUTS = 5000
_SHORT_GIBBS = Gibbs(sweeps=80, chains=1)
_SHORT_NUTS = NUTS(draws=100, tune=200, chains=1)


class Terms(NamedTuple):
    """The biases and factors of some pairs, and their prior sds, as draws × pairs (× factors)."""

    a: np.ndarray
    b: np.ndarray
    u: np.ndarray
    v: np.ndarray
    a_sd: np.ndarray
    b_sd: np.ndarray
    u_sd: np.ndarray


class FactorisationModel(RatingsModel):
    """Subclasses supply `_terms`, and have the variables m, sigma, s, w and log_nu.

    Parameters
    ----------
    n_factors
        The length of a user's and an item's vector. With 0 there are only biases.
    """

    n_factors: int = 10

    engines: ClassVar[tuple[str, ...]] = ("gibbs", "nuts", "advi")
    _rival: ClassVar[str] = STRANGERS

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new ratings, as draws × rows, for intervals of totals and differences."""
        pairs = self._pairs(self._new_rows(X, None, domains))
        return self._draw_ratings(self._draws, pairs, self._rng())

    def _terms(self, draws: Values, pairs: Pairs, item_domain: np.ndarray, seed: Any) -> Terms:
        """New users and items are at their populations' means or, with `seed`, drawn from them."""
        raise NotImplementedError

    # From draws to the distribution of a rating.

    def _moments(
        self, draws: Values, pairs: Pairs, item_domain: np.ndarray, draw_new: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's standardised mean, and its variance from new users and items not drawn."""
        a, b, u, v, *sds = self._terms(draws, pairs, item_domain, self._seed if draw_new else None)
        mean = per_domain(draws["m"], pairs.domain) + a + b + np.vecdot(u, v)
        variance = np.zeros_like(mean)
        if not draw_new:
            a_sd, b_sd, u_sd = map(np.broadcast_to, sds, (a.shape, b.shape, u.shape))
            user, item = pairs.user >= draws["w"].shape[1], pairs.item >= len(item_domain)
            variance[:, user] += a_sd[:, user] ** 2 + ((u_sd[:, user] * v[:, user]) ** 2).sum(-1)
            variance[:, item] += b_sd[:, item] ** 2 + (u[:, item] ** 2).sum(-1)
            variance[:, user & item] += (u_sd[:, user & item] ** 2).sum(-1)
        return mean, variance

    def _likelihood(
        self, draws: Values, pairs: Pairs, item_domain: np.ndarray, draw_new: bool = False
    ) -> Outcomes:
        """The distribution of training rows with these pairs, in the user's units."""
        mean, variance = self._moments(draws, pairs, item_domain, draw_new)
        return stats.norm, self._normal(draws, pairs, mean, variance)

    def _prediction(self, draws: Values, pairs: Pairs, draw_new: bool = False) -> Outcomes:
        return self._likelihood(draws, pairs, self._item_domain, draw_new)

    def _normal(
        self, draws: Values, pairs: Pairs, mean: np.ndarray, variance: np.ndarray
    ) -> dict[str, np.ndarray]:
        nu, known_w = np.exp(draws["log_nu"][:, None]), draws["w"].take(pairs.user, 1, mode="clip")
        w = np.where(pairs.user >= draws["w"].shape[1], self._rng().gamma(nu, 1 / nu), known_w)
        sd = np.sqrt(variance + per_domain(draws["sigma"], pairs.domain) ** 2 / w)
        centre, spread = self._scale.of(pairs.domain)
        return {"loc": centre + spread * mean, "scale": spread * sd}

    # The hooks of `RatingsModel`.

    def _observations(self, pairs: Pairs, rating: np.ndarray) -> tuple[Pairs, np.ndarray]:
        self._scale = RatingScale.learn(rating, pairs.domain, self.domains_)
        centre, spread = self._scale.of(pairs.domain)
        distinct, rating = merge_repeats(pairs, (rating - centre) / spread)
        self._n_repeated = len(pairs) - len(distinct)
        return distinct, rating

    def _stand_ins(self, domain: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(len(domain))

    def _mean_and_sd(self, pairs: Pairs) -> np.ndarray:
        found = np.empty((len(pairs), 2))
        for batch in _batches(pairs):
            family, parameters = self._prediction(self._draws, pairs[batch])
            mean, variance = family.mean(**parameters), family.var(**parameters)
            found[batch] = np.c_[mean.mean(0), np.sqrt(variance.mean(0) + mean.var(0))]
        return found

    def _draw_ratings(self, draws: Values, pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
        batches = (self._prediction(draws, pairs[each], draw_new=True) for each in _batches(pairs))
        return np.hstack([family.rvs(**given, random_state=rng) for family, given in batches])

    def _short_fit(self, data: Ratings) -> Values:
        graph, structure = self._model_for(data), replace(self._structure(data), identified=None)
        if not self.priors or gibbs.can_fit(graph, structure.roles):
            return stacked(gibbs.run(graph, _SHORT_GIBBS, structure, self._rng(), False).posterior)
        return stacked(nuts.run(graph, _SHORT_NUTS, structure, self._rng(), False).posterior)

    def _scores(self, draws: Values, data: Ratings, pairs: Pairs, rating: np.ndarray) -> np.ndarray:
        family, parameters = self._likelihood(draws, pairs, data.item_domain)
        observed = self._observed(replace(data, pairs=pairs, rating=rating))
        by_draw = family.logpdf(observed, **parameters)
        error = observed - family.mean(**parameters).mean(axis=0)
        return np.c_[logsumexp(by_draw, axis=0, b=1 / len(by_draw)), error]

    def _simpler(self) -> dict[str, RatingsModel]:
        return {"biases only, with sources": copy.copy(self).set_params(n_factors=0, priors=None)}

    def _worth(self, target: int) -> np.ndarray:
        return (self._draws["sigma"][:, [target]] / self._draws["sigma"]) ** 2

    def _tables(self, domains: pd.DataFrame) -> dict[str, pd.DataFrame]:
        scales = self._factor_scales().astype(float)
        lower, upper = np.quantile(scales, [0.05, 0.95], axis=0)
        ranks = pd.RangeIndex(1, scales.shape[1] + 1, name="rank")
        noise = self._draws["sigma"].mean(axis=0) * self._scale.spread[:-1]
        return {
            "Domains": domains.assign(noise_sd=noise),
            "Factors": pd.DataFrame(
                {"scale": scales.mean(0), "lower": lower, "upper": upper}, ranks
            ),
        }

    def _portrait(self, ax: Axes | None) -> Axes:
        return plot.factor_scales(self._factor_scales(), ax)

    def _factor_scales(self) -> np.ndarray:
        """How much each factor matters, as draws × factors, largest first."""
        return -np.sort(-self._draws["s"])

    # The frame's hooks.

    def _encode(self, rows: Rows) -> Ratings:
        require_count(self.n_factors, "n_factors", 0, MAX_FACTORS)
        return super()._encode(rows)

    def _model_for(self, data: Ratings) -> pm.Model:
        remedy = "Replace those of their scales: s, tau_a, tau_b or log_nu."
        self._forbid_priors({"z_u", "z_v", "z_a", "z_b", "w"}, remedy)
        return super()._model_for(data)

    def _auto_engine(self, data: Ratings) -> Settings:
        # Gibbs is exact and always the quicker, so NUTS is for the priors that it cannot take.
        if self.priors and len(data.pairs) <= _MOST_RATINGS_FOR_NUTS:
            suits = gibbs.can_fit(self._model_for(data), self._structure(data).roles)
            return Gibbs() if suits else NUTS()
        return Gibbs()

    def _learn(self, data: Ratings) -> None:
        # Filled now, so that predicting leaves the estimator as it was.
        self._draws  # noqa: B018

    @cached_property
    def _draws(self) -> Values:
        return stacked(self.idata_["posterior"].to_dataset(), _PREDICTION_DRAWS)

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        pairs = self._pairs(rows)
        return lambda batch: self._prediction(self._draws, pairs[batch])

    def _observed(self, data: Ratings) -> np.ndarray:
        centre, spread = self._scale.of(data.pairs.domain)
        return centre + spread * data.rating

    def _log_likelihood(self, data: Ratings, draws: xr.Dataset) -> np.ndarray:
        observed = self._observed(data)
        return self._of_rows(
            data, draws, lambda rows, it, given: it.logpdf(observed[rows], **given)
        )

    def _replicate(self, data: Ratings, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        return self._of_rows(data, draws, lambda _, it, given: it.rvs(**given, random_state=rng))

    def _resimulate(self, data: Ratings, draw: xr.Dataset, rng: np.random.Generator) -> Ratings:
        centre, spread = self._scale.of(data.pairs.domain)
        return replace(data, rating=(self._replicate(data, draw, rng)[0, 0] - centre) / spread)

    def _of_rows(self, data: Ratings, draws: xr.Dataset, find: Callable[..., Any]) -> np.ndarray:
        """`find(batch, family, parameters)` of every training row, as chain × draw × row."""
        flat = stacked(draws)
        found = [
            find(batch, *self._likelihood(flat, data.pairs[batch], data.item_domain))
            for batch in _batches(data.pairs)
        ]
        return np.hstack(found).reshape(draws.sizes["chain"], draws.sizes["draw"], -1)


def _batches(pairs: Pairs) -> Iterator[slice]:
    return (slice(start, start + ROWS_PER_BATCH) for start in range(0, len(pairs), ROWS_PER_BATCH))
