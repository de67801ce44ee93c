"""The bases of the topic models in which a label ties a document to its class's components."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.text.base import TopicEstimator
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.crossing import ALPHA
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.verdict import ASK_FOR_ONE
from bayes_transfer.inference.checks import Between
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS
from bayes_transfer.inference.draws import flat_values

POOLED = f"All domains' labels are pooled. {ASK_FOR_ONE}"

type TopicCount = Annotated[int, Between(2, MAX_TOPICS)]


class LabelledTopics(TopicEstimator, Classifier):
    """Base of the topic models that classify.

    Only the documents that no label restricts have a row of `theta`. The others have one of
    `theta_labelled`, if they have a choice.
    """

    labels_needed = "source, and target if any"

    def _restricted(self, data: Corpus) -> np.ndarray:
        """Which documents may use only their class's components."""
        return data.labelled

    def _permitted(self) -> np.ndarray:
        """A row of those components for each class."""
        return np.arange(len(self.classes_))[:, None]

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        restricted = self._restricted(data)
        if not restricted.any():
            return super()._weights(data, values, documents)
        free, permitted = self._fitted(data) & ~restricted, self._permitted()
        weights = np.zeros((*values["phi"].shape[:-2], len(documents), permitted.max() + 1))
        if len(rows := np.flatnonzero(free[documents])):
            weights[..., rows, :] = values["theta"][..., free.cumsum()[documents[rows]] - 1, :]
        rows = np.flatnonzero(restricted[documents])
        own, places = values.get("theta_labelled"), restricted.cumsum()[documents[rows]] - 1
        columns = permitted[data.labels[documents[rows]]]
        weights[..., rows[:, None], columns] = 1 if own is None else own[..., places, :]
        return weights


class ComposedClasses(LabelledTopics):
    """Base of the classifiers whose components are the classes, with words made of several parts.

    The data identify each class's words, not the parts. So draws are multiplied, then averaged.
    """

    @property
    def _document_alpha(self) -> float:
        """The concentration of a new document's weights of the classes."""
        return ALPHA

    def _mean(self, product: Callable[[Values], np.ndarray]) -> np.ndarray:
        if self._diagnostics.engine == "cvb":
            # Under cvb the parts are independent, and its few draws would only add noise.
            return product(self._shared_means)
        return product(flat_values(self.idata_["posterior"].to_dataset())).mean(axis=0)

    @cached_property
    def _mean_tables(self) -> np.ndarray:
        tables = self._mean(self._tables)
        return np.vstack([tables, tables.mean(axis=0)[None]]) if len(tables) > 1 else tables

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        tables = self._mean_tables
        n_classes, group = tables.shape[1], corpus.domain.clip(max=len(tables) - 1)
        with pm.Model() as model:
            concentration = np.full(n_classes, self._document_alpha)
            theta = pm.Dirichlet("theta", concentration, shape=(len(corpus), n_classes))
            pm.Potential("words", admixture(theta, tables, corpus.counts, group=group))
        return model
