"""The base of the models of authors in two fields, who write alone or with one from the other."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.identifiers import positions, require_filled
from bayes_transfer.estimators.networks.base import ABSENT, NEW, LinkRanker
from bayes_transfer.estimators.networks.links import Links, ids_in, learn_ids
from bayes_transfer.estimators.vocabulary import MAX_WORDS, Vocabulary
from bayes_transfer.inference.checks import Count, require_count

_AUTHORS = "The author or partner column"
FIELDS = ("source", "target")
KINDS = (*FIELDS, "joint")
NON_LINKS_PER_LINK = 10


@dataclass(frozen=True)
class Writings(Links):
    """Collaborations with their `joint` word counts, and each author's `solo` counts and works."""

    joint: sparse.csr_matrix
    solo: sparse.csr_matrix
    n_solo: np.ndarray

    def keep(self, mask: np.ndarray) -> Self:
        return replace(super().keep(mask), joint=self.joint[mask])

    @property
    def activity(self) -> np.ndarray:
        """Each author's expected collaborations: those seen, and more for those who write much."""
        seen = np.bincount(np.r_[self.chooser, self.chosen], minlength=len(self.n_solo))
        return seen + (self.n_solo + 1) / (self.n_solo + 1).mean()

    @property
    def pairs(self) -> np.ndarray:
        """A (source author, target author) row for each collaboration."""
        return np.sort(np.c_[self.chooser, self.chosen], axis=1)

    def non_links(self, field: np.ndarray, rng: np.random.Generator) -> sparse.csr_matrix:
        """Pairs across the fields, drawn by activity, which together weigh as much as the links."""
        if not len(self):
            return sparse.csr_matrix((len(field), len(field)))
        n = NON_LINKS_PER_LINK * len(np.unique(self.pairs, axis=0))
        weights = (self.activity * (field == each) for each in (0, 1))
        drawn = Links(*(rng.choice(len(field), n, p=each / each.sum()) for each in weights))
        return drawn.table(len(field), len(field)) / NON_LINKS_PER_LINK


