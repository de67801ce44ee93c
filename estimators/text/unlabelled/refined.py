"""The base of the topic models that refine a first fit of plain LDA."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.unlabelled.base import TopicModel
from bayes_transfer.inference.checks import require_count, require_positive
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS
from bayes_transfer.inference.structure import Structure


class RefinedLDA(TopicModel):
    """Base of the models that start from LDA's topics.

    Parameters
    ----------
    n_topics
        How many topics there are.
    alpha, eta
        Concentrations of documents' weights and topics' words.
    """

    n_topics: int = 20
    alpha: float = 0.3
    eta: float = 0.1

    # All chains start from the same topics, and so label them alike.
    _symmetries = ()

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _first_fit(self, counts: sparse.csr_matrix, n_topics: int) -> dict[str, np.ndarray]:
        return fit_lda(counts, n_topics, self.alpha, self.eta, self._rng())

    def _encode(self, rows: Rows) -> Corpus:
        require_count(self.n_topics, "n_topics", least=2, most=MAX_TOPICS)
        require_positive(self.alpha, "alpha")
        require_positive(self.eta, "eta")
        return self._learn_vocabulary(rows)

    def _structure(self, data: Corpus) -> Structure:
        start = cache(lambda: self._start(data))
        return replace(super()._structure(data), start=lambda _: start())
