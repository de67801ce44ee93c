"""The base of the topic models: texts or counts in, topics out."""

import inspect
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text import topic_report
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.readable import ReadableTopics
from bayes_transfer.estimators.text.tokens import by_table, log_probabilities, taken
from bayes_transfer.estimators.vocabulary import MAX_WORDS, Vocabulary
from bayes_transfer.inference import cvb
from bayes_transfer.inference.checks import Count
from bayes_transfer.inference.priors import with_priors
from bayes_transfer.inference.settings import CVB, Settings
from bayes_transfer.inference.structure import Exchangeable, Structure

# Draws under a small eta can underflow, and a word of probability 0 could not be folded in.
_LEAST_PROBABILITY = 1e-14


class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ReadableTopics):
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
    _per_document: ClassVar[tuple[str, ...]] = ("theta",)
    # Variables whose first axis is the domain. A domain first seen at prediction gets their mean.
    _per_domain: ClassVar[tuple[str, ...]] = ()
    _symmetries: ClassVar[tuple[Exchangeable, ...]] = (Exchangeable("topic", by="phi"),)
    _numbers_at_once: ClassVar[int] = 100_000

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Each document's topic weights, with the topics held fixed. Rows sum to 1."""
        rows = self._new_rows(X, None, domains)
        if not sparse.issparse(rows.X):
            return self._topic_weights(self._read(rows))

        def of_block(at: np.ndarray) -> np.ndarray:
            return self._topic_weights(self._read(Rows(rows.X[at], None, rows.domain[at])))

        # A large matrix is never copied whole.
        return self._by_blocks(of_block, len(rows))

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """`fit`, then `transform`, which never sees a document's label."""
        return self.fit(X, y, domains=domains).transform(X, domains=domains)

    def perplexity(self, X: Any, *, domains: Any = None) -> float:
        """Perplexity of each half of each document's known tokens, given the other half.

        A document's halves and weights do not depend on the other documents in `X`.
        """
        held_out = self.held_out_scores(X, domains=domains).sum()
        if not held_out["tokens"]:
            raise ValueError("X has no words that the model knows, so it has no perplexity.")
        return float(np.exp(-held_out["log_likelihood"] / held_out["tokens"]))

    def held_out_scores(self, X: Any, *, domains: Any = None) -> pd.DataFrame:
        """Each document's known `tokens`, and the `log_likelihood` of them behind `perplexity`."""
        corpus = self._documents(X, domains)
        halves, total = corpus.halves(), np.zeros(len(corpus))
        for seen, unseen in (halves, halves[::-1]):
            cells, weights = unseen.counts.tocoo(), self._fold_in(seen)
            logs = by_table(
                log_probabilities, weights, self._mean_tables, corpus.domain, *cells.coords
            )
            total += np.bincount(cells.row, cells.data * logs, len(corpus))
        return pd.DataFrame({"tokens": corpus.lengths, "log_likelihood": total})

    def count_unknown_words(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """How many tokens of each document are skipped because the vocabulary lacks them."""
        rows = self._new_rows(X, None, domains)
        return self._vocabulary.read(rows.X)[1]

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

    def _shown(self, weights: np.ndarray) -> np.ndarray:
        """From weights of the components in use to weights of the topics that users see."""
        return weights

    def _domain_topics(self) -> np.ndarray:
        """Domains × the topics that users see × words. One table may serve all domains."""
        return self._mean_tables[: len(self.domains_)]

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        """What else the report shows, by title."""
        return {}

    def _known(self) -> dict[str, np.ndarray]:
        """The values at which the variables that documents share are held, to fold new ones in."""
        known = dict(self._shared_means)
        for name in self._per_domain:
            known[name] = np.concatenate([known[name], known[name].mean(axis=0, keepdims=True)])
        if "phi" in known:
            known["phi"] = _above_zero(known["phi"])
        if len(unused := np.setdiff1d(range(self._tables(known).shape[1]), self._topics)):
            known["phi"] = known["phi"].copy(order="K")
            known["phi"][..., unused, :] = 0
        return known

    def _read(self, rows: Rows) -> Corpus:
        domain = rows.domain.clip(max=len(self.domains_))
        return Corpus.unlabelled(self._vocabulary.read(rows.X)[0], domain)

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

    def _words(self) -> np.ndarray:
        return self._vocabulary.words.to_numpy()

    def _documents(self, X: Any, domains: Any) -> Corpus:
        return self._read(self._new_rows(X, None, domains))

    def _learn_vocabulary(self, rows: Rows, chosen: np.ndarray | None = None) -> Corpus:
        """Encode the rows with the vocabulary of the `chosen` ones, by default of all."""
        X = rows.X if chosen is None or self.text is None else rows.X[chosen]
        self._vocabulary, counts = Vocabulary.learn(X, self.text, self.max_words, self.stop_words)
        if counts.shape[1] < 2 or not counts.nnz:
            raise ValueError(
                f"X has {counts.nnz} nonzero counts in {counts.shape[1]} feature(s); a topic model "
                "needs some, in two or more words."
            )
        if X is not rows.X:
            counts = self._vocabulary.read(rows.X)[0]
        return Corpus.unlabelled(counts, rows.domain)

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
            order = np.argsort(np.argsort(~fitted, kind="stable"))
            theta = np.vstack([theta, self._fold_in(data[~fitted])])[order]
        theta = self._shown(theta)
        self.topic_shares_ = topic_report.shares(data, theta, self.domains_)
        self.components_ = topic_report.pooled(self._domain_topics(), data, theta)
        self._n_features_out = len(self.components_)
        self._n_empty = int((data.lengths == 0).sum())
        self._learn_from_weights(data, theta)

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        """Derive anything else from the training documents' topic weights."""

    def _means(self, names: Collection[str]) -> dict[str, np.ndarray]:
        """The posterior means of those of these variables that the model has."""
        by_cvb = self._diagnostics.engine == "cvb"
        group = self.idata_["variational" if by_cvb else "posterior"].to_dataset()
        group = group[[name for name in names if name in group]]
        if by_cvb:
            return cvb.means(group)
        return {str(name): each.to_numpy().mean(axis=(0, 1)) for name, each in group.items()}

    @cached_property
    def _shared_means(self) -> dict[str, np.ndarray]:
        names = map(str, self.idata_["posterior"].data_vars)
        return self._means([name for name in names if name not in self._per_document])

    @cached_property
    def _mean_tables(self) -> np.ndarray:
        """The tables of the components in use, with one more for new domains if they differ."""
        return _above_zero(taken(self._tables(self._known()), self._topics, axis=1))

    def _in_use(self, weights: np.ndarray) -> np.ndarray:
        weights = np.require(taken(weights, self._topics, axis=1), requirements="W")
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _topic_weights(self, corpus: Corpus) -> np.ndarray:
        return self._shown(self._fold_in(corpus))

    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        """New documents' weights of the components in use."""

        def of_block(rows: np.ndarray) -> np.ndarray:
            block = corpus[rows]
            return self._in_use(self._mixture(self._folded_values(block), block.domain))

        return self._by_blocks(of_block, len(corpus))

    def _by_blocks(self, of_block: Callable[[np.ndarray], np.ndarray], n_rows: int) -> np.ndarray:
        # Each block builds a model, so large tables and large answers get large blocks.
        known = sum(each.size for each in self._known_in_float32.values())
        size = max(max(self._numbers_at_once, known // 8) // len(self._topics), n_rows // 32) + 1
        first, *others = np.split(np.arange(n_rows), range(size, n_rows, size))
        weights = of_block(first)
        if others:
            weights = np.pad(weights, [(0, n_rows - size), (0, 0)])
        for rows in others:
            weights[rows] = of_block(rows)
        return weights

    def _folded_values(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """The posterior means of new documents' own variables, beside the `_known` ones."""
        model, known = self._model_of_new(corpus), self._known_in_float32
        free = [each.name for each in model.free_RVs]
        own = [name for name in free if name not in known]
        model = with_priors(model, {k: v for k, v in (self.priors or {}).items() if k in own})
        held = {name: known[name] for name in free if name in known}
        return self._known() | cvb.fold_in(model, held)

    @cached_property
    def _known_in_float32(self) -> dict[str, np.ndarray]:
        return {name: value.astype(np.float32) for name, value in self._known().items()}

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        """The model of documents that are to be folded in."""
        return self._build(corpus)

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


def _above_zero(table: np.ndarray) -> np.ndarray:
    return table if table.min() >= _LEAST_PROBABILITY else table.clip(min=_LEAST_PROBABILITY)
