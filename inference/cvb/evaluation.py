"""Run a PyTensor graph with NumPy. The heavy work is the kernel's, so nothing here is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.subtensor import AdvancedIncSubtensor
from scipy import sparse

from bayes_transfer.inference.cvb.form import operation

type Function = Callable[..., list[Any]]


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

    def evaluate(*arguments: Any) -> list[Any]:
        values = fixed | dict(zip(inputs, arguments, strict=True))
        for node, step, spent in steps:
            results = step(*(values[each] for each in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
            for each in spent:
                del values[each]
        return [values[each] for each in outputs]

    return evaluate


def _step(node: Any) -> Function:
    op = operation(node.outputs[0])
    if isinstance(op, Alloc):
        return lambda value, *shape: [np.broadcast_to(value, shape)]
    # PyTensor would run these three in Python, element by element.
    if isinstance(op, scalar.Second):
        return lambda like, value: [np.broadcast_arrays(like, value)[1]]
    if isinstance(op, scalar.Cast | scalar.Identity):
        return lambda value: [np.asarray(value, node.outputs[0].dtype)]
    if isinstance(node.op, OpFromGraph):
        return as_function(node.op.inner_inputs, node.op.inner_outputs)
    if isinstance(op, AdvancedIncSubtensor) and _adds_rows(node):
        return _add_rows
    node.op.prepare_node(node, None, None, "py")

    def perform(*arguments: Any) -> list[Any]:
        storage = [[None] for _ in node.outputs]
        node.op.perform(node, list(arguments), storage)
        return [cell[0] for cell in storage]

    return perform


def _adds_rows(node: Any) -> bool:
    """Whether the node is `table[index] += rows`, which is the gradient of `table[index]`."""
    plain = node.op.idx_list == (0,) and not (
        node.op.set_instead_of_inc or node.op.ignore_duplicates
    )
    shapes = [each.type.broadcastable for each in node.inputs]
    matrices = node.inputs[0].ndim == 2 and shapes[1:] == [(False, False), (False,)]
    return plain and matrices and node.inputs[2].dtype != "bool"


def _add_rows(table: np.ndarray, rows: np.ndarray, index: np.ndarray) -> list[np.ndarray]:
    # Many times faster than np.add.at.
    cells = (np.ones(len(index), rows.dtype), (index % len(table), np.arange(len(index))))
    return [table + sparse.csr_matrix(cells, (len(table), len(index))) @ rows]
