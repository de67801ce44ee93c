"""Users, items and ratings as the arrays that a model takes."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.identifiers import learn_names, positions, require_filled
from bayes_transfer.estimators.storage import storable


class Apart(NamedTuple):
    """The domains whose users, and whose items, are their own though ids are otherwise shared."""

    users: tuple[int, ...] = ()
    items: tuple[int, ...] = ()


@dataclass(frozen=True)
class Pairs:
    """Who rates what, and where, as positions. New ones count on from the known."""

    user: np.ndarray
    item: np.ndarray
    domain: np.ndarray

    def __len__(self) -> int:
        return len(self.domain)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Pairs":
        return Pairs(self.user[chosen], self.item[chosen], self.domain[chosen])

    @classmethod
    def join(cls, parts: "list[Pairs]") -> Self:
        return cls(
            *(np.concatenate([getattr(each, it.name) for each in parts]) for it in fields(cls))
        )

    def homes(self, item_domain: np.ndarray) -> np.ndarray:
        """Each item's home domain. A new item is at home where it is rated."""
        known = item_domain.take(self.item, mode="clip")
        return np.where(self.item < len(item_domain), known, self.domain)


@dataclass(frozen=True)
class Ratings:
    """The pairs, their ratings as a model encodes them, and labels for the users and items."""

    pairs: Pairs
    rating: np.ndarray
    users: pd.Index
    items: pd.Index
    domains: pd.Index

    def __len__(self) -> int:
        return len(self.rating)

    def __getitem__(self, chosen: slice | np.ndarray) -> Self:
        return replace(self, pairs=self.pairs[chosen], rating=self.rating[chosen])

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The first arguments of a model's function."""
        return self.pairs.user, self.pairs.item, self.pairs.domain, self.rating

    @property
    def labels(self) -> dict[str, Any]:
        return {"users": self.users, "items": self.items, "domains": self.domains}

    @cached_property
    def item_domain(self) -> np.ndarray:
        """The domain in which each item has most of its ratings."""
        cell, keys = pd.factorize(self.pairs.item * len(self.domains) + self.pairs.domain)
        item, domain = np.divmod(
            keys[np.argsort(np.bincount(cell), kind="stable")], len(self.domains)
        )
        home = np.zeros(len(self.items), np.intp)
        home[item] = domain
        return home

    def watched(self, target: int | None) -> Pairs:
        """A few pairs whose predictions the diagnostics judge: from all over, and of the target.

        Some of the target's are given a new item, to watch the domain's mean item too.
        """
        everywhere = np.arange(len(self.pairs))
        of_target = np.flatnonzero(self.pairs.domain == target)
        pools = (everywhere, of_target if len(of_target) else everywhere)
        rows = np.concatenate([pool[len(pool) // 16 :: len(pool) // 8 + 1] for pool in pools])
        pairs = self.pairs[rows]
        pairs.item[-3:] = len(self.items)
        return pairs


@storable
@dataclass(frozen=True)
class Members:
    """The users, or the items, numbered in order of appearance so that their names do not matter.

    Attributes
    ----------
    kind
        "user" or "item".
    shared
        Whether one id in two domains is one member. None if the user did not say.
    ids
        The distinct ids.
    keys
        For each member, its id's position, plus `len(ids)` times the number of its space of ids.
        That is its domain's position or, if `shared`, given by `id_spaces`.
    apart
        The domains that have their own members even if `shared`.
    """

    kind: str
    shared: bool | None
    ids: pd.Index
    keys: np.ndarray
    apart: tuple[int, ...] = ()

    @classmethod
    def learn(
        cls,
        kind: str,
        values: pd.Series,
        domain: np.ndarray,
        shared: bool | None,
        apart: tuple[int, ...],
    ) -> tuple[Self, np.ndarray]:
        """The members, and each row's position among them."""
        if shared not in (None, True, False):
            raise ValueError(f"shared_{kind}s must be True, False or None, not {shared!r}.")
        codes, distinct = pd.factorize(values)
        distinct, what = pd.Series(distinct), f"The {kind} column"
        ids = learn_names(distinct, what)
        codes = positions(ids, distinct, what)[codes]
        member, keys = pd.factorize(
            codes + len(ids) * (id_spaces(domain, apart) if shared else domain)
        )
        if shared is None and len(keys) > len(ids):
            overlap = ids[np.bincount(keys % len(ids)) > 1]
            raise ValueError(
                f"{len(overlap):,} of the {len(ids):,} {kind} ids, such as {overlap[:3].tolist()}, "
                f"overlap between domains. {_choice(kind)}"
            )
        return cls(kind, shared, ids, keys, apart), member

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def member_ids(self) -> pd.Index:
        return self.ids[self.keys % len(self.ids)]

    def of_domain(self, domain: int) -> np.ndarray:
        """The positions of the members that can appear in a domain."""
        return np.flatnonzero(self.keys // len(self.ids) == self._spaces(np.array([domain])))

    def as_declared(self, member: np.ndarray) -> np.ndarray:
        """Numbers for these members, as if no domain were `apart`."""
        return self.keys[member] % len(self.ids) if self.apart else member

    def labels(self, domains: pd.Index) -> pd.Index:
        """The members' ids, after their domains' names if ids repeat."""
        if len(self) == len(self.ids):
            return self.member_ids
        prefixes = np.array([""] * bool(self.shared) + [f"{d}/" for d in domains], object)
        named = zip(prefixes[self.keys // len(self.ids)], self.member_ids, strict=True)
        return pd.Index([f"{prefix}{name}" for prefix, name in named])

    def find(self, values: pd.Series, domain: np.ndarray) -> np.ndarray:
        """Each row's position among the members. New ones count on from the end."""
        what = f"The {self.kind} column"
        require_filled(values, what)
        codes = positions(self.ids, values, what)
        place = self._spaces(domain)
        found = pd.Index(self.keys).get_indexer(
            np.where(codes < 0, -1, codes + len(self.ids) * place)
        )
        new = found < 0
        if self.shared is None and (elsewhere := values[new & (codes >= 0)].tolist()):
            raise ValueError(
                f"The {self.kind} {elsewhere[0]!r} is known only from another domain. "
                f"{_choice(self.kind)}"
            )
        names, _ = pd.factorize(values[new])
        found[new] = len(self) + pd.factorize(names + len(names) * place[new])[0]
        return found

    def _spaces(self, domain: np.ndarray) -> np.ndarray:
        return id_spaces(domain, self.apart) if self.shared else domain


def id_spaces(domain: np.ndarray, apart: tuple[int, ...]) -> np.ndarray:
    """0 for the rows whose ids are shared, and for those `apart` 1 more than their domain."""
    return np.isin(domain, apart) * (domain + 1)


def merge_repeats(pairs: Pairs, rating: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """The distinct pairs, and their mean ratings."""
    shape = [int(each.max()) + 1 for each in (pairs.user, pairs.item, pairs.domain)]
    keys = np.ravel_multi_index((pairs.user, pairs.item, pairs.domain), shape)
    # Sorting finds that there are no repeats, the usual case, far sooner than hashing.
    if np.diff(np.sort(keys)).all():
        return pairs, rating
    position, distinct = pd.factorize(keys)
    means = np.bincount(position, rating) / np.bincount(position)
    return Pairs(*np.unravel_index(distinct, shape)), means


def _choice(kind: str) -> str:
    return (
        f"Set shared_{kind}s=True if an id means the same {kind} in every domain, or "
        f"shared_{kind}s=False if each domain numbers its own."
    )
