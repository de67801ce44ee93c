"""Texts in any script, or a table of counts, as one sparse matrix over a fixed list of words."""

import itertools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import regex
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from bayes_transfer.estimators.frames import Rows, Table, column
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.storage import storable
from bayes_transfer.inference.checks import require_count

MAX_WORDS = 20_000
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
_RUN = regex.compile(rf"[[{_UNSPACED}]&&[\p{{L}}\p{{M}}]&&\P{{sc=Inherited}}]+", regex.V1)
_WORD = regex.compile(r"\w{2,}|\p{Hangul}")
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
_CHARACTER = regex.compile(r"\X")

# Every word of some texts, and their rows with the counts of those words as X.
type Tally = tuple[pd.Index, Rows]


def tokens(text: str) -> list[str]:
    """Words in lower case; in scripts written without spaces, overlapping pairs of characters."""
    text = unicodedata.normalize("NFKC", text).lower()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    found = _WORD.findall(_RUN.sub(" ", text))
    for run in _RUN.findall(text):
        characters = _CHARACTER.findall(run)
        found += map("".join, zip(characters, characters[1:] or [""], strict=False))
    return found


@storable
@dataclass(frozen=True)
class Vocabulary:
    """The words that a model knows, and the column of raw text that they came from, if any."""

    words: pd.Index
    text: Hashable = None
    stop_words: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls,
        X: Table,
        text: Hashable,
        max_words: int | None = MAX_WORDS,
        stop_words: str | Collection[str] | None = "english",
    ) -> tuple[Self, sparse.csr_matrix]:
        """The vocabulary of `X`, and its counts. Without `text`, each column is a word."""
        rows = Shards([Rows(X, None, np.zeros(X.shape[0], np.intp))])
        learned, counts = cls.learn_in_shards(rows, text, max_words, stop_words)
        return learned, counts.parts[0].X

    @classmethod
    def learn_in_shards(
        cls,
        shards: Shards,
        text: Hashable,
        max_words: int | None = MAX_WORDS,
        stop_words: str | Collection[str] | None = "english",
        chosen: np.ndarray | None = None,
    ) -> tuple[Self, Shards]:
        """The same for parts that are each a `Rows`, and those parts with their counts as X.

        Of raw text, only the rows that are `chosen`, by default all, give their words.
        """
        if text is None:
            learned = cls(replace(shards, parts=shards.parts[:1], numbers=[0]).sum(_column_names))
            return learned, shards.map(_with_counts, learned.words)
        if max_words is not None:
            require_count(max_words, "max_words")
        if not isinstance(stop_words, str | None):
            stop_words = [unicodedata.normalize("NFKC", word).lower() for word in stop_words]
        stops = tuple(sorted(CountVectorizer(stop_words=stop_words).get_stop_words() or ()))
        tallies = shards.map(_tally, text).persisted()
        documents = tallies.sum(_documents_by_word, chosen, add=_added_by_word).sort_index()
        documents = documents[(documents > 0) & ~documents.index.isin(stops)]
        if documents.empty:
            raise ValueError(f"Column {text!r} has no words other than stop words.")
        kept = np.sort(np.argsort(-documents.to_numpy(), kind="stable")[:max_words])
        learned = cls(documents.index[kept], text, stops)
        return learned, tallies.map(_restricted, learned.words)

    def read(self, X: Table) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Counts as documents × words, and how many tokens of each document were unknown."""
        if self.text is None:
            return _as_counts(X, self.words), np.zeros(X.shape[0], dtype=int)
        words, counts = _count(X, self.text)
        unknown = (self.words.get_indexer(words) < 0) & ~words.isin(self.stop_words)
        return _in_order_of(self.words, words, counts), counts @ unknown.astype(int)


def _count(X: Table, name: Hashable) -> tuple[pd.Index, sparse.csr_matrix]:
    """Every word of the texts, and their counts."""
    texts = column(X, name, "the text")
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    found, ends = array("i"), array("q", [0])
    for text, missing in zip(texts, texts.isna(), strict=True):
        if isinstance(text, str):
            found.extend(map(numbers.__getitem__, tokens(text)))
        elif not missing:
            raise ValueError(f"Column {name!r} must hold text, but it has {text!r}.")
        ends.append(len(found))
    cells = (np.ones(len(found), np.int32), np.asarray(found), np.asarray(ends))
    counts = sparse.csr_matrix(cells, (len(texts), len(numbers)))
    counts.sum_duplicates()
    return pd.Index(list(numbers), dtype="str"), counts


def _in_order_of(known: pd.Index, words: pd.Index, counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Counts of `words` as counts of the `known` ones."""
    places = known.get_indexer(words)
    found = np.flatnonzero(places >= 0)
    moves = (np.ones(len(found), counts.dtype), (found, places[found]))
    counts = counts @ sparse.csr_matrix(moves, (len(words), len(known)))
    counts.sort_indices()
    counts.data = counts.data.astype(float)
    return counts


def _tally(rows: Rows, text: Hashable) -> Tally:
    words, counts = _count(rows.X, text)
    return words, replace(rows, X=counts)


def _documents_by_word(tally: Tally, chosen: np.ndarray | None) -> pd.Series:
    words, rows = tally
    counted = np.ones(len(rows), bool) if chosen is None else chosen[rows.start :][: len(rows)]
    return pd.Series(counted.astype(np.int32) @ rows.X.sign(), words)


def _added_by_word(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.add(second, fill_value=0)


def _restricted(tally: Tally, known: pd.Index) -> Rows:
    words, rows = tally
    return replace(rows, X=_in_order_of(known, words, rows.X))


def _column_names(rows: Rows) -> pd.Index:
    return rows.X.columns if isinstance(rows.X, pd.DataFrame) else pd.RangeIndex(rows.X.shape[1])


def _with_counts(rows: Rows, words: pd.Index) -> Rows:
    return replace(rows, X=_as_counts(rows.X, words))


def _as_counts(X: Table, words: pd.Index) -> sparse.csr_matrix:
    if isinstance(X, pd.DataFrame):
        X = _numeric_columns(X, words)
    elif X.shape[1] != len(words):
        raise ValueError(f"X has {X.shape[1]} columns, but the model knows {len(words)} words.")
    counts = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    for faulty, fault in (
        (~np.isfinite(counts.data), "NaN or infinity"),
        (counts.data < 0, "Negative values"),
    ):
        if faulty.any():
            word = words.tolist()[counts.indices[faulty.argmax()]]
            raise ValueError(f"{fault} in data passed as counts, first in column {word!r}.")
    return counts


def _numeric_columns(X: pd.DataFrame, words: pd.Index) -> np.ndarray | sparse.coo_matrix:
    if len(missing := words.difference(X.columns, sort=False)):
        column(X, missing.tolist()[0], "a word's counts")
    X = X[words].infer_objects()
    if len(other := words[[not pd.api.types.is_numeric_dtype(each) for each in X.dtypes]]):
        name = other.tolist()[0]
        raise ValueError(f"Column {name!r} does not hold counts. For raw text, set text={name!r}.")
    if all(isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in X.dtypes):
        return X.sparse.to_coo()
    return X.to_numpy(dtype=float, na_value=np.nan)
