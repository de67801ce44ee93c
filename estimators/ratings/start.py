"""A rough factorisation to start from, since all-zero factors are a saddle of the posterior."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.estimators.ratings.encoding import Ratings
from bayes_transfer.inference.gibbs.roles import SPARE_FREEDOM

_POWER_ITERATIONS = 2
# A member's estimate is shrunk as if it had this many more ratings, all average.
_SHRINKAGE = 5
_BIAS_SCALE, _CORRELATION = 0.4, 0.7


def rough_fit(data: Ratings, n_factors: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Rating ≈ tau_a·z_a + tau_b·z_b + s·z_u·z_v, from shrunken means and a randomised SVD."""
    user, item, domain = data.pairs.user, data.pairs.item, data.pairs.domain
    rating = data.rating - np.bincount(domain, data.rating)[domain] / np.bincount(domain)[domain]
    per_user, per_item = np.bincount(user), np.bincount(item)
    user_bias = np.bincount(user, rating) / (per_user + _SHRINKAGE)
    item_bias = np.bincount(item, rating - user_bias[user]) / (per_item + _SHRINKAGE)
    left_over = rating - user_bias[user] - item_bias[item]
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
    tau = np.array(_BIAS_SCALE)
    biases = {"z_a": user_bias / tau, "z_b": item_bias / tau, "tau_a": tau, "tau_b": tau}
    return biases | {"s": scale, "z_u": users, "z_v": items}


def rough_fit_by_domain(
    data: Ratings, n_factors: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """`rough_fit` as the first layer of correlated users, so that domains order factors alike.

    A chain can hardly change a correlation's sign, so each starts with that of the users' means.
    """
    rough, n_domains = rough_fit(data, n_factors, rng), len(data.domains)
    rows = pd.DataFrame({"user": data.pairs.user, "domain": data.pairs.domain, "y": data.rating})
    means = rows.pivot_table("y", "user", "domain").reindex(columns=range(n_domains))
    signs = np.where(means.corr().iloc[means.count().argmax()] < 0, -1, 1)
    R = _CORRELATION * np.outer(signs, signs) + (1 - _CORRELATION) * np.eye(n_domains)
    root, first = np.linalg.cholesky((n_domains + SPARE_FREEDOM) * R), np.eye(n_domains)[0]
    users = {name: np.einsum("i...,e->ie...", rough[name], first) for name in ("z_u", "z_a")}
    return rough | users | {"below": np.tril(root, -1), "diagonal": np.diag(root) ** 2}
