"""Read a model's priors and likelihood from its graph, as float32 functions of its variables."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor.graph.traversal import ancestors, explicit_graph_inputs

from bayes_transfer.inference.cvb.evaluation import as_function
from bayes_transfer.inference.cvb.form import LOGARITHM, POLYNOMIAL, refuse, require_form
from bayes_transfer.inference.cvb.rebuilding import rebuilt_on

DIRICHLET, BETA, GAMMA, POINT = "dirichlet", "beta", "gamma", "point"
SIMPLEXES = (DIRICHLET, BETA)

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Variable:
    """A free variable. A Beta is a simplex of two entries, on an added last axis.

    `prior` is a simplex's concentration, or a Gamma's shape and rate on a last axis. A point's
    stand-in is unconstrained and begins at `start`; `value` is on the variable's own scale.
    """

    family: str
    stand_in: Any
    prior: Any = None
    start: Any = None
    value: Any = None


def added(parts: Iterable[Arrays]) -> dict[str, np.ndarray]:
    """For each name, the sum of the arrays that have it."""
    total: dict[str, np.ndarray] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total[name] + value if name in total else value
    return total


def read_model(
    model: pm.Model, known: Arrays, start: Arrays
) -> tuple[dict[str, Variable], dict[str, Any]]:
    """The free variables that are not `known`, and the log density's other terms, both by name.

    A point's prior is a term under its own name.
    """
    free = [rv for rv in model.free_RVs if rv.name not in known]
    fixed = {model[name]: value for name, value in known.items()}
    terms = {each.name: each for each in model.potentials}
    terms |= {rv.name: _observed_term(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs}
    families = _families(model, free, terms.values())
    shapes = dict(zip(free, as_function([], get_symbolic_rv_shapes(free))(), strict=True))
    collapsed = {
        rv: pt.tensor(rv.name, dtype="float32", shape=(*shapes[rv], *[2] * (family == BETA)))
        for rv, family in families.items()
        if family != POINT
    }
    variables: dict[str, Variable] = {}
    stand_ins = dict(collapsed)
    for rv in (rv for rv in free if rv not in collapsed):
        given = start.get(rv.name)
        first = support_point(rv) if given is None else np.broadcast_to(given, shapes[rv])
        variables[rv.name], terms[rv.name] = _point(model, rv, first, variables, stand_ins, fixed)

    priors = [_prior(rv, families[rv]) for rv in collapsed]
    expressions = rebuilt_on(stand_ins, [*priors, *terms.values()], fixed)
    for (rv, stand_in), prior in zip(collapsed.items(), expressions, strict=False):
        require_form(prior, collapsed.values(), POLYNOMIAL, f"the prior of {rv.name!r}")
        variables[rv.name] = Variable(families[rv], stand_in, prior)
    terms = dict(zip(terms, expressions[len(priors) :], strict=True))
    for name, term in terms.items():
        what = "the prior of" if name in variables else "the likelihood"
        require_form(term, collapsed.values(), LOGARITHM, f"{what} {name!r}")
    return {rv.name: variables[rv.name] for rv in free}, terms


def _families(model: pm.Model, free: list[Any], terms: Collection[Any]) -> dict[Any, str]:
    """A Gamma keeps its own update if its prior is fixed and it enters only concentrations."""
    if discrete := [rv.name for rv in free if not rv.dtype.startswith("float")]:
        refuse(f"{discrete[0]!r} is discrete, and must be summed out")
    others = [rv for rv in free if _name(rv) not in SIMPLEXES]
    parents = {rv: set(ancestors(rv.owner.inputs, model.free_RVs)) for rv in others}
    elsewhere = set(ancestors(terms, model.free_RVs)).union(*parents.values())
    points = {
        rv
        for rv in others
        if _name(rv) != GAMMA or rv in elsewhere or not parents[rv].isdisjoint(free)
    }
    return {rv: POINT if rv in points else _name(rv) for rv in free}


def _point(
    model: pm.Model,
    rv: Any,
    first: Any,
    earlier: Mapping[str, Variable],
    stand_ins: dict[Any, Any],
    fixed: Mapping[Any, Any],
) -> tuple[Variable, Any]:
    """A point that begins at `first`, and its log prior. Its stand-ins are added to the others."""
    transform, free, inputs = model.rvs_to_transforms[rv], model.rvs_to_values[rv], rv.owner.inputs
    first, value, log_prior = pt.as_tensor(first, dtype=rv.dtype), free, pm.logp(rv, rv).sum()
    if transform is not None:
        first, value = transform.forward(first, *inputs), transform.backward(free, *inputs)
        log_prior += transform.log_jac_det(free, *inputs).sum()
    start = _at_start(rebuilt_on(stand_ins, [first], fixed)[0], earlier)
    stand_ins[free] = pt.tensor(rv.name, dtype="float32", shape=start.shape)
    (stand_ins[rv],) = rebuilt_on(stand_ins, [value], fixed)
    return Variable(POINT, stand_ins[free], start=start, value=stand_ins[rv]), log_prior


def _at_start(expression: Any, points: Mapping[str, Variable]) -> np.ndarray:
    """The expression with points at their starts, and each simplex at its centre."""
    inputs = list(explicit_graph_inputs([expression]))
    values = [
        points[each.name].start
        if each.name in points
        else np.full(each.type.shape, 1 / (1, *each.type.shape)[-1], np.float32)
        for each in inputs
    ]
    return as_function(inputs, [expression])(*values)[0].astype(np.float32)


def _name(rv: Any) -> Any:
    return getattr(rv.owner.op, "name", None)


def _prior(rv: Any, family: str) -> Any:
    first, *second = rv.owner.op.dist_params(rv.owner)
    if family == DIRICHLET:
        return first
    rate_or_beta = 1 / second[0] if family == GAMMA else second[0]
    return pt.stack(pt.broadcast_arrays(first, rate_or_beta), axis=-1)


def _observed_term(rv: Any, observed: Any) -> Any:
    if _name(rv) not in ("categorical", "multinomial"):
        return pm.logp(rv, observed)
    p = rv.owner.op.dist_params(rv.owner)[-1]
    if _name(rv) == "multinomial":
        return observed * pt.log(p)
    rows = [
        pt.shape_padright(pt.arange(p.shape[axis]), p.ndim - 2 - axis) for axis in range(p.ndim - 1)
    ]
    return pt.log(p[(*rows, observed.astype("int64"))])
