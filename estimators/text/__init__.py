"""Models of documents, given as raw text or as word counts."""

from bayes_transfer.estimators.text.base import TopicEstimator
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values

__all__ = ["Corpus", "TopicEstimator", "Values"]
