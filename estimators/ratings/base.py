"""What every model of ratings shares: its input, its recommendations and its report."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayes_transfer.estimators.frames import Rows, column
from bayes_transfer.estimators.identifiers import require_filled
from bayes_transfer.estimators.ratings import plot, report
from bayes_transfer.estimators.ratings.encoding import Apart, Members, Pairs, Ratings
from bayes_transfer.estimators.ratings.members import Values, stacked
from bayes_transfer.estimators.regressor import Regressor
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.priors import draw_prior
from bayes_transfer.inference.turns import in_turn


class RatingsModel(Regressor):
    """Base of the models of (domain, user, item, rating) rows.

    Parameters
    ----------
    user, item
        The columns of `X` that hold the ids.
    shared_users, shared_items
        Whether one id in two domains is the same person or thing. Needed if ids overlap.
    """

    user: Hashable = "user"
    item: Hashable = "item"
    shared_users: bool | None = None
    shared_items: bool | None = None

    data_kind: ClassVar[str] = "ratings"
    labels_needed: ClassVar[str] = "source, and target if any"
    # Whether the sources lend patterns of ratings, rather than what they know of shared ids.
    _lends_patterns: ClassVar[bool] = False
    # The ratings by users unconnected to the target that are enough for a short refit.
    _most_unlinked: ClassVar[int] = 200_000

    @in_turn
    def sample_prior(
        self, X: Any, y: Any = None, *, domains: Any = None, draws: int = 200
    ) -> np.ndarray:
        """Ratings drawn under the current priors, as draws × rows. `y` supplies only the units."""
        fresh = type(self)(**self.get_params(deep=False))
        rows, rng = fresh._training_rows(X, y, domains), fresh._rng()
        if y is None:
            rows = replace(rows, y=pd.Series(fresh._stand_ins(rows.domain)))
        prior = draw_prior(fresh._model_for(fresh._encode_with(rows, Apart())), draws, rng)
        return fresh._draw_ratings(stacked(prior), fresh._pairs(rows), rng)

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
        require_count(n, "n")
        asked = pd.DataFrame({self.user: [user]})
        place = self._new_rows(asked, None, None if domain is None else [domain]).domain
        who = self._users.find(asked[self.user], place)[0]
        items = np.setdiff1d(self._catalogue(place[0]), self._seen(who, place, exclude_seen))
        found = self._mean_and_sd(Pairs(np.full(len(items), who), items, place.repeat(len(items))))
        index = self._items.member_ids[items].rename(self.item)
        return pd.DataFrame(found, index, ["rating", "sd"]).nlargest(int(n), "rating")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw what the sources gain on held-out target ratings; without sources, the model."""
        found = None if self._target is None else self.transfer_report()
        if found is not None and report.HELD_OUT in found.tables:
            return plot.gains(found, ax)
        return self._portrait(ax)

    # What each family of models supplies.

    @cached_property
    def _draws(self) -> Values:
        """What predictions average over."""
        raise NotImplementedError

    def _observations(self, pairs: Pairs, rating: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """Learn the ratings' encoding, and return the rows that the likelihood is a sum over."""
        raise NotImplementedError

    def _stand_ins(self, domain: np.ndarray) -> np.ndarray:
        """Ratings that give `sample_prior` its units when it has no `y`."""
        raise NotImplementedError

    def _mean_and_sd(self, pairs: Pairs) -> np.ndarray:
        """Of a new rating of each pair, as pairs × 2."""
        raise NotImplementedError

    def _draw_ratings(self, draws: Values, pairs: Pairs, rng: np.random.Generator) -> np.ndarray:
        """Joint draws of new ratings, as draws × pairs."""
        raise NotImplementedError

    def _short_fit(self, data: Ratings) -> Values:
        """Enough of a posterior to predict with."""
        raise NotImplementedError

    def _scores(self, draws: Values, data: Ratings, pairs: Pairs, rating: np.ndarray) -> np.ndarray:
        """The log density and the error of encoded ratings, as pairs × 2, by a fit to `data`."""
        raise NotImplementedError

    def _worth(self, target: int) -> np.ndarray:
        """How many of the target's ratings one of each domain's weighs, as draws × domains."""
        raise NotImplementedError

    def _tables(self, domains: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The report's description of the fit, given the counts of each domain."""
        raise NotImplementedError

    def _portrait(self, ax: Axes | None) -> Axes:
        raise NotImplementedError

    # What they may override.

    def _simpler(self) -> dict[str, "RatingsModel"]:
        """Other models for the report to set beside this one, by title."""
        return {}

    def _ratings(self, rows: Rows) -> np.ndarray:
        return self._outcome(rows)

    def _catalogue(self, domain: int) -> np.ndarray:
        """The items that can be recommended in a domain."""
        return self._items.of_domain(domain)

    def _history(self, domain: int) -> Pairs:
        """What each user need not be recommended in a domain."""
        return self._training.pairs

    # The frame's hooks.

    def _encode(self, rows: Rows) -> Ratings:
        return self._encode_with(rows, Apart())

    def _encode_with(self, rows: Rows, apart: Apart) -> Ratings:
        rating, users, items = self._ratings(rows), *self._ids(rows)
        require_filled(users, "The user column")
        require_filled(items, "The item column")
        rated = ~np.isnan(rating)
        if not rated.any():
            raise ValueError("No row has a rating: every y is missing.")
        domain = rows.domain[rated]
        self._users: Members
        self._items: Members
        self._users, user = Members.learn(
            "user", users[rated], domain, self.shared_users, apart.users
        )
        self._items, item = Members.learn(
            "item", items[rated], domain, self.shared_items, apart.items
        )
        self._n_unrated: int = int((~rated).sum())
        self._n_repeated: int = 0
        pairs, rating = self._observations(Pairs(user, item, domain), rating[rated])
        users, items = (members.labels(self.domains_) for members in (self._users, self._items))
        data = Ratings(pairs, rating, users, items, self.domains_)
        self._item_domain: np.ndarray = data.item_domain
        return data

    def _learn(self, data: Ratings) -> None:
        # Filled now, so that predicting leaves the estimator as it was.
        self._draws  # noqa: B018
        self._diagnostics.notes.extend(report.unlinked_ids(self))

    def _moments(self, rows: Rows, with_sd: bool) -> np.ndarray:
        return self._mean_and_sd(self._pairs(rows))[:, : 1 + with_sd]

    def _report(self, target: int | None) -> TransferReport:
        return report.report_ratings(self, self._training_data("A new transfer report"), target)

    def _replicate(self, data: Ratings, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        ratings = self._draw_ratings(stacked(draws), data.pairs, rng)
        return ratings.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    # Helpers.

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
        history = self._history(place[0])
        return history.item[history.user == user]

    def _forbid_priors(self, names: set[str], remedy: str) -> None:
        if fixed := sorted(names.intersection(self.priors or ())):
            raise ValueError(
                f"The priors of {fixed} cannot be replaced, since they also predict new users and "
                f"items. {remedy}"
            )
