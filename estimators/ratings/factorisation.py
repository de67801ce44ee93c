"""Base of the models in which a rating is two biases and a dot product, plus noise."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from bayes_transfer.blocks import mixtures
from bayes_transfer.blocks.mixtures import Outcomes
from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.ratings import plot
from bayes_transfer.estimators.ratings.base import RatingsModel
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings, merge_repeats
from bayes_transfer.estimators.ratings.members import Values, only_members_of, stacked
from bayes_transfer.estimators.ratings.moments import rating_moments
from bayes_transfer.estimators.ratings.scale import RatingScale
from bayes_transfer.estimators.regressor import ROWS_PER_BATCH
from bayes_transfer.inference import gibbs, nuts
from bayes_transfer.inference.checks import Between
from bayes_transfer.inference.settings import NUTS, Gibbs, Settings

MAX_FACTORS = 200
_PREDICTION_DRAWS = 500
_MOST_RATINGS_FOR_NUTS = 5000
# A short fit visits about this many ratings, since small data mix slowly and sweep quickly.
_SHORT_VISITS, _SHORT_SWEEPS = 400_000, (50, 120)
_SHORT_NUTS = NUTS(draws=100, tune=200, chains=1)


class FactorisationModel(RatingsModel):
    """Subclasses have the variables of `SharedPMF`, or make up the difference in `_completed`.

    Parameters
    ----------
    n_factors
        The length of a user's and an item's vector. With 0 there are only biases.
    """

    n_factors: Annotated[int, Between(0, MAX_FACTORS)] = 10

    engines: ClassVar[tuple[str, ...]] = ("gibbs", "nuts", "advi")

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new ratings, as draws × rows, for intervals of totals and differences."""
        pairs = self._pairs(self._new_rows(X, None, domains))
        return self._draw_ratings(self._draws, pairs, self._rng())

    # From draws to the distribution of a rating.

    def _completed(self, p: Values) -> Values:
        """The draws with the rest of `moments.Draws`: one layer, and a new user's weight."""
        nu = np.exp(p["log_nu"])
        return p | {
            "layers": np.ones_like(p["m"])[..., None],
            "new_w": self._rng().gamma(nu, 1 / nu),
        }

    def _forms(self, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row's outcome is binary, and whether its mean has the biases."""
        return np.zeros(len(domain), bool), np.ones(len(domain), bool)

    def _likelihood(
        self, draws: Values, pairs: Pairs, item_domain: np.ndarray, draw_new: bool = False
    ) -> Outcomes:
        """The distribution of training rows with these pairs, in the user's units."""
        draws, home = self._completed(draws), pairs.homes(item_domain)
        # The kernel reads contiguous draws where they lie, and would copy all of any others.
        if draw_new or not draws["z_u"].flags.c_contiguous:
            draws, pairs = only_members_of(draws, pairs, self._seed if draw_new else None)
        loc, scale = rating_moments(draws, pairs, home, *self._forms(pairs.domain))
        centre, spread = self._scale.of(pairs.domain)
        loc *= spread
        loc += centre
        scale *= spread
        return stats.norm, {"loc": loc, "scale": scale}

    def _prediction(self, draws: Values, pairs: Pairs, draw_new: bool = False) -> Outcomes:
        return self._likelihood(draws, pairs, self._item_domain, draw_new)

    def _identified(self, p: Values, watched: Pairs, item_domain: np.ndarray) -> Values:
        """What the data identify in every such model. They cannot tell τ_b from μ_u, which gives
        items a bias too, so those are judged in a sum."""
        centre, spread = self._scale.of(watched.domain)
        loc = self._likelihood(p, watched, item_domain)[1]["loc"]
        return {
            "sigma": p["sigma"][:, np.unique(watched.domain)],
            "log_nu": p["log_nu"],
            "item_sd": np.hypot(p["tau_b"], np.linalg.norm(p["mu_u"], axis=1)),
            "mean_rating": (loc - centre) / spread,
        }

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
        def of_batch(batch: Pairs) -> np.ndarray:
            return mixtures.moments(self._prediction(self._draws, batch), with_sd=True)

        return in_blocks(of_batch, pairs, ROWS_PER_BATCH)

    def _draw_ratings(self, draws: Values, pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
        def of_batch(batch: Pairs) -> np.ndarray:
            return _drawn(self._prediction(draws, batch, draw_new=True), rng).T

        return in_blocks(of_batch, pairs, ROWS_PER_BATCH).T

    def _short_fit(self, data: Ratings) -> Values:
        graph, structure = self._model_for(data), replace(self._structure(data), identified=None)
        if not self.priors or gibbs.can_fit(graph, structure.roles):
            brief = Gibbs(int(np.clip(_SHORT_VISITS / len(data), *_SHORT_SWEEPS)), chains=1)
            return stacked(gibbs.run(graph, brief, structure, self._rng(), False).posterior)
        return stacked(nuts.run(graph, _SHORT_NUTS, structure, self._rng(), False).posterior)

    def _scores(self, draws: Values, data: Ratings, pairs: Pairs, rating: np.ndarray) -> np.ndarray:
        outcomes = self._likelihood(draws, pairs, data.item_domain)
        observed = self._observed(replace(data, pairs=pairs, rating=rating))
        error = observed - mixtures.moments(outcomes, with_sd=False)[:, 0]
        family, given = outcomes
        if family is stats.norm:
            # A mixture of so few draws is lumpy, so their means are smoothed into one normal.
            variance = given["scale"] ** 2 + given["loc"].var(axis=0)
            outcomes = family, {"loc": observed - error, "scale": np.sqrt(variance)}
        return np.c_[mixtures.log_density(outcomes, observed), error]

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

    @cached_property
    def _draws(self) -> Values:
        draws = stacked(self.idata_["posterior"].to_dataset(), _PREDICTION_DRAWS)
        return {name: np.ascontiguousarray(each) for name, each in draws.items()}

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        pairs = self._pairs(rows)
        return lambda batch: self._prediction(self._draws, pairs[batch])

    def _observed(self, data: Ratings) -> np.ndarray:
        centre, spread = self._scale.of(data.pairs.domain)
        return centre + spread * data.rating

    def _log_likelihood(self, data: Ratings, draws: xr.Dataset) -> np.ndarray:
        def find(outcomes: Outcomes, batch: Ratings) -> np.ndarray:
            return mixtures.log_density_by_draw(outcomes, self._observed(batch))

        return self._of_rows(data, draws, find)

    def _replicate(self, data: Ratings, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        return self._of_rows(data, draws, lambda outcomes, _: _drawn(outcomes, rng))

    def _resimulate(self, data: Ratings, draw: xr.Dataset, rng: np.random.Generator) -> Ratings:
        centre, spread = self._scale.of(data.pairs.domain)
        return replace(data, rating=(self._replicate(data, draw, rng)[0, 0] - centre) / spread)

    def _of_rows(self, data: Ratings, draws: xr.Dataset, find: Callable[..., Any]) -> np.ndarray:
        """`find(outcomes, batch)` of every training row, as chain × draw × row."""
        flat, home = stacked(draws), data.item_domain

        def of_batch(batch: Ratings) -> np.ndarray:
            return find(self._likelihood(flat, batch.pairs, home), batch).T

        found = in_blocks(of_batch, data, ROWS_PER_BATCH).T
        return found.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)


def _drawn(outcomes: Outcomes, rng: np.random.Generator) -> np.ndarray:
    family, parameters = outcomes
    return family.rvs(**parameters, size=mixtures.shape_of(outcomes), random_state=rng)
