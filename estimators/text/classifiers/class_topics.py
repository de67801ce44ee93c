"""Topics that belong to classes: which a labelled document may use, and whom each speaks for."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from scipy import sparse

from bayes_transfer.blocks.clusters import as_simplexes, near
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text.anchors import anchored_start
from bayes_transfer.estimators.text.classifiers.base import TopicCount
from bayes_transfer.estimators.text.classifiers.bridging import TopicClassifier
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import class_table
from bayes_transfer.inference.checks import Between, Count
from bayes_transfer.inference.structure import Exchangeable, Structure

PLAIN_TOPICS = 20


class ClassTopics(TopicClassifier):
    """Base of the classifiers whose topics `phi` are dealt out to the classes and a background.

    Parameters
    ----------
    n_topics
        By default 20; or, where labels guide the topics, those of the classes and the background.
    topics_per_class, n_background
        Topics for each class, and for none. Either lets topics split by domain and weakens the
        bridge. Give these or `n_topics`.
    supervision
        How labels guide the topics: "labels", "links", or None to fit the sources without them.
    """

    n_topics: TopicCount | None = None
    topics_per_class: Count = 1
    n_background: Annotated[int, Between(0)] = 0
    supervision: Literal["labels", "links"] | None = "labels"

    _per_document = ("theta", "theta_labelled")

    def _takes_shards(self) -> bool:
        return True

    def _encode(self, rows: Rows) -> Corpus:
        corpus = self._learn_vocabulary(rows, self._in_fit(rows.domain))
        corpus = self._with_labels(corpus, rows.y)
        self._topic_class = self._lay_out_topics()
        return corpus

    def _lay_out_topics(self) -> np.ndarray:
        """Each topic's class, or -1."""
        if not self._guided:
            return np.full(self.n_topics or PLAIN_TOPICS, -1)
        n_classes, each = len(self.classes_), self.topics_per_class
        if self.n_topics is not None:
            each, extra = divmod(self.n_topics - self.n_background, n_classes)
            if extra or each < 1 or self.topics_per_class not in (1, each):
                raise ValueError(
                    f"n_topics={self.n_topics} must be {n_classes} classes × topics_per_class + "
                    f"{self.n_background} background topics. Leave it unset, or change it."
                )
        return np.append(np.repeat(range(n_classes), each), np.full(self.n_background, -1))

    @property
    def _guided(self) -> bool:
        return self._classifies and self.supervision is not None

    def _in_fit(self, domain: np.ndarray) -> np.ndarray:
        sources = domain != self._target
        return sources | (self.supervision is not None or not sources.any())

    def _fitted(self, data: Corpus) -> np.ndarray:
        return self._in_fit(data.domain)

    def _fitted_counts(self, data: Corpus) -> sparse.csr_matrix:
        fitted = self._fitted(data)
        return data.counts if fitted.all() else data.counts[fitted]

    def _restricted(self, data: Corpus) -> np.ndarray:
        return data.labelled & (self.supervision == "labels")

    def _permitted(self) -> np.ndarray:
        """For each class, the topics that its labelled documents may use."""
        of = self._topic_class
        return np.array([np.flatnonzero((of == c) | (of < 0)) for c in range(len(self.classes_))])

    def _structure(self, data: Corpus) -> Structure:
        groups = tuple(self._topic_class.tolist()) if self.supervision == "labels" else None
        topics = Exchangeable("topic", by="phi", groups=groups)
        return replace(super()._structure(data), exchangeable=(topics,))

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """Each class's topics near its word frequencies, and the background near all classes'."""
        if not self._guided:
            return anchored_start(self._fitted_counts(data), len(self._topic_class), self._rng())
        table = class_table(data, len(self.classes_)).T
        phi = near(np.vstack([table, table.mean(axis=0)])[self._topic_class], self._rng())
        return as_simplexes(phi=phi, theta=np.ones(((~self._restricted(data)).sum(), len(phi))))

    def _topic_classes(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        if self.supervision == "labels":
            return np.equal.outer(self._topic_class, range(len(self.classes_))).astype(float)
        means = np.array([theta[data.labels == c].mean(axis=0) for c in range(len(self.classes_))])
        # A topic speaks for the classes that use it more than the others do.
        excess = means - means.min(axis=0)
        return (excess / means.sum(axis=0)).T
