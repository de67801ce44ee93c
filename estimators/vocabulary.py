"""Texts in any script, or a table of counts, as one sparse matrix over a fixed list of words."""

import unicodedata
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import regex
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from bayes_transfer.estimators.frames import Table, column
from bayes_transfer.estimators.storage import storable
from bayes_transfer.inference.checks import require_count

MAX_WORDS = 20_000
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
)
_RUN = regex.compile(rf"[[{_UNSPACED}]&&[\p{{L}}\p{{M}}]&&\P{{sc=Inherited}}]+", regex.V1)
_WORD = regex.compile(r"\w{2,}|\p{Hangul}")
_CHARACTER = regex.compile(r"\X")


def tokens(text: str) -> list[str]:
    """Words in lower case; in scripts written without spaces, overlapping pairs of characters."""
    text = unicodedata.normalize("NFKC", text).lower()
    if text.isascii():
        return _WORD.findall(text)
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
        if text is None:
            learned = cls(X.columns if isinstance(X, pd.DataFrame) else pd.RangeIndex(X.shape[1]))
            return learned, learned.read(X)[0]
        if max_words is not None:
            require_count(max_words, "max_words")
        if not isinstance(stop_words, str | None):
            stop_words = [unicodedata.normalize("NFKC", word).lower() for word in stop_words]
        stops = tuple(sorted(CountVectorizer(stop_words=stop_words).get_stop_words() or ()))
        words, counts = _count(X, text, stops)
        if words.empty:
            raise ValueError(f"Column {text!r} has no words other than stop words.")
        documents = np.bincount(counts.indices, minlength=len(words))
        kept = np.sort(np.argsort(-documents, kind="stable")[:max_words])
        return cls(words[kept], text, stops), counts[:, kept].sorted_indices()

    def read(self, X: Table) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Counts as documents × words, and how many tokens of each document were unknown."""
        if self.text is None:
            return _as_counts(X, self.words), np.zeros(X.shape[0], dtype=int)
        words, counts = _count(X, self.text, self.stop_words)
        places, cells = self.words.get_indexer(words), counts.tocoo()
        known = places[cells.col] >= 0
        kept = (cells.data[known], (cells.row[known], places[cells.col[known]]))
        unknown = np.bincount(cells.row[~known], cells.data[~known], minlength=len(X))
        return sparse.csr_matrix(kept, (len(X), len(self.words))), unknown.astype(int)


def _count(X: Table, name: Hashable, stops: tuple[str, ...]) -> tuple[pd.Index, sparse.csr_matrix]:
    """Every word of the texts, sorted, and their counts."""
    texts = column(X, name, "the text").astype(object)
    texts = texts.where(texts.notna(), "")
    if strange := [each for each in texts if not isinstance(each, str)]:
        raise ValueError(f"Column {name!r} must hold text, but it has {strange[0]!r}.")
    skipped = frozenset(stops)

    def analyse(text: str) -> list[str]:
        # The empty word keeps scikit-learn from refusing texts that have no other.
        return ["", *(word for word in tokens(text) if word not in skipped)]

    counter = CountVectorizer(analyzer=analyse, dtype=np.float64)
    counts = sparse.csr_matrix(counter.fit_transform(texts))
    return pd.Index(counter.get_feature_names_out()[1:].tolist()), counts[:, 1:]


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
