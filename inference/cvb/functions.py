"""Expressions of a model's variables as NumPy functions, and the chain rule through them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.ops import view_op
from pytensor.gradient import pullback
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.math import Dot

from bayes_transfer.inference.cvb.evaluation import as_function
from bayes_transfer.inference.cvb.graph import Arrays, Variable
from bayes_transfer.inference.cvb.rebuilding import rebuilt_on, shape_of
from bayes_transfer.inference.cvb.shortcuts import Function, operation


class Functions:
    """Some expressions, and the `names` of the variables on which they depend."""

    def __init__(self, outputs: Sequence[Any], variables: Mapping[str, Variable]) -> None:
        # A view of its own keeps apart the gradients of an expression that is listed twice.
        self._outputs = [view_op(each) for each in outputs]
        self.names = used_by(outputs, variables)
        self.shapes = [shape_of(each) for each in outputs]
        self._inputs = [variables[name].stand_in for name in self.names]
        self._cotangents = [
            pt.tensor(dtype=each.dtype, shape=shape)
            for each, shape in zip(outputs, self.shapes, strict=True)
        ]
        self._expressions = outputs

    def __call__(self, points: Arrays) -> list[np.ndarray]:
        return self._forward(*(points[name] for name in self.names))

    def gradients(
        self, points: Arrays, cotangents: Sequence[np.ndarray], squared: bool = False
    ) -> dict[str, np.ndarray]:
        """The chain rule; if `squared`, from summed squares of gradients to the same."""
        if not self.names:
            return {}
        backward = self._squared_backward if squared else self._backward
        found = backward(*(points[name] for name in self.names), *cotangents)
        return dict(zip(self.names, found, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets the graphs, and makes functions of them again."""
        return {name: value for name, value in vars(self).items() if not hasattr(Functions, name)}

    @cached_property
    def _forward(self) -> Function:
        return as_function(self._inputs, self._expressions)

    @cached_property
    def _gradients(self) -> list[Any]:
        gradients = pullback(self._outputs, self._inputs, self._cotangents, (), "ignore")
        inputs = {each: each for each in (*self._inputs, *self._cotangents)}
        return rebuilt_on(inputs, gradients, {})

    @cached_property
    def _backward(self) -> Function:
        return as_function([*self._inputs, *self._cotangents], self._gradients)

    @cached_property
    def _squared_backward(self) -> Function:
        squared = _with_squared_coefficients(self._gradients, self._cotangents)
        return as_function([*self._inputs, *self._cotangents], squared)


def used_by(expressions: Sequence[Any], variables: Mapping[str, Variable]) -> list[str]:
    """The names of the variables on which the expressions depend."""
    inputs = set(ancestors(expressions))
    return [name for name, variable in variables.items() if variable.stand_in in inputs]


def _with_squared_coefficients(outputs: Sequence[Any], linear_in: Sequence[Any]) -> list[Any]:
    rebuilt = {each: each for each in linear_in}
    for node in toposort(outputs):
        if any(each in rebuilt for each in node.inputs):
            scales = isinstance(operation(node.outputs[0]), scalar.Mul | scalar.TrueDiv | Dot)
            inputs = [rebuilt.get(each, each * each if scales else each) for each in node.inputs]
            rebuilt.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [rebuilt.get(each, each) for each in outputs]
