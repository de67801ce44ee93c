"""The base of the topic models that use no labels."""

from typing import Annotated, Any

import numpy as np

from bayes_transfer.estimators.text.base import TopicEstimator
from bayes_transfer.inference.checks import Between, Positive
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS

type TopicCount = Annotated[int, Between(2, MAX_TOPICS)]


class TopicModel(TopicEstimator):
    """Base of the topic models that use no labels.

    Parameters
    ----------
    alpha
        The concentration of each document's weights.
    eta
        The concentration of each topic's words.
    """

    alpha: Positive = 0.3
    eta: Positive = 0.1

    labels_needed = "none"

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The held-out log likelihood per token: minus the log of `perplexity`."""
        return -float(np.log(self.perplexity(X, domains=domains)))
