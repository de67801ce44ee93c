"""A rough factorisation to start from, since all-zero factors are a saddle of the posterior."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.ratings.encoding import Ratings

_POWER_ITERATIONS = 2
# A member's estimate is shrunk as if it had this many more ratings, all average.
_SHRINKAGE = 5


@dataclass(frozen=True)
class RoughFit:
    """Rating ≈ user_bias + item_bias + factor_scale · user_factors · item_factors."""

    user_bias: np.ndarray
    item_bias: np.ndarray
    user_factors: np.ndarray
    item_factors: np.ndarray
    factor_scale: np.ndarray


def rough_fit(data: Ratings, n_factors: int, rng: np.random.Generator) -> RoughFit:
    """Shrunken mean ratings, then a randomised SVD of what they leave."""
    user, item = data.pairs.user, data.pairs.item
    per_user, per_item = np.bincount(user), np.bincount(item)
    user_bias = np.bincount(user, data.rating) / (per_user + _SHRINKAGE)
    item_bias = np.bincount(item, data.rating - user_bias[user]) / (per_item + _SHRINKAGE)
    left_over = data.rating - user_bias[user] - item_bias[item]
    residuals = sparse.coo_array((left_over, (user, item)))

    users = rng.standard_normal((len(per_user), n_factors))
    rank = min(users.shape)
    for _ in range(_POWER_ITERATIONS):
        items = residuals.T @ users / (per_item + _SHRINKAGE)[:, None]
        users[:, :rank] = np.linalg.qr(
            residuals @ items / np.sqrt(per_user + _SHRINKAGE)[:, None]
        ).Q
        users[:, :rank] *= np.sqrt(len(users))
    scale = np.full(n_factors, 0.4 / np.sqrt(max(n_factors, 1)))
    items = residuals.T @ users * scale / (0.5 + np.outer(per_item, scale**2))
    return RoughFit(user_bias, item_bias, users, items, scale)
