"""Read priors and data from a PyMC graph, in the forms that the kernels take."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
from cachetools import LRUCache
from pymc.pytensorf import find_rng_nodes
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import DimShuffle

from bayes_transfer.inference.gibbs.scalars import GRID

_TABLES: LRUCache[Hashable, np.ndarray] = LRUCache(maxsize=64)


class UnsupportedModel(ValueError):
    """Gibbs sampling would not draw from this model's posterior."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Gibbs cannot fit this model: {reason}. Use inference='nuts' or 'advi'.")


def gaussian_prior(variable: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The prior's mean and precision."""
    if not isinstance(variable.owner.op, pm.Normal):
        raise UnsupportedModel(f"it needs a Normal prior on {variable.name!r}")
    centre, sd = fixed_parameters(variable)
    zeros = np.zeros(shape)
    return centre + zeros, 1 / (sd + zeros) ** 2


def prior_table(variable: Any, shape: tuple[int, ...], is_scale: bool) -> np.ndarray:
    """The log prior on `GRID`, of each entry or of a scale's logarithm, as entries × grid."""
    parameters = fixed_parameters(variable)
    key = (variable.owner.op, shape, is_scale, *(each.tobytes() for each in parameters))
    if variable.owner.op.ndim_supp:
        raise UnsupportedModel(f"it needs independent priors on the entries of {variable.name!r}")
    if key not in _TABLES:
        points = (np.exp(GRID) if is_scale else GRID)[:, None]
        with np.errstate(all="ignore"):
            density = value_of(pm.logp(variable, points)).T + is_scale * GRID
        _TABLES[key] = np.where(np.isfinite(density), density, -np.inf)
    return np.array(np.broadcast_to(_TABLES[key], (int(np.prod(shape)), len(GRID))), order="C")


def supported(table: np.ndarray, wanted: np.ndarray | None, is_scale: bool) -> np.ndarray:
    """For each entry, the point inside its prior's support nearest the wanted one, or the mode."""
    if wanted is None:
        goal = GRID[table.argmax(axis=1)]
    else:
        goal = np.ravel(np.log(wanted) if is_scale else wanted)
    inside = np.isfinite(table[:, :-2] + table[:, 2:])
    distance = np.where(inside, np.abs(GRID[1:-1] - goal[:, None]), np.inf)
    return GRID[1 + distance.argmin(axis=1)]


def fixed_parameters(variable: Any) -> list[np.ndarray]:
    parameters = variable.owner.op.dist_params(variable.owner)
    if find_rng_nodes(parameters):
        raise UnsupportedModel(f"the prior on {variable.name!r} depends on other variables")
    return [value_of(parameter) for parameter in parameters]


def value_of(variable: Any) -> np.ndarray:
    """Its value, without compiling anything if it is data."""
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True))
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    operation = variable.owner.op
    if isinstance(operation, DimShuffle) and operation.is_left_expand_dims:
        return value_of(variable.owner.inputs[0])
    return np.asarray(pm.draw(variable, random_seed=0, mode="FAST_COMPILE"))
