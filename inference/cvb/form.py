"""Check that a model has the form for which the collapsed update holds."""

from collections.abc import Collection
from typing import Any, NoReturn

from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import basic, math, special, subtensor
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayes_transfer.blocks.admixture import Admixture
from bayes_transfer.blocks.admixture_paths import PathAdmixture
from bayes_transfer.inference.cvb.shortcuts import operation

# What an expression is, as a function of the variables.
POLYNOMIAL, LOGARITHM = "a polynomial", "a sum of logs of polynomials"

VIEWS = (DimShuffle, subtensor.Subtensor, subtensor.AdvancedSubtensor)
_LINEAR = (
    *VIEWS,
    *(ViewOp, basic.Alloc, basic.Join, basic.MakeVector, basic.Split, math.Sum, CumOp),
    *(JoinDims, SplitDims, Reshape, SpecifyShape),
    *(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor),
    *(scalar.Add, scalar.Cast, scalar.Identity, scalar.Second, scalar.Switch),
)
_LOGS = (scalar.Log, special.XLogY, Admixture, PathAdmixture)
_PRODUCTS = (scalar.Mul, math.Dot, math.Prod, Einsum)


def refuse(reason: str) -> NoReturn:
    raise ValueError(f"cvb cannot fit this model: {reason}. Use inference='nuts' or 'advi'.")


def require_form(expression: Any, variables: Collection[Any], wanted: str, what: str) -> None:
    """Refuse unless the expression is of the `wanted` kind in these variables."""
    kinds = dict.fromkeys(variables, POLYNOMIAL)
    for node in toposort([expression]):
        found = [kinds.get(each) for each in node.inputs]
        op = operation(node.outputs[0])
        if not any(found) or isinstance(op, Shape | Shape_i):
            continue
        kind = _kind(op, found)
        if kind is None or _has_negative_coefficient(node, op, kind):
            refuse(
                f"{what} applies {op} to its variables, where only sums and products with "
                "non-negative coefficients, indexing and logs are allowed"
            )
        kinds.update(dict.fromkeys(node.outputs, kind))
    if kinds.get(expression, wanted) != wanted:
        refuse(f"{what} must be {wanted}")


def _kind(op: Any, inputs: list[str | None]) -> str | None:
    """What `op` makes of inputs of these kinds, None standing for a constant; None if neither."""
    varying = [kind for kind in inputs if kind]
    kind = varying[0]
    if len(set(varying)) > 1:
        return None
    if isinstance(op, _LINEAR) or (isinstance(op, scalar.TrueDiv) and inputs[1] is None):
        return kind
    if kind == POLYNOMIAL:
        if isinstance(op, _PRODUCTS) or (isinstance(op, scalar.Pow) and inputs[1] is None):
            return POLYNOMIAL
        return LOGARITHM if isinstance(op, _LOGS) else None
    scaled = isinstance(op, _PRODUCTS) and len(varying) < len(inputs) and len(varying) == 1
    shifted = isinstance(op, scalar.Sub) and inputs[1] is None
    if scaled or shifted or isinstance(op, special.LogSumExp | special.LogAddExp):
        return LOGARITHM
    return POLYNOMIAL if isinstance(op, scalar.Exp) else None


def _has_negative_coefficient(node: Any, op: Any, kind: str) -> bool:
    scales = isinstance(op, (*_PRODUCTS, scalar.TrueDiv, scalar.Pow, special.XLogY))
    adds = isinstance(op, scalar.Add) and kind == POLYNOMIAL
    constants = [each.data for each in node.inputs if isinstance(each, Constant)]
    return (scales or adds) and any((data < 0).any() for data in constants)
