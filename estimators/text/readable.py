"""Ways to read any topic model's results: its words, its documents and who shares what."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.spatial.distance import pdist, squareform
from scipy.special import rel_entr
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture_passes import expected_counts
from bayes_transfer.blocks.ranking import best_columns
from bayes_transfer.blocks.word_pairs import pointwise_information
from bayes_transfer.estimators.frames import column
from bayes_transfer.estimators.text import topic_plots, topic_report
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import TokenModel
from bayes_transfer.inference.checks import require_count

# A domain's use of a topic is smoothed by this many tokens of the topic itself.
_SMOOTHING = 100
_WEIGHTS_AT_ONCE = 2_000_000


class ReadableTopics(TokenModel):
    """Base that shows topics to people. Methods that need documents take them as `X`."""

    def top_words(self, n: int = 10, domain: Hashable = None) -> pd.DataFrame:
        """The `n` most probable words of each topic, or of a domain's version of it."""
        return self._best_words(self.topics(domain).to_numpy(), n)

    def topics(self, domain: Hashable = None) -> pd.DataFrame:
        """Word probabilities, topics × words. They differ by domain only in some models."""
        check_is_fitted(self)
        table = self.components_
        if domain is not None:
            position, versions = self._domain_position(domain), self._domain_topics()
            table = versions[position] if len(versions) > 1 else table
        return pd.DataFrame(table, self.topic_shares_.columns, pd.Index(self._words(), name="word"))

    def distinctive_words(
        self, n: int = 10, domain: Hashable = None, *, X: Any = None, domains: Any = None
    ) -> pd.DataFrame:
        """The words that set each topic apart from the others, by their part in a KL divergence.

        With `domain`, those that set its use of the topic apart from the other domains' use. If
        all domains have the same topics, that is read from `X`, by default the training rows.
        """
        topics = self.topics(domain).to_numpy()
        if domain is None:
            sizes = self.topic_shares_.mean().to_numpy()
            return self._best_words(rel_entr(topics, sizes @ topics), n)
        if len(self.domains_) == 1:
            raise ValueError("There is one domain, so no words set it apart. Leave out domain=.")
        position, versions = self._domain_position(domain), self._domain_topics()
        if len(versions) == 1:
            corpus = self._given_or_training(X, domains)
            own = corpus.domain == position
            versions, position = np.stack([self._as_used(corpus[each]) for each in (own, ~own)]), 0
        others = np.delete(versions, position, axis=0).mean(axis=0)
        return self._best_words(rel_entr(versions[position], others), n)

    def topic_summary(self, n: int = 5) -> pd.DataFrame:
        """Which topics are shared and which specific, with every domain given the same weight.

        `specificity` runs from 0, if all domains use a topic equally, to 1, if only its `main
        domain` does. `similarity` is the cosine between it and the `nearest` other topic.
        """
        words = topic_report.joined(self.top_words(n)).rename("top words")
        similar = cosine_similarity(self.components_)
        np.fill_diagonal(similar, 0)
        table = words.to_frame().join(topic_report.sharing(self.topic_shares_))
        return table.assign(nearest=words.index[similar.argmax(axis=1)], similarity=similar.max(1))

    def representative_documents(self, X: Any, n: int = 3, *, domains: Any = None) -> pd.DataFrame:
        """For each topic, the `n` documents most surely about it; `row` is a position in `X`.

        They are ranked by their weight less two standard errors, so a very short one seldom wins.
        """
        require_count(n, "n")
        corpus = self._given_or_training(X, domains)
        rows, weights = self._surest(corpus, n)
        levels = [self.topic_shares_.columns, pd.RangeIndex(1, rows.shape[1] + 1, name="rank")]
        chosen, names = rows.ravel(), np.array([*self.domains_, "(new)"], dtype=object)
        table = pd.DataFrame({"row": chosen}, pd.MultiIndex.from_product(levels))
        table["domain"], table["weight"] = names[corpus.domain[chosen]], weights.ravel()
        if self.text is not None:
            texts = column(self._new_rows(X, None, domains).X, self.text, "the text")
            table["text"] = texts.iloc[chosen].to_numpy()
        return table

    def coherence(
        self, X: Any = None, n: int = 10, domain: Hashable = None, *, domains: Any = None
    ) -> pd.Series:
        """Each topic's mean NPMI over pairs of its top words, by default in the training rows.

        It is -1 for words that no document has together, 0 by chance, and 1 if never apart.
        """
        require_count(n, "n", least=2)
        topics, corpus = self.topics(domain), self._given_or_training(X, domains)
        top = best_columns(topics.to_numpy(), n)
        first, second = (top[:, each].ravel() for each in np.triu_indices(top.shape[1], 1))
        npmi = pointwise_information(corpus.counts[corpus.lengths > 0], first, second)[1]
        return pd.Series(npmi.reshape(len(top), -1).mean(axis=1), topics.index, name="coherence")

    def to_pyldavis(
        self, X: Any = None, domain: Hashable = None, *, domains: Any = None, **options: Any
    ) -> Any:
        """The topics of `X`, by default the training rows, for `pyLDAvis.display` or `save_html`.

        With `domain`, its documents and its versions. `options` go to `pyLDAvis.prepare`.
        """
        try:
            import pyLDAvis
        except ImportError as error:
            raise ImportError("to_pyldavis needs pyLDAvis: pip install pyLDAvis") from error
        topics, corpus = self.topics(domain), self._given_or_training(X, domains, domain)
        corpus = corpus[corpus.lengths > 0]
        # pyLDAvis takes the log of each topic's size.
        weights = self._topic_weights(corpus).clip(min=1e-12)
        # It ranks every topic's words anew for each step of its slider.
        usual = {"sort_topics": False, "start_index": 0, "n_jobs": 1, "lambda_step": 0.1}
        options = usual | {"mds": _topic_map} | options
        words, totals = topics.columns.astype(str), corpus.counts.sum(axis=0).A1
        return pyLDAvis.prepare(
            topics.to_numpy(), weights, corpus.lengths, words, totals, **options
        )

    def plot_topics(self, ax: Axes | None = None) -> Axes:
        """Draw a heat map of how much of each domain's text each topic explains."""
        return topic_plots.plot_shares(self.top_words(3), self.topic_shares_, ax)

    def plot_sharing(self, ax: Axes | None = None) -> Axes:
        """Draw each topic's split among the domains, from the most shared to the most specific."""
        return topic_plots.plot_sharing(self.top_words(3), self.topic_shares_, self._target, ax)

    # What the topic models' base supplies.

    def _documents(self, X: Any, domains: Any) -> Corpus:
        raise NotImplementedError

    def _topic_weights(self, corpus: Corpus) -> np.ndarray:
        raise NotImplementedError

    def _domain_topics(self) -> np.ndarray:
        raise NotImplementedError

    # What they share.

    def _best_words(self, scores: np.ndarray, n: int) -> pd.DataFrame:
        """The words with the highest scores, as topics × ranks."""
        require_count(n, "n")
        table = pd.DataFrame(self._words()[best_columns(scores, n)], self.topic_shares_.columns)
        return table.rename(columns=lambda rank: rank + 1).rename_axis(columns="rank")

    def _given_or_training(self, X: Any, domains: Any, only: Hashable = None) -> Corpus:
        if X is None:
            corpus = self._training_data("Without documents as X, this")
        else:
            corpus = self._documents(X, domains)
        if only is not None:
            corpus = corpus[corpus.domain == self._domain_position(only)]
        if not corpus.lengths.any():
            raise ValueError("The documents asked for have no words that the model knows.")
        return corpus

    def _weights_by_block(self, corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of some documents that are not empty, and their topic weights."""
        rows = np.flatnonzero(corpus.lengths)
        for block in gen_batches(len(rows), _WEIGHTS_AT_ONCE // len(self.components_)):
            yield rows[block], self._topic_weights(corpus[rows[block]])

    def _surest(self, corpus: Corpus, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Topics × ranks: the positions of the representative documents, and their weights."""
        lengths, topic, leaders = corpus.lengths, np.arange(len(self.components_))[:, None], []
        for rows, weights in self._weights_by_block(corpus):
            errors = np.sqrt((weights * (1 - weights)).clip(0) / (lengths[rows, None] + 1))
            surely = weights - 2 * errors
            best = best_columns(surely.T, n)
            leaders.append((rows[best], weights[best, topic], surely[best, topic]))
        rows, weights, surely = map(np.hstack, zip(*leaders, strict=True))
        best = best_columns(surely, n)
        return rows[topic, best], weights[topic, best]

    def _as_used(self, corpus: Corpus) -> np.ndarray:
        """Topics × words: the frequencies of the words that these documents take from each."""
        if not corpus.counts.nnz:
            raise ValueError("To compare domains, X needs text of this domain and of another.")
        used = _SMOOTHING * self.components_
        for rows, weights in self._weights_by_block(corpus):
            used += expected_counts(weights, self.components_, corpus.counts[rows]).T
        return used / used.sum(axis=1, keepdims=True)


def _topic_map(topics: np.ndarray) -> np.ndarray:
    """Principal coordinates of the Jensen-Shannon divergences between the topics.

    pyLDAvis's own are slow, and may be complex numbers, which it then fails to write.
    """
    divergences = squareform(pdist(topics, "jensenshannon")) ** 2
    return KernelPCA(2, kernel="precomputed").fit_transform(-(divergences**2) / 2)
