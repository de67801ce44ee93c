"""From a frame of sentences to the n-grams that a language model counts and is fitted to."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.blocks.backoff import Counts
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.sequences.base import SentenceEstimator
from bayes_transfer.estimators.sequences.ngrams import Grams, NgramTables, held_out_counts
from bayes_transfer.estimators.sequences.sentences import Ragged, read_tokens
from bayes_transfer.inference.checks import require_count

UNKNOWN, END = "<unk>", "</s>"
MAX_ORDER = 6
# About how many tokens fit the few parameters: the target's, the others', and at least in each.
_SCORED_IN_TARGET, _SCORED_ELSEWHERE, _SCORED_AT_LEAST = 2500, 1500, 200


@dataclass(frozen=True)
class Text:
    """Every training token, which of them are scored, and those tokens' held-out counts."""

    grams: Grams
    scored: np.ndarray
    counts: Counts

    @property
    def domain(self) -> np.ndarray:
        return self.grams.domain[self.scored]


class LanguageInput(SentenceEstimator):
    """Base that knows the vocabulary and the n-gram tables.

    Parameters
    ----------
    order
        The longest n-gram: 3 predicts a token from the two before it.
    min_count
        A word or an n-gram is kept only if this many sentences have it. With 1 the model predicts
        better, but the training sentences can be read back from it and from its saved file.
    vocabulary
        The words to know, in place of those of the training text. Any other is "<unk>".
    """

    order: int = 3
    min_count: int = 2
    vocabulary: Collection[str] | None = None

    labels_needed = "none"

    def count_unknown_words(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """How many tokens of each sentence are taken to be "<unk>"."""
        words = self._words(self._new_rows(X, None, domains))
        return np.bincount(words.row[words.values == 0], minlength=len(words))

    def _encode(self, rows: Rows) -> Text:
        require_count(self.order, "order", most=MAX_ORDER)
        require_count(self.min_count, "min_count")
        self._learn_vocabulary(read_tokens(rows.X, self.tokens))
        words = self._words(rows)
        grams = self._grams(words, rows.domain)
        grams = grams[words.lengths[grams.sentence] > 0]
        if not len(grams):
            raise ValueError(f"Column {self.tokens!r} has no tokens.")
        self._has_text = np.bincount(grams.domain, minlength=len(self.domains_) + 1) > 0
        sizes = (len(self.vocabulary_), self.min_count)
        self._tables = NgramTables.of(grams, *sizes)
        scored = np.isin(grams.sentence, self._scored_sentences(words.lengths, rows.domain))
        return Text(grams, scored, held_out_counts(grams, scored, *sizes))

    def _learn_vocabulary(self, tokens: Ragged) -> None:
        if self.vocabulary is None:
            uses = pd.DataFrame({"word": tokens.values, "sentence": tokens.row}).drop_duplicates()
            n_sentences = uses["word"].value_counts()
            words = set(n_sentences.index[n_sentences >= self.min_count])
        elif pd.api.types.is_list_like(self.vocabulary):
            words = set(map(str, self.vocabulary))
        else:
            raise ValueError(f"vocabulary must be a list of words, not {self.vocabulary!r}.")
        if not words:
            raise ValueError(
                f"There is no word to model: vocabulary is empty, or none in {self.tokens!r} "
                f"occurs in min_count={self.min_count} sentences."
            )
        self.vocabulary_ = np.array([UNKNOWN, END, *sorted(words - {UNKNOWN, END})], dtype=object)

    def _scored_sentences(self, lengths: np.ndarray, domain: np.ndarray) -> np.ndarray:
        has_target = self._target is not None and self._has_text[self._target]
        elsewhere = _SCORED_ELSEWHERE + (0 if has_target else _SCORED_IN_TARGET)
        quota = max(_SCORED_AT_LEAST, elsewhere / max(1, self._has_text.sum() - has_target))
        chosen, rng = [], self._rng()
        for position, rows in rows_by_domain(domain).items():
            rows = rng.permutation(rows)
            wanted = _SCORED_IN_TARGET if position == self._target else quota
            chosen.append(rows[: 1 + np.searchsorted(lengths[rows].cumsum(), wanted)])
        return np.concatenate(chosen)

    def _words(self, rows: Rows) -> Ragged:
        tokens = read_tokens(rows.X, self.tokens)
        return Ragged(self._word_index.get_indexer(tokens.values).clip(min=0), tokens.starts)

    @cached_property
    def _word_index(self) -> pd.Index:
        return pd.Index(self.vocabulary_, dtype=object)

    def _grams(self, words: Ragged, domain: np.ndarray) -> Grams:
        """Each token, and each sentence's end. One more than the last word stands for the start."""
        starts = words.starts + np.arange(len(words) + 1)
        ended = Ragged(np.insert(words.values, words.starts[1:], 1), starts)
        columns = [ended.shifted(by, len(self.vocabulary_)) for by in range(1 - self.order, 1)]
        return Grams(np.column_stack(columns), domain[ended.row], ended.row)

    def _prior_outcomes(self, data: Text, draws: int) -> np.ndarray:
        return self.vocabulary_[super()._prior_outcomes(data, draws)]
