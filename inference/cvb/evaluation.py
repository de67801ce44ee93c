"""Run a PyTensor graph with NumPy. The heavy work is the kernel's, so nothing here is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort

from bayes_transfer.inference.cvb.form import operation

type Function = Callable[..., list[Any]]


def as_function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Function:
    """From values of the inputs to values of the outputs, which may be views of them."""
    steps = [(node, _step(node)) for node in toposort(outputs, blockers=inputs)]
    fixed = {
        leaf: leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)
        for leaf in graph_inputs(outputs, blockers=inputs)
        if leaf not in inputs
    }

    def evaluate(*arguments: Any) -> list[Any]:
        values = fixed | dict(zip(inputs, arguments, strict=True))
        for node, step in steps:
            results = step(*(values[each] for each in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
        return [values[each] for each in outputs]

    return evaluate


def _step(node: Any) -> Function:
    op = operation(node.outputs[0])
    # PyTensor would run these three in Python, element by element.
    if isinstance(op, scalar.Second):
        return lambda like, value: [np.broadcast_arrays(like, value)[1]]
    if isinstance(op, scalar.Cast | scalar.Identity):
        return lambda value: [np.asarray(value, node.outputs[0].dtype)]
    node.op.prepare_node(node, None, None, "py")

    def perform(*arguments: Any) -> list[Any]:
        storage = [[None] for _ in node.outputs]
        node.op.perform(node, list(arguments), storage)
        return [cell[0] for cell in storage]

    return perform
