"""Tokens with their contexts, and the Kneser-Ney counts of them that a language model keeps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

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
        cells = pd.concat([_cells(each, n_words, min_count) for each in (grams, grams.pooled())])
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

    def counts_of_every_word(self, grams: Grams) -> Counts:
        """Like `counts`, with a last axis for each word that might stand in the token's place."""
        rows = self.rows(grams)
        words = self.listed[rows.ravel()].toarray().reshape(*rows.shape, -1)
        return self._counts(words, rows[..., None])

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
        first, last, total = (
            self.listed.indptr[rows],
            self.listed.indptr[rows + 1],
            self.totals[rows],
        )
        unlisted = total - (self._ladder[last] - self._ladder[first])
        return Counts(*(each.astype(float) for each in (word, total, last - first, unlisted)))


def held_out_counts(grams: Grams, scored: np.ndarray, n_words: int, min_count: int) -> Counts:
    """The counts of the `scored` tokens, from tables that lack their fold of those sentences."""
    fold = np.where(scored, pd.factorize(np.where(scored, grams.sentence, -1))[0] % FOLDS, -1)
    found = np.zeros((len(Counts._fields), 2, grams.order, scored.sum()))
    for each in np.unique(fold[scored]):
        if (fold != each).any():
            tables = NgramTables.of(grams[fold != each], n_words, min_count)
            found[..., fold[scored] == each] = tables.counts(grams[fold == each])
    return Counts(*found)


def _cells(grams: Grams, n_words: int, min_count: int) -> pd.DataFrame:
    """Every n-gram's count: of tokens at the top order, and of longer n-grams below it."""
    tables, customers = [], np.arange(len(grams))
    for length, keys in reversed(list(enumerate(grams.contexts()))):
        gram = pd.factorize(pd.factorize(keys)[0] * n_words + grams.token)[0]
        n_sentences = np.bincount(pd.unique(grams.sentence * len(grams) + gram) % len(grams))
        count = np.bincount(gram[customers])
        # One token of each n-gram goes on to the shorter context.
        customers = np.empty_like(count)
        customers[gram] = np.arange(len(grams))
        cells = {"context": keys[customers], "word": grams.token[customers], "count": count}
        tables.append(pd.DataFrame(cells).assign(listed=(n_sentences >= min_count) | (length == 0)))
    return pd.concat(tables)
