"""The base of the topic models that carry classes from labelled documents to unlabelled ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse
from scipy.special import log_softmax
from sklearn.utils import Tags

from bayes_transfer.blocks.admixture_passes import expected_counts
from bayes_transfer.estimators import plots, source_ranking
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.classifiers.base import POOLED, LabelledTopics
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring import evidence
from bayes_transfer.estimators.text.scoring.reverse_validation import check_bridge
from bayes_transfer.estimators.text.scoring.transfer import Bridge, Transfer
from bayes_transfer.estimators.verdict import report_evidence
from bayes_transfer.inference.checks import Positive

NEW_WORDS = "Words learned without labels"


class TopicClassifier(LabelledTopics):
    """Base of the classifiers with a bridge. Fitted without labels, they only find topics.

    Parameters
    ----------
    source_weight
        What a token of a labelled source document counts for, against one of the target's.
    damp_repeats
        With labels, a word found n times in a document counts as log2(1 + n).
    check_bridge
        Whether naive Bayes takes over, for the classes whose bridge fails reverse validation.
    """

    source_weight: Positive = 0.3
    damp_repeats: bool = True
    check_bridge: bool = True

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the words that the bridge gave to each class, or else each domain's topics."""
        if not self._classifies or self._new_words.empty:
            return super().plot(ax)
        words = self._new_words.head(plots.MAX_BARS).sort_values("class", kind="stable")
        named = words["weight"].set_axis([f"{w} ({c})" for w, c in words["class"].items()])
        return plots.bars(named, ax, title=NEW_WORDS, label="weight for the word's class")

    # What a model may override.

    def _encode(self, rows: Rows) -> Corpus:
        return self._with_labels(self._learn_vocabulary(rows), rows.y)

    def _topic_classes(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        """Topics × classes: the share of each topic's tokens that speak for each class."""
        return np.eye(len(self.classes_))

    def _unlabelled_table(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        """Words × classes: the unlabelled documents' tokens, as the topics assign them."""
        unlabelled, weights = self._evened(data[~data.labelled]), theta[~data.labelled]
        topics, by_topic = self._domain_topics(), np.zeros(self.components_.T.shape)
        for table, at in rows_by_domain(unlabelled.domain.clip(max=len(topics) - 1)).items():
            by_topic += expected_counts(weights[at], topics[table], unlabelled.counts[at])
        return by_topic @ self._topic_classes(data, theta)

    def _common(self, target: int | None) -> float | np.ndarray:
        """Words × classes: the share of the sources' counts that holds for the target too."""
        return 1.0

    # What they share.

    @property
    def _classifies(self) -> bool:
        return "classes_" in vars(self)

    def _with_labels(self, corpus: Corpus, y: pd.Series | None) -> Corpus:
        if y is None or y.isna().all():
            return corpus
        return replace(corpus, labels=self._learn_classes(y))

    def _one_topic_per_class(self, n_topics: int | None, without_labels: int) -> int:
        """The number of topics of a model in which, given labels, a topic is a class."""
        if not self._classifies:
            return n_topics or without_labels
        if n_topics not in (None, len(self.classes_)):
            raise ValueError(
                f"With labels there is one topic for each of the {len(self.classes_)} classes, "
                f"not n_topics={n_topics}. Leave it unset, or fit without y."
            )
        return len(self.classes_)

    def _evened[C: Corpus](self, data: C) -> C:
        """The documents with their counts as the classifier weighs them."""
        return replace(data, counts=data.counts.log1p() / np.log(2)) if self.damp_repeats else data

    def _weighted[C: Corpus](self, data: C) -> C:
        """The documents as a fit with labels weighs them."""
        weights = np.where(data.labelled_sources(self._target), self.source_weight, 1.0)
        return replace(data, counts=sparse.diags(weights) @ self._evened(data).counts)

    def _in_blocks(self, answer: Callable[[Rows], np.ndarray], rows: Rows) -> np.ndarray:
        if not self._classifies:
            raise ValueError("This model was fitted without labels, so it has no classes to give.")
        return super()._in_blocks(answer, rows)

    def _log_proba(self, rows: Rows) -> np.ndarray:
        return log_softmax(self._scores(self._evened(self._read(rows)).counts), axis=1)

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        if not self._classifies:
            return
        self._bridged = self._unlabelled_table(data, theta)
        labelled, unlabelled = (self._evened(data[at]) for at in (data.labelled, ~data.labelled))
        transfer = self._transfer(self._target)
        self.bridge_check_ = check_bridge(
            labelled, unlabelled, transfer.bridged(), self.source_weight, self.check_bridge
        )
        self._scores = transfer.classifier(self.bridge_check_, self._held_out_scores)
        self._new_words = evidence.new_words(
            self._scores, labelled.counts, self.vocabulary_, self.classes_
        )

    @cached_property
    def _held_out_scores(self) -> np.ndarray:
        """Those of the model's own target. They take five fits, so the report uses them again."""
        return self._transfer(self._target).held_out_scores(self.bridge_check_)

    def _transfer(self, target: int | None) -> Transfer:
        data = self._training_data("The report on another domain")
        bridge = Bridge(self._bridged, self.source_weight, self._common(target))
        return Transfer(bridge, self._evened(data), target)

    def _report(self, target: int | None) -> TransferReport:
        topics = super()._report(target)
        if not self._classifies:
            return topics
        notes, tables = (self._check_note(), *topics.notes), {NEW_WORDS: self._new_words}
        if target is None:
            return replace(topics, summary=POOLED, tables=tables | topics.tables, notes=notes)
        transfer = self._transfer(target)
        check, own = self.bridge_check_, target == self._target
        held_out = self._held_out_scores if own else transfer.held_out_scores(check)
        found = transfer.evidence(check, held_out, self.domains_)
        report = report_evidence(self.domains_.tolist()[target], found, notes)
        if not len(transfer.own) and not report.sources.empty:
            likeness = transfer.likeness(self.domains_).reindex(report.sources.index)
            order = source_ranking.best_first({name: likeness[name] for name in likeness})
            sources = report.sources.join(likeness).iloc[order]
            report = replace(report, sources=sources, notes=(*notes, source_ranking.CAVEAT))
        return replace(report, tables=tables | topics.tables)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # As for MultinomialNB: scikit-learn's test blobs are nothing like word counts.
        tags.classifier_tags.poor_score = True
        return tags

    def _check_note(self) -> str:
        check = self.bridge_check_
        if np.isnan(check.bridge_auc):
            return (
                "There are no unlabelled documents to bridge to, so predictions come from the "
                "labelled ones alone, and may be overconfident on text unlike them."
            )
        outcome = "passed its check" if check.kept else "is set aside in favour of naive Bayes"
        if groups := [str(self.classes_[list(each)].tolist()) for each in check.confused]:
            outcome += f", except that naive Bayes decides among {' and among '.join(groups)}"
        return (
            f"The bridge {outcome}. Carried back to the labelled documents, its labels reach an "
            f"AUC of {check.bridge_auc:.2f}, and those of naive Bayes {check.source_auc:.2f}."
        )
