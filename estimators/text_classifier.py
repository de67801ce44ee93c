"""The base of the topic models that carry classes from labelled documents to unlabelled ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse
from scipy.special import expit, log_softmax

from bayes_transfer.blocks.admixture_passes import expected_counts
from bayes_transfer.estimators import plots, source_ranking, text_evidence
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.corpus import Corpus
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.reverse_validation import check_bridge
from bayes_transfer.estimators.text import TopicEstimator
from bayes_transfer.estimators.verdict import Evidence, report_evidence
from bayes_transfer.estimators.word_scores import (
    WordScores,
    class_table,
    held_out_log_scores,
    held_out_scores,
    log_frequencies,
    pool,
)

NEW_WORDS = "Words learned without labels"


class TopicClassifier(TopicEstimator, Classifier):
    """Base of the topic models that classify. Fitted without labels, they only find topics.

    Predictions pool three tables of word counts by class: the bridge's, that of all labelled
    documents, and that of the target's. Reverse validation sets the weights, and any target
    labels then correct them.

    Parameters
    ----------
    source_weight
        What a token of a labelled source document counts for, against one of the target's.
    check_bridge
        Whether to predict from the labelled documents alone if the bridge fails reverse validation.
    """

    source_weight: float = 0.3
    check_bridge: bool = True

    labels_needed = "source, and target if any"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the words that the bridge gave to each class, or else each domain's topics."""
        if not self._classifies or self._new_words.empty:
            return super().plot(ax)
        words = self._new_words.head(plots.MAX_BARS).sort_values("class", kind="stable")
        named = words["weight"].set_axis([f"{w} ({c})" for w, c in words["class"].items()])
        return plots.bars(named, ax, title=NEW_WORDS, label="weight for the word's class")

    # What a model supplies.

    def _topic_classes(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        """Topics × classes: the share of each topic's tokens that speak for each class."""
        raise NotImplementedError

    def _cross(self, table: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
        """A words × classes table, after bridging from it to these unlabelled documents."""
        raise NotImplementedError

    def _evened(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """The counts as the classifier weighs them."""
        return counts

    # What they share.

    @property
    def _classifies(self) -> bool:
        return "classes_" in vars(self)

    def _with_labels(self, corpus: Corpus, y: pd.Series | None) -> Corpus:
        if y is None or y.isna().all():
            return corpus
        return replace(corpus, labels=self._learn_classes(y))

    def _sources(self, data: Corpus, target: int | None) -> np.ndarray:
        """Which documents are labelled and from a source. Without a target, none is."""
        return data.labelled & (data.domain != target) & (target is not None)

    def _log_proba(self, rows: Rows) -> np.ndarray:
        if not self._classifies:
            raise ValueError("This model was fitted without labels, so it has no classes to give.")
        return log_softmax(self._scores(self._evened(self._read(rows).counts)), axis=1)

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        if not self._classifies:
            return
        data = replace(data, counts=self._evened(data.counts))
        unlabelled, n_classes = data[~data.labelled], len(self.classes_)
        by_topic = expected_counts(theta[~data.labelled], self.components_, unlabelled.counts)
        self._bridged = by_topic @ self._topic_classes(data, theta)
        transfer = _Transfer(self, data, self._target)
        tables = transfer.tables(class_table(transfer.own, n_classes))
        self.bridge_check_ = check_bridge(
            data[data.labelled], unlabelled, tables[0], self._cross, self.check_bridge
        )
        weights, offsets = transfer.prior(np.ones(len(transfer.own), dtype=bool))
        if len(transfer.own):
            scores = held_out_scores(transfer.tables, transfer.own, n_classes, transfer.typical)
            weights, offsets = pool(scores, transfer.own.labels, weights, offsets)
        each = [WordScores.of_table(table, transfer.typical).weights for table in tables]
        self._scores = WordScores(np.tensordot(weights, each, 1), offsets)
        self._new_words = text_evidence.new_words(
            self._scores, data.counts[data.labelled], self.vocabulary_, self.classes_
        )

    def _report(self, target: int | None) -> TransferReport:
        topics = super()._report(target)
        if not self._classifies:
            return topics
        notes, tables = (self._check_note(), *topics.notes), {NEW_WORDS: self._new_words}
        if target is None:
            summary = "All domains' labels are pooled. For one, call transfer_report(target=...)."
            return replace(topics, summary=summary, tables=tables | topics.tables, notes=notes)
        data = self._training_data("The report on another domain")
        transfer = _Transfer(self, replace(data, counts=self._evened(data.counts)), target)
        report = report_evidence(self.domains_.tolist()[target], transfer.evidence(), notes)
        if not len(transfer.own) and not report.sources.empty:
            likeness = transfer.likeness().loc[report.sources.index]
            order = source_ranking.best_first({name: likeness[name] for name in likeness})
            sources = report.sources.join(likeness).iloc[order]
            report = replace(report, sources=sources, notes=(*notes, source_ranking.CAVEAT))
        return replace(report, tables=tables | topics.tables)

    def _check_note(self) -> str:
        check = self.bridge_check_
        if np.isnan(check.bridge_auc):
            return (
                "There are no unlabelled documents to bridge to, so predictions come from the "
                "labelled ones alone, and may be overconfident on text unlike them."
            )
        outcome = "is used" if check.kept else "is set aside in favour of naive Bayes"
        return (
            f"The bridge {outcome}. Carried back to the labelled documents, its labels reach an "
            f"AUC of {check.bridge_auc:.2f}, and those of naive Bayes {check.source_auc:.2f}."
        )


class _Transfer:
    """A fitted classifier's documents, as seen from one target."""

    def __init__(self, model: TopicClassifier, data: Corpus, target: int | None) -> None:
        self._model, self._data, self._n_classes = model, data, len(model.classes_)
        is_source = model._sources(data, target)
        self._sources, self.own = data[is_source], data[data.labelled & ~is_source]
        self._target = data[data.domain == target]
        self._source_table = class_table(self._sources, self._n_classes)
        self._source_scores = text_evidence.scores_from(self._sources, self.own, self._n_classes)
        self.typical = (self._target if self._target.counts.nnz else data).counts

    def tables(self, own: np.ndarray) -> Sequence[np.ndarray]:
        lent = self._model.source_weight * self._source_table
        return [self._model._bridged + lent + own, self._source_table + own, own]

    def prior(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tables' weights and the classes' offsets, before the pool sees target labels."""
        check, labels = self._model.bridge_check_, self.own.labels[seen]
        # Labels that speak against the sources move the weight to the target's own table.
        trust = np.exp(min(text_evidence.log_bayes_factor(self._source_scores[seen], labels), 0))
        weight = trust * check.sharpness
        weights = np.array([weight * check.kept, weight * (not check.kept), 1 - trust])
        return weights, log_frequencies(np.append(self._sources.labels, labels), self._n_classes)

    def evidence(self) -> Evidence:
        labels = self.own.labels
        by_source = {
            name: text_evidence.log_bayes_factor(
                text_evidence.scores_from(source, self.own, self._n_classes), labels
            )
            for name, source in self._each_source().items()
        }
        overall = text_evidence.log_bayes_factor(self._source_scores, labels)
        rows = self._sources.counts.sum() * self.typical.shape[0] / self.typical.sum()
        followed = np.linspace(0.005, 0.995, 100) < expit(overall)
        return Evidence(
            n_labelled=len(labels),
            log_bayes_factor=overall,
            source_log_bayes_factors=pd.Series(by_source, dtype=float),
            row_gains=self._gains() if len(labels) and by_source else np.empty(0),
            borrowed_rows=self._model.source_weight * rows * followed,
        )

    def likeness(self) -> pd.DataFrame:
        rows = {
            name: text_evidence.likeness(source, self._target, self._n_classes)
            for name, source in self._each_source().items()
        }
        return pd.DataFrame(rows.values(), index=list(rows))

    def _each_source(self) -> dict[object, Corpus]:
        names, domain = self._model.domains_.tolist(), pd.Series(self._sources.domain)
        return {names[d]: self._sources[rows] for d, rows in domain.groupby(domain).indices.items()}

    def _gains(self) -> np.ndarray:
        """Each labelled target document's log score, less that of a bridge from the others."""
        unlabelled, labels = self._target.counts[~self._target.labelled], self.own.labels

        def tables_alone(own: np.ndarray) -> Sequence[np.ndarray]:
            return [self._model._cross(own, unlabelled) if unlabelled.nnz else own, own]

        def prior_alone(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.full(2, 0.5), log_frequencies(labels[seen], self._n_classes)

        borrowing, alone = (
            held_out_log_scores(
                held_out_scores(tables, self.own, self._n_classes, self.typical), labels, prior
            )
            for tables, prior in ((self.tables, self.prior), (tables_alone, prior_alone))
        )
        return borrowing - alone
