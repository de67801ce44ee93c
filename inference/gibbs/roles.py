"""The parts that a model's variables may play, and the check that its graph agrees with them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.graph.replace import clone_replace
from scipy import special, stats

from bayes_transfer.inference.gibbs.priors import UnsupportedModel, fixed_parameters
from bayes_transfer.inference.graphs import graph_signature

STANDARD = ("user_bias", "item_bias", "user_factors", "item_factors")
SCALES = ("user_bias_scale", "item_bias_scale", "factor_scale", "noise")
GAUSSIAN = ("intercept", "user_mean", "item_mean")
PER_RATING = ("user", "item", "domain")
FEEDBACK = {"power": 1.0, "is_binary": False, "has_biases": True}
_ALWAYS_FREE = (*STANDARD, *SCALES, "intercept", "user_mean", "log_shape", "user_weight")

# A Wishart with this many more degrees of freedom than domains has LKJ(2) correlations.
SPARE_FREEDOM = 3
_ROWS_CHECKED = 100
_CHECKED_GRAPHS: LRUCache[Hashable, bool] = LRUCache(maxsize=64)


def covariance_root(below: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a Wishart matrix with mean I, from Bartlett's variables."""
    n_domains = diagonal.shape[-1]
    root = np.tril(below, -1) + np.sqrt(diagonal)[..., None] * np.eye(n_domains, dtype=below.dtype)
    return root / (n_domains + SPARE_FREEDOM) ** 0.5


def variables_by_role(
    model: pm.Model, roles: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's free variables, and its data."""
    variables = {role: model[name] for name, role in roles.items() if name in model}
    if "root_below" in variables:
        free, data = [*_ALWAYS_FREE, "root_below", "root_diagonal"], [*PER_RATING]
    else:
        free, data = [*_ALWAYS_FREE, "item_mean"], [*PER_RATING, "item_domain"]
        data += [role for role in FEEDBACK if role in variables]
    if len(model.observed_RVs) == 1:
        variables["rating"] = model.rvs_to_values[model.observed_RVs[0]]
    if missing := [role for role in (*free, *data, "rating") if role not in variables]:
        raise UnsupportedModel(f"it is for factorisations, and Structure.roles lacks {missing}")
    if set(model.free_RVs) != {variables[role] for role in free}:
        raise UnsupportedModel(f"its free variables must be those with the roles {free}")
    if model.deterministics or len(model.observed_RVs + model.potentials) != 1:
        raise UnsupportedModel("it takes one likelihood, and no Potential or Deterministic besides")
    return (
        {role: variables[role] for role in free},
        {role: variables[role] for role in (*data, "rating")},
    )


def require_wishart(diagonal: Any, n_domains: int) -> None:
    freedoms = n_domains + SPARE_FREEDOM - np.arange(n_domains)
    if isinstance(diagonal.owner.op, pm.Gamma):
        shape, scale = fixed_parameters(diagonal)
        if np.allclose(shape, freedoms / 2) and np.allclose(scale, 2):
            return
    raise UnsupportedModel(f"it needs the prior ChiSquared({freedoms}) on {diagonal.name!r}")


def require_likelihood(
    model: pm.Model,
    free: Mapping[str, Any],
    data: Mapping[str, Any],
    shapes: Mapping[str, tuple[int, ...]],
    values: Mapping[str, np.ndarray],
) -> None:
    """Compare the graph with the model that the kernels sample, once, at a random point."""
    weight, (term,) = free["user_weight"], model.observed_RVs + model.potentials
    wrong_weight = UnsupportedModel(f"it needs the prior Gamma(ν, ν) on {weight.name!r}")
    if not isinstance(weight.owner.op, pm.Gamma):
        raise wrong_weight
    outputs = [term, *weight.owner.op.dist_params(weight.owner)]
    graph = graph_signature([*outputs, *free.values(), *data.values()])[0]
    key = (graph, *(values[role].tobytes() for role in FEEDBACK))
    if key in _CHECKED_GRAPHS:
        return
    if model.observed_RVs:
        outputs[0] = pm.logp(term, data["rating"], warn_rvs=False)
    rng, step = np.random.default_rng(0), 1 + len(values["rating"]) // _ROWS_CHECKED
    at = {role: rng.uniform(0.5, 1.5, shapes[role]) for role in free}
    at |= {role: values[role][::step] for role in (*PER_RATING, "rating")}
    constants = {{**free, **data}[role]: pt.as_tensor(value) for role, value in at.items()}
    found, shape, scale = pm.draw(clone_replace(outputs, constants), mode="FAST_COMPILE")
    if not (np.allclose(shape, np.exp(at["log_shape"])) and np.allclose(shape * scale, 1)):
        raise wrong_weight
    if not np.allclose(found.sum(), _log_likelihood({**values, **at}).sum(), rtol=1e-7):
        raise UnsupportedModel(f"{term.name!r} is not the factorisation that its roles describe")
    _CHECKED_GRAPHS[key] = True


def _log_likelihood(at: Mapping[str, np.ndarray]) -> np.ndarray:
    i, j, d, rating = (at[role] for role in (*PER_RATING, "rating"))
    z_a, z_u, v = at["user_bias"][i], at["user_factors"][i], at["item_factors"][j]
    if "root_below" in at:
        rows = covariance_root(at["root_below"], at["root_diagonal"])[d]
        z_a, z_u = np.vecdot(rows, z_a), np.vecdot(rows[:, None], z_u.mT)
    else:
        v = v + at["item_mean"][at["item_domain"][j]]
    u = at["user_mean"] + at["factor_scale"] * z_u
    biases = at["user_bias_scale"] * z_a + at["item_bias_scale"] * at["item_bias"][j]
    mean, noise = (
        at["intercept"][d] + at["has_biases"][d] * biases + np.vecdot(u, v),
        at["noise"][d],
    )
    return at["power"][d] * np.where(
        at["is_binary"][d],
        special.log_expit((2 * rating - 1) * mean / noise),
        stats.norm.logpdf(rating, mean, noise / np.sqrt(at["user_weight"][i])),
    )
