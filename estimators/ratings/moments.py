"""The mean and sd of a factorisation's ratings, under each posterior draw."""

from typing import NamedTuple

import numpy as np

from bayes_transfer.blocks.kernels import inlined, kernel
from bayes_transfer.estimators.ratings.encoding import Pairs
from bayes_transfer.estimators.ratings.members import Values
from bayes_transfer.inference.gibbs.vectors import prefetch

_AHEAD = 8


class Draws(NamedTuple):
    """The models' variables. `layers[n, d]` combines a user's layers in domain d."""

    m: np.ndarray
    sigma: np.ndarray
    s: np.ndarray
    mu_u: np.ndarray
    mu_v: np.ndarray
    tau_a: np.ndarray
    tau_b: np.ndarray
    layers: np.ndarray
    z_a: np.ndarray
    z_u: np.ndarray
    z_b: np.ndarray
    z_v: np.ndarray
    w: np.ndarray
    new_w: np.ndarray


def rating_moments(
    p: Values, pairs: Pairs, home: np.ndarray, is_binary: np.ndarray, has_biases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The standardised mean and sd, as draws × pairs. `p` has the fields of `Draws`.

    New users and items add their populations' variance. A binary pair's log odds are mean / sd.
    """
    (n_draws, n_users), n_layers = p["w"].shape, p["layers"].shape[-1]
    p = p | {
        "z_a": p["z_a"].reshape(n_draws, n_users, n_layers),
        "z_u": p["z_u"].reshape(n_draws, n_users, n_layers, p["s"].shape[1]),
    }
    draws = Draws(*(np.require(p[name], np.float32, ["C", "W"]) for name in Draws._fields))
    rows = np.array([pairs.user, pairs.item, pairs.domain, home, is_binary, has_biases], np.uint64)
    return _moments(draws, rows)


@kernel(fastmath={"reassoc", "contract"})
def _moments(p: Draws, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_draws, n_users, n_layers, n_factors = p.z_u.shape
    n_domains, n_items = p.m.shape[1], p.z_b.shape[1]
    means, sds = np.empty((n_draws, rows.shape[1])), np.empty((n_draws, rows.shape[1]))
    for n in range(n_draws):
        # A new domain is like each known one in turn.
        turn = np.uint64(n % n_domains)
        for r in range(rows.shape[1]):
            _fetch(p, n, rows, min(r + _AHEAD, rows.shape[1] - 1))
            i, j, d, home = rows[0, r], rows[1, r], rows[2, r], rows[3, r]
            d, home = d if d < n_domains else turn, home if home < n_domains else turn
            is_binary, has_biases = rows[4, r], np.float32(rows[5, r])
            new_user, new_item = i >= n_users, j >= n_items
            i, j = min(i, np.uint64(n_users - 1)), min(j, np.uint64(n_items - 1))
            user, item = np.float32(not new_user), np.float32(not new_item)

            mean, variance = p.m[n, d] + has_biases * item * p.tau_b[n] * p.z_b[n, j], np.float32(0)
            for e in range(n_layers):
                own, common = user * p.layers[n, d, e], np.float32(e == 0)
                mean += has_biases * own * p.tau_a[n] * p.z_a[n, i, e]
                for k in range(n_factors):
                    u = common * p.mu_u[n, k] + own * p.s[n, k] * p.z_u[n, i, e, k]
                    mean += u * (p.mu_v[n, home, k] + item * p.z_v[n, j, k])
            if new_user or new_item:
                variance = _of_newcomers(p, n, (i, j, d, home), user, item, has_biases)

            if is_binary:
                # Averaging a logistic curve over Gaussian log odds nearly just flattens it.
                variance = p.sigma[n, d] ** 2 + np.float32(np.pi / 8) * variance
            else:
                variance += p.sigma[n, d] ** 2 / (p.new_w[n] if new_user else p.w[n, i])
            means[n, r], sds[n, r] = mean, np.sqrt(variance)
    return means, sds


@inlined
def _fetch(p: Draws, n: int, rows: np.ndarray, r: int) -> None:
    """Large draws lie outside the caches, so ask early for those of a later row."""
    _, n_users, n_layers, n_factors = p.z_u.shape
    i, j = n * n_users + np.int64(rows[0, r]), n * p.z_b.shape[1] + np.int64(rows[1, r])
    prefetch(p.w, i)
    prefetch(p.z_a, i * n_layers)
    prefetch(p.z_b, j)
    for end in (0, n_factors - 1):
        prefetch(p.z_u, i * n_layers * n_factors + end)
        prefetch(p.z_v, j * n_factors + end)


@inlined
def _of_newcomers(
    p: Draws, n: int, row: tuple[int, ...], user: float, item: float, has_biases: float
) -> np.float32:
    """The variance of a mean, where `user` and `item` are 0 for a new one and 1 for a known."""
    (i, j, d, home), user_variance = row, 0.0
    for e in range(p.layers.shape[2]):
        user_variance += (1 - user) * p.layers[n, d, e] ** 2
    total = has_biases * (user_variance * p.tau_a[n] ** 2 + (1 - item) * p.tau_b[n] ** 2)
    for k in range(p.s.shape[1]):
        u, u_variance = p.mu_u[n, k], user_variance * p.s[n, k] ** 2
        for e in range(p.layers.shape[2]):
            u += user * p.layers[n, d, e] * p.s[n, k] * p.z_u[n, i, e, k]
        v = p.mu_v[n, home, k] + item * p.z_v[n, j, k]
        total += u_variance * v**2 + (1 - item) * (u**2 + u_variance)
    return np.float32(total)
