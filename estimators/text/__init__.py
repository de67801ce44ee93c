"""Models of documents, given as raw text or as word counts."""

from bayes_transfer.estimators.text.base import TopicEstimator, TopicModel
from bayes_transfer.estimators.text.classifier import TopicClassifier
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values

__all__ = [
    "Corpus",
    "TopicClassifier",
    "TopicEstimator",
    "TopicModel",
    "Values",
]
