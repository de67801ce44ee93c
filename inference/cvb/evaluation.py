"""Run a PyTensor graph with NumPy. The heavy work is the kernel's, so no graph is compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort

from bayes_transfer.inference.cvb.shortcuts import Function, shortcut


def as_function(inputs: Sequence[Any], outputs: Sequence[Any]) -> Function:
    """From values of the inputs to values of the outputs, which may be views of them."""
    nodes = list(toposort(outputs, blockers=inputs))
    last_use = {each: node for node in nodes for each in node.inputs if each not in outputs}
    steps = [
        (node, _step(node), {each for each in node.inputs if last_use.get(each) is node})
        for node in nodes
    ]
    fixed = {
        leaf: leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)
        for leaf in graph_inputs(outputs, blockers=inputs)
        if leaf not in inputs
    }

    @np.errstate(all="ignore")
    def evaluate(*arguments: Any) -> list[Any]:
        values = fixed | dict(zip(inputs, arguments, strict=True))
        for node, step, spent in steps:
            results = step(*[values[each] for each in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for each in spent:
                del values[each]
        return [values[each] for each in outputs]

    return evaluate


def _step(node: Any) -> Function:
    if isinstance(node.op, OpFromGraph):
        return as_function(node.op.inner_inputs, node.op.inner_outputs)
    if faster := shortcut(node):
        return lambda *arguments: [np.asarray(faster(*arguments))]
    node.op.prepare_node(node, None, None, "py")

    def perform(*arguments: Any) -> list[Any]:
        storage = [[None] for _ in node.outputs]
        node.op.perform(node, list(arguments), storage)
        return [cell[0] for cell in storage]

    return perform
