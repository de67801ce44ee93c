"""Models of (domain, user, item, rating) rows."""

from bayes_transfer.estimators.ratings.base import RatingsModel
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings

__all__ = ["Pairs", "Ratings", "RatingsModel"]
