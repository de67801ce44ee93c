"""The base of the topic models that use no labels."""

from typing import Any

import numpy as np

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text.base import TopicEstimator
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.inference.checks import require_positive


class TopicModel(TopicEstimator):
    """Base of the topic models that use no labels.

    Parameters
    ----------
    alpha
        The concentration of each document's weights.
    eta
        The concentration of each topic's words.
    """

    alpha: float = 0.3
    eta: float = 0.1

    labels_needed = "none"

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The held-out log likelihood per token: minus the log of `perplexity`."""
        return -float(np.log(self.perplexity(X, domains=domains)))

    def _encode(self, rows: Rows) -> Corpus:
        require_positive(self.alpha, "alpha")
        require_positive(self.eta, "eta")
        return super()._encode(rows)
