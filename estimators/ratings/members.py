"""Posterior draws of the users or items in some rows, whether or not the fit has met them."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from bayes_transfer.estimators.ratings.encoding import Pairs
from bayes_transfer.inference.draws import flat_values

# Variables by name, with draws along their first axis.
type Values = dict[str, np.ndarray]


def stacked(draws: xr.Dataset, most: int | None = None) -> Values:
    """Each variable with chains and draws on one first axis, thinned to about `most` in all."""
    total = draws.sizes["chain"] * draws.sizes["draw"]
    step = 1 if most is None else -(-total // most)
    thinned = flat_values(draws.isel(draw=slice(None, None, step)))
    return {name: each.astype(np.float32, copy=False) for name, each in thinned.items()}


def by_chain(quantities: Callable[[Values], Values]) -> Callable[[xr.Dataset], xr.Dataset]:
    """A function of stacked draws, as one of datasets. Each quantity is a number or a vector."""

    def of_dataset(draws: xr.Dataset) -> xr.Dataset:
        found = {}
        for name, each in quantities(stacked(draws)).items():
            shape = (draws.sizes["chain"], draws.sizes["draw"], *each.shape[1:])
            found[name] = ("chain", "draw", f"{name}_entry")[: len(shape)], each.reshape(shape)
        return xr.Dataset(found)

    return of_dataset


def standard_normals(
    values: np.ndarray, member: np.ndarray, seed: int | None = None, stream: int = 0
) -> np.ndarray:
    """`values[:, member]`, of a variable with a Normal(0, 1) prior and its own `stream`.

    A new member gets 0, or with `seed` prior draws of its own, the same whenever it is asked for.
    """
    found = values[:, member.clip(max=values.shape[1] - 1)]
    new = np.flatnonzero(member >= values.shape[1])
    found[:, new] = 0
    if seed is not None:
        for row in new:
            rng = np.random.default_rng([seed, stream, member[row]])
            found[:, row] = rng.standard_normal(found[:, row].shape)
    return found


def only_members_of(p: Values, pairs: Pairs, seed: int | None) -> tuple[Values, Pairs]:
    """The draws with one user and one item for each pair, and the pairs' positions among those.

    With `seed` new users and items are drawn from their populations, and are no longer new.
    """
    members = {"z_u": pairs.user, "z_a": pairs.user, "z_v": pairs.item, "z_b": pairs.item}
    found = {
        name: standard_normals(p[name], member, seed, stream)
        for stream, (name, member) in enumerate(members.items())
    }
    is_new = pairs.user >= p["z_a"].shape[1], pairs.item >= p["z_b"].shape[1]
    found["w"] = np.where(is_new[0], p["new_w"][:, None], standard_normals(p["w"], pairs.user))
    user, item = (np.arange(len(pairs)) + len(pairs) * (new & (seed is None)) for new in is_new)
    return p | found, Pairs(user, item, pairs.domain)


def tastes(p: Values, user: np.ndarray) -> np.ndarray:
    """u of users who have one for all domains, as draws × users × factors."""
    return p["mu_u"][:, None] + p["s"][:, None] * standard_normals(p["z_u"], user)


def traits(p: Values, item: np.ndarray, home: np.ndarray) -> np.ndarray:
    """v, as draws × items × factors."""
    return per_domain(p["mu_v"], home) + standard_normals(p["z_v"], item)


def main_scales(s: np.ndarray) -> Values:
    """What the data identify of the factors' scales: the weakest pass for noise."""
    total = {"total_s": np.linalg.norm(s, axis=1)} if s.size else {}
    return {"largest_s": -np.sort(-s)[:, :2], **total}


def per_domain(values: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """`values[:, domain]`. A new domain is like each known one in turn, draw by draw."""
    n_draws, n_domains = values.shape[:2]
    borrowed = values[np.arange(n_draws), np.arange(n_draws) % n_domains]
    return np.concatenate([values, borrowed[:, None]], axis=1).take(domain, axis=1, mode="clip")
