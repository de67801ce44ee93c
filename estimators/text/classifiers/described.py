"""The base of the topic models whose classes are described by attributes, and may have no rows."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.attributes import attribute_table, plot_attributes, require_distinct
from bayes_transfer.estimators.candidates import candidate_classes
from bayes_transfer.estimators.frames import Rows, as_table
from bayes_transfer.estimators.identifiers import blank_as_missing
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.classifiers.base import POOLED, ComposedClasses
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring import rehearsal
from bayes_transfer.estimators.text.scoring.word_scores import WordScores, telling_words
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.topic_report import joined
from bayes_transfer.estimators.trial_fits import TrialFits
from bayes_transfer.estimators.verdict import report_evidence
from bayes_transfer.inference.checks import require_count


class DescribedClasses(ComposedClasses, TrialFits):
    """Base of the classifiers in which attributes have weights `lam` of the topics `phi`.

    Parameters
    ----------
    attributes
        Non-negative strengths for every class, with rows or without: a frame indexed by class, or a
        dict of dicts or of lists of names.
    candidates
        The classes that compete for a row: "auto", "all" or a list. With "auto", a target whose
        classes are new is not given the sources'.
    """

    attributes: Any = None
    candidates: str | Collection[Hashable] = "auto"

    required_options = ("attributes",)
    _per_document = ()

    def attribute_words(self, n: int = 10) -> pd.DataFrame:
        """The `n` words that most set each attribute apart, as attributes × ranks."""
        check_is_fitted(self)
        require_count(n, "n")
        words = self._mean(lambda values: values["lam"] @ values["phi"])
        table = pd.DataFrame(self.vocabulary_[telling_words(words, n)], self.attributes_.columns)
        return table.rename(columns=lambda rank: rank + 1).rename_axis(columns="rank")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the attributes of each class."""
        check_is_fitted(self)
        return plot_attributes(self.attributes_, ax, unseen=self.classes_[self._sizes == 0])

    # What a model supplies.

    def _class_topics(self, values: Values) -> np.ndarray:
        """… × classes × topics."""
        raise NotImplementedError

    def _corrected(self, words: np.ndarray, data: Corpus) -> np.ndarray:
        """The classes' word distributions for prediction, from those of a fit to `data`."""
        raise NotImplementedError

    # What they share.

    @property
    def _shares(self) -> np.ndarray:
        """The attribute table, with rows that sum to 1."""
        table = self.attributes_.to_numpy()
        return table / table.sum(axis=1, keepdims=True)

    def _encode(self, rows: Rows) -> Corpus:
        if rows.y is None or blank_as_missing(rows.y).isna().all():
            raise ValueError(f"{type(self).__name__} needs y, the classes of some of the rows.")
        table = self.attributes_ = attribute_table(self.attributes, blank_as_missing(rows.y))
        if blank := table.index[~table.any(axis=1)].tolist():
            raise ValueError(f"The classes {blank} have no attribute, so they can have no words.")
        require_distinct(pd.DataFrame(self._shares.round(12), table.index), "attributes in ratio")
        require_count(len(table), "The number of classes", least=2)
        self.classes_ = table.index.to_numpy()
        data = replace(self._learn_vocabulary(rows), labels=self._class_positions(rows.y))
        counts = np.zeros((len(self.domains_), len(table)))
        np.add.at(counts, (data.domain[data.labelled], data.labels[data.labelled]), 1)
        self._sizes, self._n_unlabelled = counts.sum(axis=0), int((~data.labelled).sum())
        self._competing = candidate_classes(self.candidates, self.classes_, counts, self._target)
        return data

    def _prior_outcome(self, X: Any) -> Any:
        return np.resize(attribute_table(self.attributes).index, as_table(X).shape[0])

    def _fitted(self, data: Corpus) -> np.ndarray:
        return data.labelled

    def _tables(self, values: Values) -> np.ndarray:
        """A component is a class here, though users see the topics."""
        return (self._class_topics(values) @ values["phi"])[..., None, :, :]

    def _shown(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self._class_topics(self._shared_means)

    def _domain_topics(self) -> np.ndarray:
        return self._shared_means["phi"][None]

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        words = self._corrected(self._mean_tables[0], data)
        self.class_words_ = pd.DataFrame(words, self.attributes_.index, self._vocabulary.words)
        competing = self._competing[-1 if self._target is None else self._target]
        self._sharpness = rehearsal.sharpness(
            self._refitted, data[data.labelled], np.median(self._sizes[competing]), self._rng()
        )

    def _log_proba(self, rows: Rows) -> np.ndarray:
        corpus = self._read(rows)
        scores = self._sharpness * _as_scores(self.class_words_.to_numpy())(corpus.counts)
        return log_softmax(np.where(self._competing[corpus.domain], scores, -np.inf), axis=1)

    def _refitted(self, data: Corpus) -> WordScores:
        """The scores after a fit to other rows. It costs little, since class totals suffice."""
        return _as_scores(self._corrected(self._tables(self._trial_means(data))[0], data))

    def _report(self, target: int | None) -> TransferReport:
        words = joined(self.attribute_words(6))
        having = (self.attributes_[self._sizes > 0] > 0).sum()
        tables = {"Attributes": pd.DataFrame({"words": words, "classes with rows": having})}
        notes = self._notes()
        if unknown := having.index[having == 0].tolist():
            notes += (f"No class with rows has the attributes {unknown}: their words are unknown.",)
        if self._n_unlabelled:
            notes += (f"{self._n_unlabelled:,} rows without a class were skipped.",)
        if target is None:
            return TransferReport(None, POOLED, tables=tables, notes=notes)
        data = self._training_data("The report on another domain")
        found = rehearsal.evidence(
            self._refitted, data[data.labelled], self._shares, target, self.domains_
        )
        return replace(report_evidence(self.domains_.tolist()[target], found, notes), tables=tables)


def _as_scores(class_words: np.ndarray) -> WordScores:
    return WordScores(np.log(class_words.T), np.zeros(len(class_words)))
