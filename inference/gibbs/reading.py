"""Read a Gaussian factorisation's data and priors from its PyMC graph, or say why Gibbs cannot."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.pytensorf import find_rng_nodes
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.tensor.elemwise import DimShuffle

from bayes_transfer.inference.gibbs.scalars import GRID
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side, cells_of
from bayes_transfer.inference.graphs import graph_signature

STANDARD = ("user_bias", "item_bias", "user_factors", "item_factors")
GAUSSIAN = ("intercept", "user_mean", "item_mean")
SCALES = ("user_bias_scale", "item_bias_scale", "factor_scale", "noise")
FREE = (*STANDARD, *GAUSSIAN, *SCALES, "log_shape", "user_weight")
PER_RATING = ("user", "item", "domain")
ROLES = (*FREE, *PER_RATING, "item_domain")

# With less noise than this, single precision cannot solve for a member with few ratings.
LEAST_NOISE = 0.02
_ROWS_CHECKED = 100
_TABLES: LRUCache[Hashable, np.ndarray] = LRUCache(maxsize=64)
_CHECKED_GRAPHS: LRUCache[Hashable, bool] = LRUCache(maxsize=64)


class UnsupportedModel(ValueError):
    """Gibbs sampling would not draw from this model's posterior."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Gibbs cannot fit this model: {reason}. Use inference='nuts' or 'advi'.")


@dataclass(frozen=True)
class Factorisation:
    """A model's ratings, and by role its variables' names, shapes and priors."""

    names: dict[str, str]
    shapes: dict[str, tuple[int, ...]]
    gaussians: dict[str, tuple[np.ndarray, np.ndarray]]
    tables: dict[str, np.ndarray]
    user_cells: Cells
    item_cells: Cells
    item_domain: np.ndarray

    @classmethod
    def read(cls, model: pm.Model, roles: Mapping[str, str]) -> Self:
        variables = _variables_by_role(model, roles)
        shapes = {role: _shape(model, variables[role]) for role in FREE}
        for role in STANDARD:
            centre, precision = _gaussian(variables[role], ())
            if centre.any() or (precision != 1).any():
                raise UnsupportedModel(f"it needs a Normal(0, 1) prior on {variables[role].name!r}")
        gaussians = {role: _gaussian(variables[role], shapes[role]) for role in GAUSSIAN}
        tables = {
            role: _table(variables[role], shapes[role], is_scale=role in SCALES)
            for role in (*SCALES, "log_shape")
        }
        tables["noise"][:, np.log(LEAST_NOISE) > GRID] = -np.inf
        for role, table in tables.items():
            if (np.isfinite(table).sum(axis=1) < 3).any():
                name = variables[role].name
                raise UnsupportedModel(f"the prior on {name!r} is too narrow or too extreme")
        user, item, domain, item_domain = (
            _value(variables[role]) for role in (*PER_RATING, "item_domain")
        )
        _require_within(
            (user, shapes["user_bias"]),
            (item, shapes["item_bias"]),
            (domain, shapes["noise"]),
            (item_domain, shapes["noise"]),
        )
        _require_likelihood(model.observed_RVs[0], variables, shapes)
        rating = _value(model.rvs_to_values[model.observed_RVs[0]])
        return cls(
            names={role: variables[role].name for role in FREE},
            shapes=shapes,
            gaussians=gaussians,
            tables=tables,
            user_cells=cells_of(user, item, domain, rating, shapes["noise"][0]),
            item_cells=cells_of(item, user, domain, rating, shapes["noise"][0]),
            item_domain=item_domain.astype(np.uint32),
        )

    @property
    def n_ratings(self) -> int:
        return len(self.user_cells.rating)

    def state(self, start: Mapping[str, np.ndarray]) -> tuple[Side, Side, Domains]:
        """The kernels' arrays, at the given start values and elsewhere at the priors' modes."""
        values = {role: np.zeros(self.shapes[role]) for role in STANDARD}
        values |= {role: centre for role, (centre, _) in self.gaussians.items()}
        values |= {role: start[name] for role, name in self.names.items() if name in start}
        for role, table in self.tables.items():
            point = _supported(table, values.get(role), is_scale=role in SCALES)
            values[role] = np.exp(point) if role in SCALES else point
        n_users = self.shapes["user_bias"][0]
        intercept_centre, intercept_precision = self.gaussians["intercept"]
        return (
            self._side("user", values, values["factor_scale"], np.zeros(n_users, np.uint32)),
            self._side("item", values, np.ones_like(values["factor_scale"]), self.item_domain),
            Domains(
                np.array(values["intercept"], float),
                values["noise"],
                values["log_shape"],
                intercept_centre,
                intercept_precision,
                self.tables["noise"],
                self.tables["log_shape"],
            ),
        )

    def _side(
        self, who: str, values: Mapping[str, np.ndarray], scales: np.ndarray, group: np.ndarray
    ) -> Side:
        scale = np.append(values[f"{who}_bias_scale"], scales)
        standardised = np.vstack([values[f"{who}_bias"], values[f"{who}_factors"].T])
        mean, centre, precision = (
            np.ascontiguousarray(np.pad(np.atleast_2d(each).T, ((1, 0), (0, 0))), float)
            for each in (values[f"{who}_mean"], *self.gaussians[f"{who}_mean"])
        )
        return Side(
            deviation=np.ascontiguousarray(standardised * scale[:, None], np.float32),
            mean=mean,
            scale=scale,
            weight=np.ones(len(group), np.float32),
            group=group,
            mean_centre=centre,
            mean_precision=precision,
            scale_prior=np.vstack([self.tables[f"{who}_bias_scale"], self.tables["factor_scale"]]),
        )


