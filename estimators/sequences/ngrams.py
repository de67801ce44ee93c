"""Tokens with their contexts, and the Kneser-Ney counts of them that a language model keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.backoff import Counts
from bayes_transfer.estimators.storage import storable

FOLDS = 5
_EVERY_DOMAIN = -1
# Contexts are known by a polynomial hash modulo 2**64. Saved models depend on this number.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Grams:
    """For each token: the words before it and then itself, its domain, and its sentence."""

    words: np.ndarray
    domain: np.ndarray
    sentence: np.ndarray

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(self.words[chosen], self.domain[chosen], self.sentence[chosen])

    @property
    def order(self) -> int:
        return self.words.shape[1]

    @property
    def token(self) -> np.ndarray:
        return self.words[:, -1]

    def pooled(self) -> Self:
        return replace(self, domain=np.full(len(self), _EVERY_DOMAIN))

    def contexts(self) -> np.ndarray:
        """Order × token: a key for the domain with the last 0, 1, 2, ... words."""
        keys = [(self.domain + 2).astype(np.uint64) * _MULTIPLIER]
        for earlier in self.words.T[-2::-1]:
            keys.append((keys[-1] + earlier.astype(np.uint64) + np.uint64(1)) * _MULTIPLIER)
        return np.array(keys)


@storable
@dataclass(frozen=True)
class NgramTables:
    """The counts of every order, in each domain and in all together.

    Attributes
    ----------
    contexts
        The sorted keys of the contexts after which some word is listed.
    listed, totals
        Contexts × words, and each context's count. Both end with an empty row, for any other.
    """

    contexts: pd.Index
    listed: sparse.csr_matrix
    totals: np.ndarray

    @classmethod
    def of(cls, grams: Grams, n_words: int, min_count: int) -> Self:
        """Count, and list the single words and what occurs in at least `min_count` sentences."""
        every = np.ones(len(grams), dtype=bool)
        cells = pd.concat(
            pd.DataFrame(
                {"context": each.keys[each.context], "word": level.token[each.example]}
            ).assign(count=count, listed=listed)
            for level in (grams, grams.pooled())
            for each, count, listed in _counted(_numbered(level, n_words), every, min_count)
        )
        kept = cells[cells["listed"]]
        row, contexts = pd.factorize(kept["context"], sort=True)
        listed = sparse.csr_matrix(
            (kept["count"], (row, kept["word"])), (len(contexts) + 1, n_words)
        )
        totals = cells.groupby("context", sort=False)["count"].sum()[contexts]
        return cls(contexts, listed, np.append(totals, 0))

    def rows(self, grams: Grams) -> np.ndarray:
        """Level × order × token: the row of the token's context."""
        keys = np.array([grams.contexts(), grams.pooled().contexts()])
        return self.contexts.get_indexer(keys.ravel()).reshape(keys.shape) % len(self.totals)

    def counts(self, grams: Grams) -> Counts:
        rows = self.rows(grams)
        words = np.broadcast_to(grams.token, rows.shape)
        return self._counts(self.listed[rows.ravel(), words.ravel()].A1.reshape(rows.shape), rows)

    def of_every_word(self, grams: Grams, proba: Callable[[Counts], np.ndarray]) -> np.ndarray:
        """Tokens × words: the `proba` of each word that might stand in the token's place.

        In each of a token's contexts, a word gains so much for being listed and so much for each
        count. So `proba` is asked only about words with a count of 0, 1 or 2 in one of them.
        """
        rows = self.rows(grams)
        imagined = np.kron([0, 1, 2], np.eye(2 * grams.order)).reshape(2, grams.order, 1, -1)
        none, once, twice = np.split(proba(self._counts(imagined, rows[..., None])), 3, axis=1)
        per_count, for_listing = twice - once, 2 * once - twice - none
        found = np.repeat(none[:, :1], self.listed.shape[1], axis=1)
        for at, contexts in enumerate(rows.reshape(-1, len(grams))):
            cells = self.listed[contexts].tocoo()
            gains = for_listing[cells.row, at] + per_count[cells.row, at] * cells.data
            found[cells.row, cells.col] += gains
        return found

    def draw(self, rows: np.ndarray, a: Any, b: Any, rng: np.random.Generator) -> np.ndarray:
        """A word after each of these contexts, or -1 where it is left to the context's base."""
        ladder, ends = self._ladder, self.listed.indptr
        height = ladder[ends[rows]] + rng.random(rows.shape) * (b + self.totals[rows])
        cell = np.searchsorted(ladder, height, side="right") - 1
        undiscounted = rng.random(rows.shape) * self.listed.data.take(cell, mode="clip") > a
        stays = (cell < ends[rows + 1]) & undiscounted
        return np.where(stays, self.listed.indices.take(cell, mode="clip"), -1)

    @cached_property
    def _ladder(self) -> np.ndarray:
        return np.append(0, self.listed.data.cumsum())

    def _counts(self, word: np.ndarray, rows: np.ndarray) -> Counts:
        first, last = self.listed.indptr[rows], self.listed.indptr[rows + 1]
        total = self.totals[rows]
        unlisted = total - (self._ladder[last] - self._ladder[first])
        return Counts(*(each.astype(float) for each in (word, total, last - first, unlisted)))


