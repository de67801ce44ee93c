"""Read a factorisation's data and priors from its PyMC graph, or say why Gibbs cannot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm

from bayes_transfer.inference.gibbs.priors import (
    UnsupportedModel,
    gaussian_prior,
    prior_table,
    supported,
    value_of,
)
from bayes_transfer.inference.gibbs.roles import (
    FEEDBACK,
    GAUSSIAN,
    PER_RATING,
    SCALES,
    STANDARD,
    require_likelihood,
    require_wishart,
    variables_by_role,
)
from bayes_transfer.inference.gibbs.scalars import GRID
from bayes_transfer.inference.gibbs.state import Cells, Domains, Side, both_cells

# With less noise than this, single precision cannot solve for a member with few ratings.
LEAST_NOISE = 0.02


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
    is_binary: np.ndarray
    has_biases: np.ndarray

    @classmethod
    def read(cls, model: pm.Model, roles: Mapping[str, str]) -> Self:
        free, data = variables_by_role(model, roles)
        shapes = {role: _shape(model, variable) for role, variable in free.items()}
        gaussians, tables = _gaussians(free, shapes), _tables(free, shapes)
        values = {role: np.full(shapes["noise"], default) for role, default in FEEDBACK.items()}
        values["item_domain"] = np.zeros(shapes["item_bias"], int)
        values |= {role: value_of(variable) for role, variable in data.items()}
        user, item, domain = (values[role] for role in PER_RATING)
        _require_within(
            (user, shapes["user_bias"]),
            (item, shapes["item_bias"]),
            (domain, shapes["noise"]),
            (values["item_domain"], shapes["noise"]),
        )
        require_likelihood(model, free, data, shapes, values)
        if "root_diagonal" in free:
            require_wishart(free["root_diagonal"], shapes["noise"][0])
            user = domain * shapes["user_bias"][0] + user
        user_cells, item_cells = both_cells(user, item, domain, values["rating"], values["power"])
        return cls(
            names={role: variable.name for role, variable in free.items()},
            shapes=shapes,
            gaussians=gaussians,
            tables=tables,
            user_cells=user_cells,
            item_cells=item_cells,
            item_domain=values["item_domain"].astype(np.uint32),
            is_binary=values["is_binary"].astype(bool),
            has_biases=values["has_biases"].astype(np.float32),
        )

    @property
    def n_ratings(self) -> int:
        return len(self.user_cells.rating)

    @property
    def is_correlated(self) -> bool:
        return "root_below" in self.names

    def state(self, start: Mapping[str, np.ndarray]) -> tuple[Side, Side, Domains]:
        """The kernels' arrays, at the given start values and elsewhere at the priors' modes."""
        values = {role: np.zeros(self.shapes[role]) for role in STANDARD}
        values |= {role: centre for role, (centre, _) in self.gaussians.items()}
        values |= {role: start[name] for role, name in self.names.items() if name in start}
        for role, table in self.tables.items():
            point = supported(table, values.get(role), is_scale=role in SCALES)
            values[role] = np.exp(point) if role in SCALES else point
        one_group = np.zeros(values["user_bias"].size, np.uint32)
        return (
            self._side("user", values, values["factor_scale"], one_group),
            self._side("item", values, np.ones_like(values["factor_scale"]), self.item_domain),
            Domains(
                self.is_binary,
                self.has_biases,
                np.array(values["intercept"], float),
                values["noise"],
                values["log_shape"],
                *self.gaussians["intercept"],
                self.tables["noise"],
                self.tables["log_shape"],
            ),
        )

    def _side(
        self, who: str, values: Mapping[str, np.ndarray], scales: np.ndarray, group: np.ndarray
    ) -> Side:
        scale = np.append(values[f"{who}_bias_scale"], scales)
        bias, factors = values[f"{who}_bias"], values[f"{who}_factors"]
        standardised = np.vstack([bias.T[None], factors.T]).reshape(len(scale), -1)
        mean, centre, precision = (
            np.ascontiguousarray(np.pad(np.atleast_2d(each).T, ((1, 0), (0, 0))), float)
            for each in (values[f"{who}_mean"], *self.gaussians[f"{who}_mean"])
        )
        runs = np.flatnonzero(np.diff(group, prepend=-1, append=-1))
        return Side(
            deviation=np.ascontiguousarray(standardised * scale[:, None], np.float32),
            mean=mean,
            scale=scale,
            weight=np.ones(len(group), np.float32),
            groups=group[runs[:-1]],
            runs=runs.astype(np.uint64),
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


def _shape(model: pm.Model, variable: Any) -> tuple[int, ...]:
    dims = model.named_vars_to_dims.get(variable.name, ())
    if len(dims) != variable.ndim:
        raise UnsupportedModel(f"{variable.name!r} needs named dims")
    return tuple(int(value_of(model.dim_lengths[dim])) for dim in dims)


def _gaussians(
    free: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    for variable in (free[role] for role in (*STANDARD, "root_below") if role in free):
        centre, precision = gaussian_prior(variable, ())
        if centre.any() or (precision != 1).any():
            raise UnsupportedModel(f"it needs a Normal(0, 1) prior on {variable.name!r}")
    no_groups = np.zeros((0, *shapes["factor_scale"]))
    return {
        role: gaussian_prior(free[role], shapes[role]) if role in free else (no_groups, no_groups)
        for role in GAUSSIAN
    }


def _tables(
    free: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    tables = {
        role: prior_table(free[role], shapes[role], is_scale=role in SCALES)
        for role in (*SCALES, "log_shape")
    }
    tables["noise"][:, np.log(LEAST_NOISE) > GRID] = -np.inf
    for role, table in tables.items():
        if (np.isfinite(table).sum(axis=1) < 3).any():
            raise UnsupportedModel(f"the prior on {free[role].name!r} is too narrow or too extreme")
    return tables


def _require_within(*indexes: tuple[np.ndarray, tuple[int, ...]]) -> None:
    # The kernels do not check their indexes.
    if any(index.min() < 0 or index.max() >= shape[0] for index, shape in indexes):
        raise ValueError("An index of a user, item or domain lies outside its dim.")
