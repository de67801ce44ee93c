"""Hand one model's posterior to another as its prior, through a Gaussian summary."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.backends.arviz import find_observations

from bayes_transfer.blocks.normal_hierarchy import normal_child
from bayes_transfer.inference.density import Density
from bayes_transfer.inference.draws import flat_draws

WEIGHT = "source_weight"
_MOST_DRAWS, _PROBES = 4000, 50
# With fewer draws than this for each parameter, the correlations are shrunk towards none.
_DRAWS_PER_PARAMETER = 10


@dataclass(frozen=True)
class Handover:
    """A posterior as N(`mean`, `covariance`) on the unconstrained scale, worth so many `rows`."""

    shapes: dict[str, tuple[int, ...]]
    mean: np.ndarray
    covariance: np.ndarray
    rows: float

    @classmethod
    def of(cls, model: pm.Model, draws: xr.Dataset, names: Collection[str], rows: float) -> Self:
        """The summary of these free variables of the model."""
        density, free = Density(model), [each.name for each in model.free_RVs]
        chosen = np.repeat(np.isin(free, list(names)), np.diff(density.offsets))
        points = _points(density, draws, free, _MOST_DRAWS)[:, chosen]
        covariance = np.atleast_2d(np.cov(points.T))
        trust = min(1, len(points) / (_DRAWS_PER_PARAMETER * len(covariance)))
        covariance = trust * covariance + np.diag(
            (1 - trust + 1e-9) * covariance.diagonal() + 1e-300
        )
        shapes = {n: shape for n, shape in zip(free, density.shapes, strict=True) if n in names}
        return cls(shapes, points.mean(axis=0), covariance, rows)

    def as_prior_of(self, model: pm.Model, weight: float | str) -> pm.Model:
        """The model with N(mean, covariance / weight) for these variables, and no more Jacobian."""
        with model.copy() as handed:
            rows = pm.Data("source_rows", float(max(self.rows, 2)))
            if weight == "auto":
                # From the sources counting as one row to their counting in full.
                kept = pm.Deterministic(WEIGHT, rows ** -pm.Uniform("source_discount", 0, 1))
            else:
                kept = pm.Data(WEIGHT, float(weight))
            said = pm.Data("target_rows", float(n_observations(model))) / rows
            root = pm.Data("source_root", np.linalg.cholesky(self.covariance))
            steps = normal_child("departure", 0, kept**-0.5, 0, said, size=root.shape[:1])
            point = pm.Data("source_mean", self.mean) + root @ steps
            replacements, first = {}, 0
            for name, shape in self.shapes.items():
                positions = first + np.arange(math.prod(shape)).reshape(shape)
                part, variable = point[pm.Data(f"{name}_positions", positions)], handed[name]
                first += positions.size
                if (transform := handed.rvs_to_transforms[variable]) is not None:
                    part = transform.backward(part, *variable.owner.inputs)
                replacements[name] = pt.specify_shape(part, variable.type.shape)
        return pm.do(handed, replacements)


def posterior_as_prior(
    model: pm.Model,
    source: pm.Model,
    idata: xr.DataTree,
    weight: float | str = "auto",
    shared: Collection[str] | None = None,
) -> pm.Model:
    """`model` with the posterior of `source`, whose draws are in `idata`, as its prior.

    Parameters
    ----------
    weight
        Above 0 and at most 1: the share of the source's information to keep. With "auto" it is a
        variable of the new model.
    shared
        The free variables that mean the same in both models; by default all of the source's.
        The rest, such as effects of a source's own groups, keep their priors.
    """
    require_weight(weight, "weight")
    names = [each.name for each in source.free_RVs] if shared is None else list(shared)
    shapes = [_shapes(each) for each in (source, model)]
    for name in names:
        if name not in shapes[0] or shapes[0][name] != shapes[1].get(name):
            raise ValueError(
                f"{name!r} must be a free variable of both models, with the same shape and labels. "
                "Name the variables that they have in common in shared=."
            )
    draws = idata["posterior"].to_dataset()
    require_one_mode(source, draws)
    return Handover.of(source, draws, names, n_observations(source)).as_prior_of(model, weight)


def require_weight(weight: object, name: str) -> None:
    if weight != "auto" and not (isinstance(weight, int | float) and 0 < weight <= 1):
        raise ValueError(f"{name} must be 'auto', or above 0 and at most 1, not {weight!r}.")


def require_one_mode(model: pm.Model, draws: xr.Dataset) -> None:
    """Refuse a posterior whose mean lies in a hole, as it does between modes or inside a ring."""
    density = Density(model)
    points = _points(density, draws, [each.name for each in model.free_RVs], _PROBES)
    if density(points.mean(axis=0))[0] < min(density(point)[0] for point in points) - 1:
        raise ValueError(
            "The source's posterior has several modes, or can be rotated, so no Gaussian can stand "
            "for it. Identify the model, for example by ordering a mixture's components."
        )


def n_observations(model: pm.Model) -> int:
    return sum(np.size(each) for each in find_observations(model).values())


def _points(density: Density, draws: xr.Dataset, free: list[str], at_most: int) -> np.ndarray:
    values = zip(*(flat_draws(draws[name], at_most) for name in free), strict=True)
    return np.array([density.point(dict(zip(free, each, strict=True))) for each in values])


def _shapes(model: pm.Model) -> dict[str, tuple[object, ...]]:
    """Each free variable's shape, and the labels along its dims."""
    shapes = pm.draw([each.shape for each in model.free_RVs], mode="FAST_COMPILE")
    return {
        each.name: (*shape, *map(model.coords.get, model.named_vars_to_dims.get(each.name, ())))
        for each, shape in zip(model.free_RVs, shapes, strict=True)
    }
