"""Models of who is linked to whom, or to what, which rank the links still to come."""

from bayes_transfer.estimators.networks.base import LinkRanker
from bayes_transfer.estimators.networks.links import Links, ids_in, learn_ids

__all__ = ["LinkRanker", "Links", "ids_in", "learn_ids"]
