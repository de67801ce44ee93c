"""The base of topic models whose domains are languages, linked by a dictionary or translations."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils import gen_batches

from bayes_transfer.blocks.concepts import concept_counts
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows, column
from bayes_transfer.estimators.identifiers import blank_as_missing
from bayes_transfer.estimators.text import topic_report
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.unlabelled.base import TopicModel
from bayes_transfer.estimators.text.unlabelled.dictionary import (
    DictionaryLike,
    find_concepts,
    linking_entries,
    read_dictionary,
)
from bayes_transfer.estimators.vocabulary import Vocabulary, tokens
from bayes_transfer.inference.checks import Share

# In fewer documents than this, a word cannot be told to be a stop word.
_FEWEST_FOR_STOP_WORD = 20
_LANGUAGES_SHOWN = 4
_TOPICS_SHARE = 0.05
_SCORES_AT_ONCE = 1_000_000


class MultilingualTopics(TopicModel):
    """Base whose training documents are labelled with the row of `theta` that they share.

    Parameters
    ----------
    dictionary
        A DataFrame with a column of words for each language, or a dict from each of the source's
        words to its translation or translations in the target.
    aligned
        A column with an id that the versions of one document share. It may have empty cells, and
        is read only in fitting.
    max_share
        Of raw text, a word in more than this share of a language's documents is a stop word.
    """

    dictionary: DictionaryLike = None
    aligned: Hashable = None
    max_share: Share = 0.15

    def similarities(self, X: Any, candidates: Any) -> np.ndarray:
        """Rows of `X` × rows of `candidates`, in any languages: how alike their topics are.

        It is the correlation, over the topics, of the square roots of their weights.
        """
        roots = (np.sqrt(self.transform(each)) for each in (X, candidates))
        return cosine_similarity(*(each - each.mean(axis=1, keepdims=True) for each in roots))

    def translation_scores(self, X: Any, candidates: Any) -> np.ndarray:
        """Rows of `X` × rows of `candidates`: a score, at most 1, that is high for a translation.

        It is mostly the tf-idf cosine of their words, through the dictionary or else by spelling,
        even those that no topic has, such as names. `similarities` decides the close cases.
        """
        sides, n_languages = [self._new_rows(each) for each in (X, candidates)], len(self.domains_)
        vocabulary, concepts = self._with_every_word(sides)
        queries, documents = (
            concept_counts(vocabulary.read(each.X)[0], each.domain.clip(max=n_languages), concepts)
            for each in sides
        )
        rarity, scores = TfidfTransformer().fit(documents), self.similarities(X, candidates)
        queries, documents = (rarity.transform(each.log1p()) for each in (queries, documents))
        scores *= _TOPICS_SHARE
        for rows in gen_batches(len(scores), 1 + _SCORES_AT_ONCE // scores.shape[1]):
            scores[rows] += (1 - _TOPICS_SHARE) * (queries[rows] @ documents.T).toarray()
        return scores

    def _with_every_word(self, sides: list[Rows]) -> tuple[Vocabulary, np.ndarray]:
        """The model's words and concepts, with any others of these rows and of the dictionary."""
        known, concepts = self._vocabulary, self._concepts_in(len(self.domains_) + 1)
        if self.text is None:
            return known, concepts
        entries = self._entries().reindex(columns=range(concepts.shape[1]))
        listed = set(entries.stack().dropna())
        texts = pd.concat(column(each.X, self.text, "the text").dropna() for each in sides)
        found = listed | {word for text in texts for word in tokens(str(text))}
        # A stop word, such as "two" or "after", is evidence only if it can be translated.
        stops = set(known.stop_words) - listed
        words = pd.Index([*known.words, *sorted(found.difference(known.words, stops))])
        concepts = np.unique(np.vstack([concepts, linking_entries(entries, words)]), axis=0)
        return Vocabulary(words, self.text, tuple(stops)), concepts

    def _entries(self) -> pd.DataFrame:
        return read_dictionary(self.dictionary, self.domains_, self._target, self.text is not None)

    def _concepts_in(self, n_languages: int) -> np.ndarray:
        """The concepts, which have no word in a language first seen at prediction."""
        return np.pad(self._concepts, ((0, 0), (0, 1)), constant_values=-1)[:, :n_languages]

    def _encode(self, rows: Rows) -> Corpus:
        entries, unit = self._entries(), self._units(rows)
        if self.aligned is not None:
            rows = replace(rows, X=rows.X.drop(columns=[self.aligned]))
        if self.text is None:
            corpus = self._learn_vocabulary(rows)
        else:
            self._vocabulary = self._joint_vocabulary(rows, entries)
            corpus = self._read(rows)
        uses = np.array([corpus[corpus.domain == each].counts.sum(axis=0).A1 for each in entries])
        self._concepts = find_concepts(entries, self._vocabulary.words, uses > 0)
        corpus = replace(corpus, labels=unit)
        self._links = self._count_links(corpus, uses)
        return corpus

    def _units(self, rows: Rows) -> np.ndarray:
        """Each document's row of `theta`."""
        alone = np.arange(len(rows))
        if self.aligned is None:
            return alone
        ids = pd.factorize(blank_as_missing(column(rows.X, self.aligned, "the alignment")))[0]
        return pd.factorize(np.where(ids < 0, -1 - alone, ids))[0]

    def _joint_vocabulary(self, rows: Rows, entries: pd.DataFrame) -> Vocabulary:
        """Each language's own `max_words`, and their translations, less any one's stop words."""
        column(rows.X, self.text, "the text")
        words, stops, is_known = set[str](), set[str](), np.zeros(len(entries), dtype=bool)
        for language, own in rows_by_domain(rows.domain).items():
            known, counts = Vocabulary.learn(
                rows.X.iloc[own], self.text, self.max_words, self.stop_words
            )
            most = max(self.max_share * len(own), _FEWEST_FOR_STOP_WORD)
            stops.update(known.stop_words, known.words[counts.getnnz(axis=0) > most])
            words.update(known.words)
            is_known |= entries[language].isin(known.words).to_numpy()
        words.update(entries[is_known].stack().dropna())
        if len(words - stops) < 2:
            raise ValueError("X has fewer than two words other than stop words. Raise max_share.")
        return Vocabulary(pd.Index(sorted(words - stops)), self.text, tuple(sorted(stops)))

    def _count_links(self, corpus: Corpus, uses: np.ndarray) -> pd.DataFrame:
        words = np.arange(uses.shape[1])
        covered = [
            own[np.isin(words, linked)].sum()
            for own, linked in zip(uses, self._concepts.T, strict=True)
        ]
        languages = pd.Series(corpus.domain)
        is_translated = languages.groupby(corpus.labels).transform("nunique") > 1
        links = {
            "documents": np.bincount(corpus.domain, minlength=len(uses)),
            "aligned": np.bincount(corpus.domain[is_translated], minlength=len(uses)),
            "share of tokens in concepts": covered / uses.sum(axis=1).clip(min=1),
        }
        return pd.DataFrame(links, self.domains_.rename("language"))

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        return values["theta"][..., data.labels[documents], :]

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        shown = self.domains_[:_LANGUAGES_SHOWN]
        words = topic_report.side_by_side({name: self.top_words(4, name) for name in shown})
        return {"Links between languages": self._links, "Topics by language": words}

    def _notes(self) -> tuple[str, ...]:
        unlinked = self._links.index[~self._links.iloc[:, 1:].any(axis=1)].tolist()
        if len(self.domains_) == 1 or not unlinked:
            return super()._notes()
        note = f"Neither concepts nor alignments link the text of {unlinked} to another language."
        return (*super()._notes(), note)
