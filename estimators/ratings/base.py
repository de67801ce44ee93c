"""What every model of ratings shares: its input, its predictions and its recommendations."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from bayes_transfer.estimators.frames import Rows, as_table, column
from bayes_transfer.estimators.identifiers import require_filled
from bayes_transfer.estimators.ratings import plot, report
from bayes_transfer.estimators.ratings.encoding import (
    Members,
    Pairs,
    Ratings,
    RatingScale,
    merge_repeats,
)
from bayes_transfer.estimators.ratings.members import stacked
from bayes_transfer.estimators.regressor import ROWS_PER_BATCH, Outcomes, Regressor
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.inference import gibbs
from bayes_transfer.inference.priors import draw_prior
from bayes_transfer.inference.settings import NUTS, Gibbs, Settings

MAX_FACTORS = 200
_PREDICTION_DRAWS = 500
_MOST_RATINGS_FOR_NUTS = 5000


class RatingsModel(Regressor):
    """Base of the models of (domain, user, item, rating) rows. They supply `_moments`.

    Parameters
    ----------
    user, item
        The columns of `X` that hold the ids.
    shared_users, shared_items
        Whether one id in two domains is the same person or thing. Needed if ids overlap.
    n_factors
        The length of a user's and an item's vector. With 0 there are only biases.
    """

    user: Hashable = "user"
    item: Hashable = "item"
    shared_users: bool | None = None
    shared_items: bool | None = None
    n_factors: int = 10

    data_kind: ClassVar[str] = "ratings"
    labels_needed: ClassVar[str] = "source, and target if any"

    def sample_prior(
        self, X: Any, y: Any = None, *, domains: Any = None, draws: int = 200
    ) -> np.ndarray:
        """Ratings drawn under the current priors, as draws × rows. `y` supplies only the units."""
        standard = np.random.default_rng(0).standard_normal(as_table(X).shape[0])
        fresh, data = self._encoded_copy(X, standard if y is None else y, domains)
        pairs, rng = fresh._pairs(fresh._training_rows(X, None, domains)), fresh._rng()
        prior = draw_prior(fresh._model_for(data), draws, rng)
        return fresh._draw_ratings(stacked(prior), pairs, rng)

    def predict_draws(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Joint draws of new ratings, as draws × rows, for intervals of totals and differences."""
        pairs = self._pairs(self._new_rows(X, None, domains))
        return self._draw_ratings(self._draws, pairs, self._rng())

    def recommend(
        self,
        user: Hashable,
        n: int = 10,
        domain: Hashable = None,
        exclude_seen: bool | Iterable[Hashable] = True,
    ) -> pd.DataFrame:
        """The `n` items of a domain that a user should rate highest, with their `rating` and `sd`.

        A new user gets the population's favourites. `exclude_seen` may also list the items to
        leave out, which a loaded model needs: it does not keep who rated what.
        """
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a positive whole number, not {n!r}.")
        asked = pd.DataFrame({self.user: [user]})
        place = self._new_rows(asked, None, None if domain is None else [domain]).domain
        who = self._users.find(asked[self.user], place)[0]
        items = np.setdiff1d(self._items.of_domain(place[0]), self._seen(who, place, exclude_seen))
        pairs = Pairs(np.full(len(items), who), items, place.repeat(len(items)))
        found = np.empty((len(items), 2))
        for batch, mean, sd in self._each_batch(self._draws, pairs):
            found[batch] = np.c_[
                mean.mean(axis=0), np.sqrt((sd**2).mean(axis=0) + mean.var(axis=0))
            ]
        index = self._items.member_ids[items].rename(self.item)
        return pd.DataFrame(found, index, ["rating", "sd"]).nlargest(int(n), "rating")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw what the sources gain on held-out target ratings; without sources, the factors."""
        found = None if self._target is None else self.transfer_report()
        if found is not None and report.HELD_OUT in found.tables:
            return plot.gains(found, ax)
        return plot.factor_scales(self._factor_scales(), ax)

    # What each model supplies.

    def _moments(
        self,
        draws: dict[str, np.ndarray],
        pairs: Pairs,
        item_domain: np.ndarray,
        draw_new: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of each pair's standardised rating, as draws × pairs.

        New users and items are integrated out or, with `draw_new`, drawn from their populations.
        """
        raise NotImplementedError

    def _factor_scales(self) -> np.ndarray:
        """How much each factor matters, as draws × factors, largest first."""
        raise NotImplementedError

    def _noise(self) -> np.ndarray:
        """The noise sd, as draws × domains."""
        raise NotImplementedError

    # The frame's hooks.

    def _encode(self, rows: Rows) -> Ratings:
        if not isinstance(self.n_factors, Integral) or not 0 <= self.n_factors <= MAX_FACTORS:
            raise ValueError(
                f"n_factors must be a whole number from 0 to {MAX_FACTORS}, not {self.n_factors!r}."
            )
        rating, users, items = self._outcome(rows), *self._ids(rows)
        require_filled(users, "The user column")
        require_filled(items, "The item column")
        rated = ~np.isnan(rating)
        if not rated.any():
            raise ValueError("No row has a rating: every y is missing.")
        rating, domain = rating[rated], rows.domain[rated]
        self._scale: RatingScale = RatingScale.learn(rating, domain, self.domains_)
        self._users: Members
        self._items: Members
        self._users, user = Members.learn("user", users[rated], domain, self.shared_users)
        self._items, item = Members.learn("item", items[rated], domain, self.shared_items)
        centre, spread = self._scale.of(domain)
        pairs, rating = merge_repeats(Pairs(user, item, domain), (rating - centre) / spread)
        self._n_unrated: int = int((~rated).sum())
        self._n_repeated: int = len(domain) - len(pairs)
        labels = (members.labels(self.domains_) for members in (self._users, self._items))
        data = Ratings(pairs, rating, *labels, self.domains_)
        self._item_domain: np.ndarray = data.item_domain
        return data

    def _auto_engine(self, data: Ratings) -> Settings:
        # Gibbs is exact and always the quicker, so NUTS is for the priors that it cannot take.
        if self.priors and len(data.pairs) <= _MOST_RATINGS_FOR_NUTS:
            return Gibbs() if self._suits_gibbs(data) else NUTS()
        return Gibbs()

    def _learn(self, data: Ratings) -> None:
        # Filled now, so that predicting leaves the estimator as it was.
        self._draws  # noqa: B018

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        pairs = self._pairs(rows)

        def outcomes(batch: slice) -> Outcomes:
            mean, sd = self._in_units(self._draws, pairs[batch])
            return stats.norm, {"loc": mean, "scale": sd}

        return outcomes

    def _report(self, target: int | None) -> TransferReport:
        return report.report_ratings(self, self._training_data("A new transfer report"), target)

    def _observed(self, data: Ratings) -> np.ndarray:
        centre, spread = self._scale.of(data.pairs.domain)
        return centre + spread * data.rating

    def _log_likelihood(self, data: Ratings, draws: xr.Dataset) -> np.ndarray:
        observed = self._observed(data)
        batches = self._each_batch(stacked(draws), data.pairs)
        densities = [stats.norm.logpdf(observed[batch], mean, sd) for batch, mean, sd in batches]
        return np.hstack(densities).reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _replicate(self, data: Ratings, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        ratings = self._draw_ratings(stacked(draws), data.pairs, rng)
        return ratings.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _resimulate(self, data: Ratings, draw: xr.Dataset, rng: np.random.Generator) -> Ratings:
        mean, sd = self._moments(stacked(draw), data.pairs, data.item_domain)
        return replace(data, rating=rng.normal(mean[0], sd[0]))

    # Helpers.

    @cached_property
    def _draws(self) -> dict[str, np.ndarray]:
        return stacked(self.idata_["posterior"].to_dataset(), _PREDICTION_DRAWS)

    def _suits_gibbs(self, data: Ratings) -> bool:
        return gibbs.can_fit(self._model_for(data), self._structure(data).roles)

    def _ids(self, rows: Rows) -> tuple[pd.Series, pd.Series]:
        return column(rows.X, self.user, "user="), column(rows.X, self.item, "item=")

    def _pairs(self, rows: Rows) -> Pairs:
        users, items = self._ids(rows)
        return Pairs(
            self._users.find(users, rows.domain), self._items.find(items, rows.domain), rows.domain
        )

    def _seen(self, user: int, place: np.ndarray, seen: bool | Iterable[Hashable]) -> np.ndarray:
        if isinstance(seen, Iterable):
            listed = pd.Series([seen] if isinstance(seen, str) else list(seen))
            return self._items.find(listed, place.repeat(len(listed)))
        if not seen or user >= len(self._users):
            return np.empty(0, np.intp)
        if "_training" not in vars(self):
            raise ValueError(
                "A saved model does not keep who rated what. Pass the items to leave out as "
                "exclude_seen=[...], or exclude_seen=False."
            )
        return self._training.pairs.item[self._training.pairs.user == user]

    def _in_units(
        self, draws: dict[str, np.ndarray], pairs: Pairs, draw_new: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = self._moments(draws, pairs, self._item_domain, draw_new)
        centre, spread = self._scale.of(pairs.domain)
        return centre + spread * mean, spread * sd

    def _each_batch(
        self, draws: dict[str, np.ndarray], pairs: Pairs, draw_new: bool = False
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for start in range(0, len(pairs), ROWS_PER_BATCH):
            batch = slice(start, start + ROWS_PER_BATCH)
            yield batch, *self._in_units(draws, pairs[batch], draw_new)

    def _draw_ratings(
        self, draws: dict[str, np.ndarray], pairs: Pairs, rng: np.random.Generator
    ) -> np.ndarray:
        batches = self._each_batch(draws, pairs, draw_new=True)
        return np.hstack([rng.normal(mean, sd) for _, mean, sd in batches])
