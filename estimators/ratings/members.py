"""Posterior draws of the users or items in some rows, whether or not the fit has met them."""

import numpy as np
import xarray as xr


def stacked(draws: xr.Dataset, most: int | None = None) -> dict[str, np.ndarray]:
    """Each variable with chains and draws on one first axis, thinned to about `most` in all."""
    total = draws.sizes["chain"] * draws.sizes["draw"]
    step = 1 if most is None else -(-total // most)
    thinned = {str(name): each.to_numpy()[:, ::step] for name, each in draws.data_vars.items()}
    # Contiguous, or else `take` would copy the whole array for every batch of rows.
    return {
        name: np.ascontiguousarray(each, np.float32).reshape(
            each.shape[0] * each.shape[1], *each.shape[2:]
        )
        for name, each in thinned.items()
    }


def standard_normals(
    values: np.ndarray, member: np.ndarray, seed: tuple[int, ...] | None
) -> np.ndarray:
    """`values[:, member]`, of a variable with a Normal(0, 1) prior.

    A new member gets 0, or with `seed` prior draws of its own, the same whenever it is asked for.
    """
    found = values.take(member, axis=1, mode="clip")
    new = np.flatnonzero(member >= values.shape[1])
    found[:, new] = 0
    if seed is not None:
        for row in new:
            rng = np.random.default_rng([*seed, member[row]])
            found[:, row] = rng.standard_normal(found[:, row].shape)
    return found


def per_domain(values: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """`values[:, domain]`. A new domain is like each known one in turn, draw by draw."""
    n_draws, n_domains = values.shape[:2]
    borrowed = values[np.arange(n_draws), np.arange(n_draws) % n_domains]
    return np.concatenate([values, borrowed[:, None]], axis=1).take(domain, axis=1, mode="clip")
