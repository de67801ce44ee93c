"""Tell when two models have the same graph, so that code compiled for one can serve the other."""

from collections.abc import Hashable, Sequence
from typing import Any

import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType


def model_signature(model: pm.Model) -> tuple[Hashable, list[Any]]:
    """A key that ignores the values and sizes of the model's data, and its data variables.

    Models with equal keys differ only in those variables, which come in the same order.
    """
    starts = [model.rvs_to_initial_values[rv] for rv in model.free_RVs]
    transforms = [model.rvs_to_transforms[rv] for rv in model.free_RVs]
    groups = (model.free_RVs, model.observed_RVs, model.potentials, model.deterministics)
    outputs = [variable for group in groups for variable in group]
    outputs += [model.rvs_to_values[rv] for rv in model.basic_RVs]
    outputs += [
        transform.backward(model.rvs_to_values[rv], *rv.owner.inputs)
        for rv, transform in zip(model.free_RVs, transforms, strict=True)
        if transform is not None
    ]
    outputs += [pm.math.as_tensor(start) for start in starts if not isinstance(start, str | None)]
    graph, data = graph_signature(outputs)
    names = tuple(tuple(variable.name for variable in group) for group in groups)
    strategies = tuple(start if isinstance(start, str | None) else "given" for start in starts)
    return (graph, names, strategies, tuple(map(type, transforms)), model.check_bounds), data


def graph_signature(outputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
    """A key for the operations that lead to `outputs`, and the shared variables that they read."""
    numbers: dict[Any, int] = {}
    steps: list[Hashable] = []
    data = []

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            steps.append(variable.signature() if isinstance(variable, Constant) else variable.type)
            if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
                data.append(variable)
        return numbers[variable]

    for node in toposort(outputs):
        steps.append((node.op, *map(number, node.inputs)))
        steps.append(tuple(map(number, node.outputs)))
    steps.append(tuple(map(number, outputs)))
    return tuple(steps), data