def can_fit(model: pm.Model, roles: Mapping[str, str]) -> bool:
    """Whether the model, with its priors, has the form that Gibbs samples."""
    try:
        Factorisation.read(model, roles)
    except UnsupportedModel:
        return False
    return True


def _variables_by_role(model: pm.Model, roles: Mapping[str, str]) -> dict[str, Any]:
    variables = {role: model[name] for name, role in roles.items() if name in model}
    if missing := [role for role in ROLES if role not in variables]:
        raise UnsupportedModel(f"it is for factorisations, and Structure.roles lacks {missing}")
    if set(model.free_RVs) != {variables[role] for role in FREE}:
        raise UnsupportedModel(f"its free variables must be those with the roles {list(FREE)}")
    if model.potentials or model.deterministics or len(model.observed_RVs) != 1:
        raise UnsupportedModel("it takes one observed variable, and no Potential or Deterministic")
    return variables


def _shape(model: pm.Model, variable: Any) -> tuple[int, ...]:
    dims = model.named_vars_to_dims.get(variable.name, ())
    if len(dims) != variable.ndim:
        raise UnsupportedModel(f"{variable.name!r} needs named dims")
    return tuple(int(_value(model.dim_lengths[dim])) for dim in dims)


def _gaussian(variable: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The prior's mean and precision."""
    if not isinstance(variable.owner.op, pm.Normal):
        raise UnsupportedModel(f"it needs a Normal prior on {variable.name!r}")
    centre, sd = _fixed_parameters(variable)
    zeros = np.zeros(shape)
    return centre + zeros, 1 / (sd + zeros) ** 2


def _table(variable: Any, shape: tuple[int, ...], is_scale: bool) -> np.ndarray:
    """The log prior on `GRID`, of each entry or of a scale's logarithm, as entries × grid."""
    parameters = _fixed_parameters(variable)
    key = (variable.owner.op, shape, is_scale, *(each.tobytes() for each in parameters))
    if variable.owner.op.ndim_supp:
        raise UnsupportedModel(f"it needs independent priors on the entries of {variable.name!r}")
    if key not in _TABLES:
        points = (np.exp(GRID) if is_scale else GRID)[:, None]
        with np.errstate(all="ignore"):
            density = _value(pm.logp(variable, points)).T + is_scale * GRID
        _TABLES[key] = np.where(np.isfinite(density), density, -np.inf)
    return np.array(np.broadcast_to(_TABLES[key], (int(np.prod(shape)), len(GRID))), order="C")


def _supported(table: np.ndarray, wanted: np.ndarray | None, is_scale: bool) -> np.ndarray:
    """For each entry, the point inside its prior's support nearest the wanted one, or the mode."""
    if wanted is None:
        goal = GRID[table.argmax(axis=1)]
    else:
        goal = np.ravel(np.log(wanted) if is_scale else wanted)
    inside = np.isfinite(table[:, :-2] + table[:, 2:])
    distance = np.where(inside, np.abs(GRID[1:-1] - goal[:, None]), np.inf)
    return GRID[1 + distance.argmin(axis=1)]


def _fixed_parameters(variable: Any) -> list[np.ndarray]:
    parameters = variable.owner.op.dist_params(variable.owner)
    if find_rng_nodes(parameters):
        raise UnsupportedModel(f"the prior on {variable.name!r} depends on other variables")
    return [_value(parameter) for parameter in parameters]


def _require_within(*indexes: tuple[np.ndarray, tuple[int, ...]]) -> None:
    # The kernels do not check their indexes.
    if any(index.min() < 0 or index.max() >= size for index, (size,) in indexes):
        raise ValueError("An index of a user, item or domain lies outside its dim.")


def _require_likelihood(
    observed: Any, variables: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """Compare the graph with the model that the kernels sample, once, at a random point."""
    weight = variables["user_weight"]
    wrong_weight = UnsupportedModel(f"it needs the prior Gamma(ν, ν) on {weight.name!r}")
    if not isinstance(weight.owner.op, pm.Gamma):
        raise wrong_weight
    if not isinstance(observed.owner.op, pm.Normal):
        raise UnsupportedModel(f"it needs a Normal likelihood for {observed.name!r}")
    outputs = [each for rv in (observed, weight) for each in rv.owner.op.dist_params(rv.owner)]
    key = graph_signature([*outputs, *(variables[role] for role in ROLES)])[0]
    if key in _CHECKED_GRAPHS:
        return
    rng = np.random.default_rng(0)
    at: dict[str, Any] = {role: rng.uniform(0.5, 1.5, shapes[role]) for role in FREE}
    at |= {role: _value(variables[role])[:_ROWS_CHECKED] for role in PER_RATING}
    constants = {variables[role]: pt.as_tensor(value) for role, value in at.items()}
    mean, sd, shape, scale = pm.draw(clone_replace(outputs, constants), mode="FAST_COMPILE")

    i, j, d = (at[role] for role in PER_RATING)
    u = at["user_mean"] + at["factor_scale"] * at["user_factors"][i]
    v = at["item_mean"][_value(variables["item_domain"])[j]] + at["item_factors"][j]
    a, b = at["user_bias_scale"] * at["user_bias"][i], at["item_bias_scale"] * at["item_bias"][j]
    if not (np.allclose(shape, np.exp(at["log_shape"])) and np.allclose(shape * scale, 1)):
        raise wrong_weight
    if not (
        np.allclose(mean, at["intercept"][d] + a + b + (u * v).sum(axis=1))
        and np.allclose(sd, at["noise"][d] / np.sqrt(at["user_weight"][i]))
    ):
        raise UnsupportedModel(
            f"{observed.name!r} is not the factorisation that its roles describe"
        )
    _CHECKED_GRAPHS[key] = True


def _value(variable: Any) -> np.ndarray:
    """Its value, without compiling anything if it is data."""
    if isinstance(variable, SharedVariable):
        return np.asarray(variable.get_value(borrow=True))
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    operation = variable.owner.op
    if isinstance(operation, DimShuffle) and operation.is_left_expand_dims:
        return _value(variable.owner.inputs[0])
    return np.asarray(pm.draw(variable, random_seed=0, mode="FAST_COMPILE"))