class CollaborationRecommender(LinkRanker):
    """Base of the models of documents by an author and, perhaps, a partner from the other field.

    A row's domain is its author's field. The target is one field, and the sources the other.
    With one domain, every author stands on both sides.

    Parameters
    ----------
    author, partner
        The columns of `X` that hold the ids. The partner is empty where the author wrote alone.
    text, max_words, stop_words
        The column of raw text, and which of its words to keep and drop, as for the topic models.
        Without `text`, the other columns of `X` hold word counts.
    """

    author: Hashable = "author"
    partner: Hashable = "partner"
    text: Hashable = None
    max_words: Count | None = MAX_WORDS
    stop_words: str | Collection[str] | None = "english"

    def recommend(
        self,
        author: Hashable,
        n: int = 10,
        domain: Hashable = None,
        exclude_seen: bool | Iterable[Hashable] = True,
    ) -> pd.DataFrame:
        """The `n` best partners from the other field, with a `score` that sums to 1 over it.

        `domain` is the author's own, by default the target. `exclude_seen` may also list the
        partners to leave out, which a loaded model needs.
        """
        asked = pd.DataFrame({self.author: [author]})
        field = self._fields(self._new_rows(asked, None, None if domain is None else [domain]))
        who = self._find(asked[self.author], field)[0]
        if who == NEW:
            raise ValueError(
                f"{author!r} is not a known author of that field; the closest are "
                f"{closest(author, self._ids[field[0]])}. For one of the other field, pass domain=."
            )

        def find(ids: pd.Series) -> np.ndarray:
            return self._find(ids, np.repeat(1 - field, len(ids)))

        left_out = np.append(self._seen(who, exclude_seen, find), find(asked[self.author]))
        return self._best(who, n, left_out)

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """The `n` most probable words of the "source", "target" and "joint" topics."""
        check_is_fitted(self)
        require_count(n, "n")
        phi = self._mean("phi")
        best = np.argsort(-np.concatenate(phi), axis=1)[:, :n]
        index = pd.MultiIndex.from_product([KINDS, range(phi.shape[1])], names=["field", "topic"])
        words = self._vocabulary.words.astype(str).to_numpy()[best]
        return pd.DataFrame(words, index, range(1, best.shape[1] + 1))

    def _encode(self, rows: Rows) -> Writings:
        if rows.y is not None:
            raise ValueError(
                f"This model takes no y. Its links are in the column {self.partner!r}."
            )
        if self._target is None and len(self.domains_) > 2:
            raise ValueError(
                f"There must be two fields, and the domains are {self.domains_[:5].tolist()}. "
                "Give two domains, or a target to set against all the others."
            )
        authors, partners = self._people(rows)
        field = self._fields(rows)
        everyone, one_field = learn_ids([authors, partners], _AUTHORS), len(self.domains_) == 1
        sides = ([authors[field == each], partners[field != each]] for each in (0, 1))
        self._ids = [everyone if one_field else learn_ids(each, _AUTHORS) for each in sides]
        self._field = np.repeat([0, 1], [len(each) for each in self._ids])
        links, size = self._links(rows), len(self._field)
        if not one_field:
            self._require_crossing(links, partners, field)
        joint, ids = links.chosen >= 0, self._ids[0].append(self._ids[1]).rename(self.partner)
        mentions = np.bincount(np.r_[links.chooser, links.chosen[joint]])
        self._learn_candidates(ids, mentions, links.chosen[joint])
        words = rows.X.drop(columns=[self.author, self.partner])
        self._vocabulary, counts = Vocabulary.learn(
            words, self.text, self.max_words, self.stop_words
        )
        if counts.shape[1] < 2:
            raise ValueError("X needs a column of text, or counts of two or more words.")
        wrote = Links(links.chooser, np.arange(len(rows))).keep(~joint).table(size, len(rows))
        wrote = sparse.vstack([wrote[len(everyone) :]] * 2, "csr") if one_field else wrote
        pairs, solo = links.keep(joint), (wrote @ counts).sorted_indices()
        data = Writings(pairs.chooser, pairs.chosen, counts[joint], solo, wrote.getnnz(1))
        self._activity = data.activity
        return data

    def _require_crossing(self, links: Links, partners: pd.Series, field: np.ndarray) -> None:
        wrote = np.isin(np.arange(len(self._field) + 1), links.chooser)
        at_home = wrote[self._find(partners, field)] & ~wrote[links.chosen.clip(min=NEW)]
        if at_home.any():
            raise ValueError(
                f"The partner {partners[at_home].iloc[0]!r} at position {at_home.argmax()} writes "
                "only in the author's own field. Give such a document as one row for each of its "
                "authors, with no partner."
            )

    def _learn(self, data: Writings) -> None:
        # A trial fit must not know the activity in the links held out from it.
        self._activity = data.activity

    def _people(self, rows: Rows) -> tuple[pd.Series, pd.Series]:
        authors = ids_in(rows, self.author, "author")
        require_filled(authors, "The author column")
        return authors, ids_in(rows, self.partner, "partner")

    def _fields(self, rows: Rows) -> np.ndarray:
        return (rows.domain == (1 if self._target is None else self._target)).astype(int)

    def _find(self, ids: pd.Series, field: np.ndarray) -> np.ndarray:
        """Each id's position among all authors, looked up in its own field."""
        first, second = (positions(known, ids, _AUTHORS) for known in self._ids)
        return np.where(field, np.where(second < 0, NEW, second + len(self._ids[0])), first)

    def _links(self, rows: Rows) -> Links:
        authors, partners = self._people(rows)
        field = self._fields(rows)
        chooser = self._find(authors, field)
        return Links(
            np.where(chooser == NEW, len(self._field) + field, chooser),
            np.where(partners.isna(), ABSENT, self._find(partners, 1 - field)),
        )

    def _made(self, data: Writings) -> Links:
        """A collaboration counts for both authors. In one field, each chooses as their twin."""
        to_twin = len(self._ids[0]) if len(self.domains_) == 1 else 0
        choosers = np.append(data.chooser, data.chosen + to_twin)
        return Links(choosers, np.append(data.chosen, data.chooser - to_twin))

    def _sources(self, target: int | None) -> list[Hashable]:
        own = 1 if self._target is None else self._target
        others = self.domains_.delete(own) if target in (own, None) else self.domains_[[own]]
        return others.tolist() if len(others) <= 1 else ["all sources"]

    def _rivals(self, kept: Writings, held_out: Links) -> tuple[np.ndarray, np.ndarray]:
        shares = kept.activity / np.bincount(self._field, kept.activity)[self._field]
        return (np.log(shares[held_out.chosen]),) * 2
