"""The base of the topic models: texts or counts in, topics out."""

import inspect
from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.axes import Axes
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.shards import is_dask
from bayes_transfer.estimators.text import topic_report
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.on_shards import SCORES, OnShards
from bayes_transfer.estimators.text.sharded import learn_corpus
from bayes_transfer.estimators.vocabulary import MAX_WORDS
from bayes_transfer.inference.checks import Count
from bayes_transfer.inference.settings import CVB, Backend, Settings
from bayes_transfer.inference.structure import Exchangeable, Structure


class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, OnShards):
    """Base of the topic models. By default their topics are `phi` and their weights `theta`.

    Parameters
    ----------
    text
        The column of raw text. Without it, `X` holds counts, with a column for each word.
    max_words
        Of raw text, only this many words are kept: those found in the most documents.
    stop_words
        Words to drop from raw text: "english", a list, or None.
    """

    text: Hashable = None
    max_words: Count | None = MAX_WORDS
    stop_words: str | Collection[str] | None = "english"

    data_kind = "text"
    engines = ("cvb", "nuts", "advi")
    _symmetries: ClassVar[tuple[Exchangeable, ...]] = (Exchangeable("topic", by="phi"),)

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Each document's topic weights, with the topics held fixed. Rows sum to 1.

        For a Dask collection they are a lazy one.
        """
        return self._lazy_weights(X, domains) if is_dask(X) else self._transform(X, domains)

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """`fit`, then `transform`, which never sees a document's label."""
        return self.fit(X, y, domains=domains).transform(X, domains=domains)

    def perplexity(self, X: Any, *, domains: Any = None) -> float:
        """Perplexity of each half of each document's known tokens, given the other half.

        A document's halves and weights do not depend on the other documents in `X`.
        """
        if is_dask(X):
            held_out = self._summed_scores(X, domains)
        else:
            held_out = self.held_out_scores(X, domains=domains).sum()
        if not held_out["tokens"]:
            raise ValueError("X has no words that the model knows, so it has no perplexity.")
        return float(np.exp(-held_out["log_likelihood"] / held_out["tokens"]))

    def held_out_scores(self, X: Any, *, domains: Any = None) -> pd.DataFrame:
        """Each document's known `tokens`, and the `log_likelihood` of them behind `perplexity`."""
        return pd.DataFrame(self._for_documents(self._held_out, X, domains), columns=SCORES)

    def count_unknown_words(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """How many tokens of each document are skipped because the vocabulary lacks them."""
        rows = self._new_rows(X, None, domains)
        return in_blocks(lambda block: self._vocabulary.read(block.X)[1], rows)

    @property
    def vocabulary_(self) -> np.ndarray:
        """The word of each column of `components_`."""
        check_is_fitted(self)
        return self._words()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how much of each domain's text each topic explains."""
        return self.plot_topics(ax)

    # What a model may override.

    def _shown_topics(self, sizes: np.ndarray) -> np.ndarray:
        """The components that stay in use after the fit, given the tokens in each."""
        return np.arange(len(sizes))

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        """What else the report shows, by title."""
        return {}

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        """Derive anything else from the training documents' topic weights."""

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(data.counts, data.domain)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """Start values of some variables. All chains get the same, so their topics correspond."""
        return {}

    def _structure(self, data: Corpus) -> Structure:
        start = cache(lambda: self._start(data))
        return Structure(
            start=lambda _: start(),
            exchangeable=self._symmetries,
            identified=partial(self._identified, data),
            per_row=self._per_document,
            partition=self._partition(data),
        )

    def _encode(self, rows: Rows) -> Corpus:
        return self._learn_vocabulary(rows)

    # What they share.

    def _with_options(self, *data: Any, **given: Any) -> pm.Model:
        """Call the model's function. Unless `given`, its keywords are this estimator's options."""
        function = self._model_function()
        known = self.get_params(deep=False) | {"domains": self.domains_, "words": self._words()}
        wanted = inspect.getfullargspec(function).kwonlyargs
        return function(*data, **{name: known[name] for name in wanted if name in known} | given)

    @property
    def _backend(self) -> Backend:
        """That of the engine, for a first fit to use too."""
        return getattr(self.inference, "backend", "numba")

    def _words(self) -> np.ndarray:
        return self._vocabulary.words.to_numpy()

    def _documents(self, X: Any, domains: Any) -> Corpus:
        return self._read(self._new_rows(X, None, domains))

    def _learn_vocabulary(self, rows: Rows, chosen: np.ndarray | None = None) -> Corpus:
        """Encode the rows with the vocabulary of the `chosen` ones, by default of all."""
        options = (self.text, self.max_words, self.stop_words)
        self._vocabulary, corpus = learn_corpus(rows, options, chosen)
        used = corpus.lengths if chosen is None else corpus.lengths[chosen]
        if corpus.counts.shape[1] < 2 or not used.any():
            raise ValueError(
                f"X has {np.count_nonzero(used)} nonzero rows of {corpus.counts.shape[1]} "
                "feature(s); a topic model needs some, in two or more words."
            )
        return corpus

    def _auto_engine(self, data: Corpus) -> Settings:
        # Even on 80 short documents NUTS needs most of a minute, and may still mix too slowly.
        return CVB()

    def _learn(self, data: Corpus) -> None:
        fitted = self._fitted(data)
        theta = self._weights(
            data, self._means(self._per_document) | self._shared_means, np.flatnonzero(fitted)
        )
        self._topics = self._shown_topics(data.lengths[fitted] @ theta)
        self._known_in_float32  # noqa: B018 (scikit-learn wants transform to set no attribute)
        theta = self._in_use(theta)
        if not fitted.all():
            # Each of the others stands in the place of a fitted one until it is folded in.
            theta = theta[fitted.cumsum() - 1]
            theta[~fitted] = self._fold_in_all(data[~fitted])
        theta = self._shown(theta)
        self.topic_shares_ = topic_report.shares(data, theta, self.domains_)
        self.components_ = topic_report.pooled(self._domain_topics(), data, theta)
        self._n_features_out = len(self.components_)
        self._n_empty = int((data.lengths == 0).sum())
        self._learn_from_weights(data, theta)

    def _report(self, target: int | None) -> TransferReport:
        report = topic_report.report(self.top_words(5), self.topic_shares_, target, self._notes())
        return replace(report, tables=report.tables | self._more_tables(target))

    def _notes(self) -> tuple[str, ...]:
        empty = f"{self._n_empty:,} training documents have no word in the vocabulary."
        return (empty,) if self._n_empty else ()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
