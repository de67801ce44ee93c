"""Each variable's factor, as it is before the first sweep."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_transfer.inference.cvb.factors import Gamma, Point, Simplex
from bayes_transfer.inference.cvb.graph import BETA, GAMMA, POINT, Arrays, Variable
from bayes_transfer.inference.cvb.hierarchy import Hierarchy
from bayes_transfer.inference.cvb.likelihood import Likelihood
from bayes_transfer.inference.cvb.places import Place, uniforms
from bayes_transfer.inference.cvb.rebuilding import ones_like

_JITTER = 0.1


def first_factors(
    variables: Mapping[str, Variable],
    likelihood: Likelihood,
    hierarchy: Hierarchy,
    start: Arrays,
    rng: np.random.Generator | None,
    place: Place,
) -> dict[str, Any]:
    """Those without a `start` begin at random; parents, and all without `rng`, at the centre."""
    orders = _orders(variables, likelihood, hierarchy)

    def factor(name: str, variable: Variable) -> Any:
        shape, point = variable.stand_in.type.shape, start.get(name)
        if variable.family == GAMMA:
            return Gamma(variable.prior.data, shape)
        if variable.family == POINT:
            jitter = rng.uniform(-_JITTER, _JITTER, shape) if rng and point is None else 0
            return Point(variable.start + jitter)
        if point is not None:
            point = np.stack([point, 1 - point], axis=-1) if variable.family == BETA else point
        elif rng is None or name in hierarchy.parents:
            point = np.ones((), np.float32)
        else:
            around = np.multiply(place.rows, math.prod(shape[1:]) * (name in place.per_row))
            point = uniforms(rng, math.prod(shape), np.float32, around).reshape(shape)
            point += np.float32(0.01)
        order = orders.get(name, np.arange(len(shape)))
        simplex = Simplex(np.broadcast_to(point, shape), order, hierarchy.rows.get(name))
        if name not in hierarchy.children:
            prior = variable.prior.data
            simplex.set_prior(prior.min() if prior.min() == prior.max() else prior)
        return simplex

    return {name: factor(name, variable) for name, variable in variables.items()}


def _orders(
    variables: Mapping[str, Variable], likelihood: Likelihood, hierarchy: Hierarchy
) -> dict[str, np.ndarray]:
    """Phi's variables are laid out in memory as their gradients arrive from the kernel."""
    ones = {name: ones_like(each.stand_in) for name, each in variables.items()}
    return {
        name: np.argsort(np.negative(gradient.strides), kind="stable")
        for name, gradient in likelihood.through_phis(ones).items()
        if name not in (*likelihood.thetas.names, *hierarchy.rows)
    }
