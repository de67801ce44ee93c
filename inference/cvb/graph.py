"""Read a model's priors and likelihood from its graph, as float32 functions of its variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import view_op
from pytensor.gradient import pullback
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.shape import Shape

from bayes_transfer.inference.cvb.evaluation import as_function
from bayes_transfer.inference.cvb.form import (
    LOGARITHM,
    POLYNOMIAL,
    VIEWS,
    operation,
    refuse,
    require_form,
)

DIRICHLET, BETA, GAMMA = "dirichlet", "beta", "gamma"

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Variable:
    """A free variable. A Beta is a simplex of two entries, on an added last axis.

    `prior` is a simplex's concentration, or a Gamma's shape and rate on a last axis.
    """

    family: str
    stand_in: Any
    prior: Any


class Functions:
    """Some expressions of the variables, and the chain rule through them."""

    def __init__(self, outputs: Sequence[Any], variables: Mapping[str, Variable]) -> None:
        # A view of its own keeps apart the gradients of an expression that is listed twice.
        outputs = [view_op(each) for each in outputs]
        self.names = used_by(outputs, variables)
        inputs = [variables[name].stand_in for name in self.names]
        cotangents = [each.type() for each in outputs]
        gradients = pullback(outputs, inputs, cotangents, (), "ignore") if inputs else []
        self._forward = as_function(inputs, outputs)
        self._backward = as_function([*inputs, *cotangents], gradients)

    def __call__(self, points: Arrays) -> list[np.ndarray]:
        return self._forward(*(points[name] for name in self.names))

    def gradients(self, points: Arrays, cotangents: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        found = self._backward(*(points[name] for name in self.names), *cotangents)
        return dict(zip(self.names, found, strict=True))


def read_model(model: pm.Model, known: Arrays) -> tuple[dict[str, Variable], dict[str, Any]]:
    """The free variables that are not `known`, and the log likelihood's terms, both by name."""
    free = [rv for rv in model.free_RVs if rv.name not in known]
    families = [_family(rv) for rv in free]
    shapes = as_function([], get_symbolic_rv_shapes(free))()
    typed = list(zip(free, families, strict=True))
    stand_ins = [
        pt.tensor(rv.name, dtype="float32", shape=(*shape.tolist(), *[2] * (family == BETA)))
        for (rv, family), shape in zip(typed, shapes, strict=True)
    ]
    terms = {each.name: each for each in model.potentials}
    terms |= {rv.name: _observed_term(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs}
    expressions = _in_float32(
        [*(_prior(rv, family) for rv, family in typed), *terms.values()],
        dict(zip(free, stand_ins, strict=True)),
        {model[name]: value for name, value in known.items()},
    )
    variables = {
        rv.name: Variable(*parts)
        for rv, *parts in zip(free, families, stand_ins, expressions, strict=False)
    }
    terms = dict(zip(terms, expressions[len(free) :], strict=True))
    for name, variable in variables.items():
        require_form(variable.prior, stand_ins, POLYNOMIAL, f"the prior of {name!r}")
        if variable.family == GAMMA and (
            used_by([variable.prior], variables) or name in used_by([*terms.values()], variables)
        ):
            refuse(f"the Gamma {name!r} must have a fixed prior and enter only concentrations")
    for name, term in terms.items():
        require_form(term, stand_ins, LOGARITHM, f"the likelihood {name!r}")
    return variables, terms


def used_by(expressions: Sequence[Any], variables: Mapping[str, Variable]) -> list[str]:
    """The names of the variables on which the expressions depend."""
    inputs = set(ancestors(expressions))
    return [name for name, variable in variables.items() if variable.stand_in in inputs]


def _family(rv: Any) -> str:
    family = getattr(rv.owner.op, "name", None)
    if family not in (DIRICHLET, BETA, GAMMA):
        refuse(f"{rv.name!r} is not a Dirichlet, a Beta or a Gamma variable")
    return family


def _prior(rv: Any, family: str) -> Any:
    first, *second = rv.owner.op.dist_params(rv.owner)
    if family == DIRICHLET:
        return first
    rate_or_beta = 1 / second[0] if family == GAMMA else second[0]
    return pt.stack(pt.broadcast_arrays(first, rate_or_beta), axis=-1)


def _observed_term(rv: Any, observed: Any) -> Any:
    family = getattr(rv.owner.op, "name", None)
    if family not in ("categorical", "multinomial"):
        refuse(f"the observed {rv.name!r} is not Categorical or Multinomial")
    p = rv.owner.op.dist_params(rv.owner)[-1]
    if family == "multinomial":
        return observed * pt.log(p)
    rows = [
        pt.shape_padright(pt.arange(p.shape[axis]), p.ndim - 2 - axis) for axis in range(p.ndim - 1)
    ]
    return pt.log(p[(*rows, observed.astype("int64"))])


def _in_float32(
    outputs: list[Any], stand_ins: Mapping[Any, Any], known: Mapping[Any, Any]
) -> list[Any]:
    """The outputs rebuilt on the stand-ins, with everything else evaluated to constants."""
    betas = {rv: pair for rv, pair in stand_ins.items() if pair.ndim > rv.ndim}
    rebuilt = {**stand_ins, **{rv: pair[..., 0] for rv, pair in betas.items()}}
    complements = {rv: pair[..., 1] for rv, pair in betas.items()}
    varying, nodes = set(stand_ins), []
    for node in toposort(outputs, blockers=[*stand_ins, *known]):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            nodes.append(node)
    needed = dict.fromkeys([*outputs, *(each for node in nodes for each in node.inputs)])
    rebuilt |= _constants([each for each in needed if each not in varying], known)

    for node in nodes:
        inputs = [rebuilt[each] for each in node.inputs]
        output, op = node.outputs[0], operation(node.outputs[0])
        if isinstance(op, VIEWS) and node.inputs[0] in complements:
            complements[output] = op(complements[node.inputs[0]], *inputs[1:])
        if isinstance(op, scalar.Sub) and node.inputs[1] in complements and _is_one(inputs[0]):
            rebuilt[output] = complements[node.inputs[1]] * inputs[0]
            continue
        if isinstance(op, OpFromGraph):
            # An inner graph is fixed to the types that it was built on.
            inputs = [
                old.type.filter_variable(new.astype(old.dtype))
                for new, old in zip(inputs, node.inputs, strict=True)
            ]
        rebuilt.update(zip(node.outputs, _folded(node.op.make_node(*inputs)), strict=True))
    return [rebuilt[each] for each in outputs]


def _folded(node: Any) -> list[Any]:
    """The node's outputs, as constants where they depend on no more than a variable's shape."""
    if isinstance(node.op, Shape) and None not in node.inputs[0].type.shape:
        return [pt.constant(np.array(node.inputs[0].type.shape, dtype="int64"))]
    if all(isinstance(each, Constant) for each in node.inputs):
        return list(_constants(node.outputs, {}).values())
    return node.outputs


def _constants(fixed: list[Any], known: Mapping[Any, Any]) -> dict[Any, Any]:
    tensors = [each for each in fixed if isinstance(each, pt.TensorVariable)]
    values = as_function([*known], tensors)(*known.values())
    return dict(zip(fixed, fixed, strict=True)) | {
        each: pt.constant(
            np.asarray(value, dtype="float32" if each.dtype == "float64" else each.dtype)
        )
        for each, value in zip(tensors, values, strict=True)
    }


def _is_one(variable: Any) -> bool:
    return isinstance(variable, pt.TensorConstant) and bool(np.all(variable.data == 1))
