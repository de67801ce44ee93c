"""The base of the topic models that refine a first fit of plain LDA."""

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.unlabelled.base import TopicCount, TopicModel


class RefinedLDA(TopicModel):
    """Base of the models that start from LDA's topics.

    Parameters
    ----------
    n_topics
        How many topics there are.
    """

    n_topics: TopicCount = 20

    # All chains start from the same topics, and so label them alike.
    _symmetries = ()

    def _takes_shards(self) -> bool:
        return True

    def _first_fit(self, counts: sparse.csr_matrix, n_topics: int = 0) -> dict[str, np.ndarray]:
        """Plain LDA's `theta` and `phi`, by default with the model's own number of topics."""
        n_topics = n_topics or self.n_topics
        return fit_lda(counts, n_topics, self.alpha, self.eta, self._rng(), backend=self._backend)
