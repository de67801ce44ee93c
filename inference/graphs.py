"""Tell when two models have the same graph, so that code compiled for one can serve the other."""

from collections.abc import Hashable, Sequence
from typing import Any

import joblib
import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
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
        # Clones of a shared variable have one container, and so are the same data.
        identity = variable.container if _is_data(variable) else variable
        if identity not in numbers:
            numbers[identity] = len(numbers)
            steps.append((variable.type, _contents(variable)))
            if _is_data(variable):
                data.append(variable)
        return numbers[identity]

    for node in toposort(outputs):
        steps.append((node.op, *map(number, node.inputs)))
        steps.append(tuple(map(number, node.outputs)))
    steps.append(tuple(map(number, outputs)))
    return tuple(steps), data


def data_variables(outputs: Sequence[Any]) -> list[Any]:
    return [each for each in graph_inputs(outputs) if _is_data(each)]


def _is_data(variable: Any) -> bool:
    return isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)


def _contents(variable: Any) -> Hashable:
    # PyTensor's own signature misses a shuffle in place, and small changes to a sparse matrix.
    if not isinstance(variable, Constant) or variable.data is None:
        return None
    data = variable.data
    return data.tobytes() if isinstance(data, np.ndarray | np.generic) else joblib.hash(data)