def held_out_counts(grams: Grams, scored: np.ndarray, n_words: int, min_count: int) -> Counts:
    """The counts of the `scored` tokens, from tables that lack their fold of those sentences."""
    fold = np.where(scored, pd.factorize(np.where(scored, grams.sentence, -1))[0] % FOLDS, -1)
    found = np.zeros((len(Counts._fields), 2, grams.order, scored.sum()))
    for level, own in enumerate((grams, grams.pooled())):
        numbered = _numbered(own, n_words)
        for left_out in np.unique(fold[scored]):
            held = fold == left_out
            for each, count, listed in _counted(numbered, ~held, min_count):
                gram = each.gram[held]
                total, types, unlisted = (
                    np.bincount(each.context, part)[each.context[gram]]
                    for part in (count, listed, count * ~listed)
                )
                # The tables would lack a context after which no word is listed.
                parts = np.array([count[gram] * listed[gram], total, types, unlisted]) * (types > 0)
                found[:, level, each.length, held[scored]] = parts
    return Counts(*found)


class _Numbered(NamedTuple):
    """The n-grams whose contexts have one `length`.

    Attributes
    ----------
    gram, is_first
        For each token: its n-gram, and whether its sentence has not had that before.
    context, example
        For each n-gram: the position of its context in `keys`, and one of its tokens.
    """

    length: int
    gram: np.ndarray
    is_first: np.ndarray
    context: np.ndarray
    example: np.ndarray
    keys: np.ndarray


def _numbered(grams: Grams, n_words: int) -> list[_Numbered]:
    found = []
    for length, of_token in enumerate(grams.contexts()):
        context, keys = pd.factorize(of_token)
        gram, distinct = pd.factorize(context * n_words + grams.token)
        is_first = ~pd.Index(grams.sentence * len(grams) + gram).duplicated()
        example = np.empty_like(distinct)
        example[gram] = np.arange(len(grams))
        found.append(_Numbered(length, gram, is_first, context[example], example, keys))
    return found


def _counted(
    numbered: list[_Numbered], kept: np.ndarray, min_count: int
) -> Iterator[tuple[_Numbered, np.ndarray, np.ndarray]]:
    """Every n-gram's count in the `kept` sentences, and whether it is listed.

    The longest count their tokens, and each shorter one the different n-grams that end in it.
    """
    customers = kept
    for each in reversed(numbered):
        count = np.bincount(each.gram[customers], minlength=len(each.example))
        n_sentences = np.bincount(each.gram[kept & each.is_first], minlength=len(count))
        yield each, count, n_sentences >= (min_count if each.length else 1)
        customers = each.example[count > 0]
