"""The base of the models of users who choose items and have friends in several networks."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows, as_numbers
from bayes_transfer.estimators.identifiers import positions, require_filled
from bayes_transfer.estimators.networks.base import ABSENT, LinkRanker
from bayes_transfer.estimators.networks.links import Links, ids_in, learn_ids
from bayes_transfer.inference.limits import require_memory

_USERS, _ITEMS = "The user or friend column", "The item column"


@dataclass(frozen=True)
class Choices(Links):
    """Users' items, and by network's name a symmetric users × users table of who knows whom."""

    networks: dict[Hashable, sparse.csr_matrix]


class SocialRecommender(LinkRanker):
    """Base of the models of rows that hold a user and an item, or a user and a friend.

    Each domain with friends is a network. One domain has the items; `y` may count the times that
    each was chosen.

    Parameters
    ----------
    user, item, friend
        The columns of `X` that hold the ids. A user has the same id in every domain.
    """

    user: Hashable = "user"
    item: Hashable = "item"
    friend: Hashable = "friend"

    def recommend(
        self, user: Hashable, n: int = 10, exclude_seen: bool | Iterable[Hashable] = True
    ) -> pd.DataFrame:
        """The `n` items that a user is likeliest to choose next, with that chance as `score`.

        A new user gets the average user's. `exclude_seen` may also list the items to leave out,
        which a loaded model needs.
        """
        check_is_fitted(self)
        who = self._find_users(pd.Series([user]))[0]
        find = partial(positions, self.items_, what="exclude_seen")
        return self._best(who, n, self._seen(who, exclude_seen, find))

    @property
    def items_(self) -> pd.Index:
        """The items' ids."""
        check_is_fitted(self)
        return self._candidates

    def _encode(self, rows: Rows) -> Choices:
        users, items = ids_in(rows, self.user, "user"), ids_in(rows, self.item, "item")
        alone = len(self.domains_) == 1 and self.friend not in rows.X.columns
        friends = pd.Series([None] * len(rows)) if alone else ids_in(rows, self.friend, "friend")
        require_filled(items.astype(object).fillna(friends), "Each of the item and friend columns")
        self.users_ = learn_ids([users, friends], _USERS).rename(self.user)
        user, friend = self._find_users(users), positions(self.users_, friends, _USERS)
        taken = np.repeat(np.arange(len(rows)), _times(rows.y, items.notna().to_numpy()))
        self._require_one_home(np.unique(rows.domain[taken]))
        ids = learn_ids([items.iloc[taken]], _ITEMS).rename(self.item)
        item = positions(ids, items.iloc[taken], _ITEMS)
        self._learn_candidates(ids, np.bincount(item), item)
        networks, linked = {}, (friend >= 0) & (friend != user)
        friendships = Links(user, friend).keep(linked)
        for domain, at in rows_by_domain(rows.domain[linked]).items():
            table = friendships.keep(at).table(len(self.users_), len(self.users_))
            networks[self.domains_.tolist()[domain]] = (table + table.T).sign()
        if networks and len(taken) and not any(each[user[taken]].nnz for each in networks.values()):
            raise ValueError(
                "No user who has items is in any network. A user needs the same id in every domain."
            )
        self._networks = list(networks)
        return Choices(user[taken], item, networks)

    def _require_one_home(self, homes: np.ndarray) -> None:
        """The items are the target's, and there is no telling if another domain's are the same."""
        if len(homes) > 1 or (self._target is not None and (homes != self._target).any()):
            raise ValueError(
                f"Only the target may have items, and they are in {self.domains_[homes].tolist()}. "
                f"The rows of a network fill the column {self.friend!r} and leave {self.item!r} "
                "empty. To borrow from other domains' items, use SharedPMF."
            )

    def _find_users(self, users: pd.Series) -> np.ndarray:
        require_filled(users, "The user column")
        return positions(self.users_, users, _USERS) % (len(self.users_) + 1)

    def _links(self, rows: Rows) -> Links:
        items = ids_in(rows, self.item, "item")
        chosen = np.where(items.isna(), ABSENT, positions(self.items_, items, _ITEMS))
        return Links(self._find_users(ids_in(rows, self.user, "user")), chosen)

    def _sources(self, target: int | None) -> list[Hashable]:
        return self._networks

    def _rivals(self, kept: Choices, held_out: Links) -> tuple[np.ndarray, np.ndarray]:
        order = self._rng().permutation(len(self.users_))
        shuffled = {name: table[order][:, order] for name, table in kept.networks.items()}
        alone, with_strangers = (
            self._trial(replace(kept, networks=each), held_out) for each in ({}, shuffled)
        )
        popularity = np.bincount(kept.chosen, minlength=len(self._candidates)) + 0.5
        popular = np.log(popularity / popularity.sum())[held_out.chosen]
        # Any one fit may be unlucky, so the networks must beat the best of their rivals.
        return alone, max(alone, with_strangers, popular, key=np.sum)


def _times(y: pd.Series | None, has_item: np.ndarray) -> np.ndarray:
    """How often each row's item was chosen: once, unless `y` says otherwise."""
    if y is None:
        return has_item.astype(int)
    times = np.nan_to_num(as_numbers(y, "y"), nan=1) * has_item
    if len(wrong := times[(times < 0) | (times % 1 != 0)]):
        raise ValueError(
            f"y counts the times that an item was chosen, so it cannot be {wrong[0]}. "
            "For ratings, use SharedPMF."
        )
    require_memory(100.0 * times.sum(), f"{times.sum():,.0f} choices", "Cap the counts in y.")
    return times.astype(int)
