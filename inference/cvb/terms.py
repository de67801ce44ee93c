"""Find the admixtures in a likelihood, whether written with the block or in plain PyTensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy import sparse

from bayes_transfer.blocks.admixture import Admixture
from bayes_transfer.blocks.admixture_paths import PathAdmixture
from bayes_transfer.inference.cvb.shortcuts import operation

_WHOLE = slice(None)
# A constant this small is added only to keep a log finite.
_LOG_GUARD = 1e-10


@dataclass(frozen=True)
class Block:
    """Σ counts[i, w] · log Σ_k theta[i, k] phi[w, k]. Both operands have topics last.

    With `paths`, it is a path admixture of these operands.
    """

    theta: Any
    phi: Any
    counts: sparse.csr_matrix
    paths: np.ndarray | None = None


def summands(term: Any, weight: Any = 1.0) -> Iterator[Any]:
    """The sum of `weight * term`, as Blocks and whatever scalar expressions are left."""
    op = operation(term)
    inputs = term.owner.inputs if term.owner else []
    fixed = [each.data for each in inputs if isinstance(each, Constant)]
    varying = [each for each in inputs if not isinstance(each, Constant)]
    single = len(fixed) == len(varying) == 1
    unbroadcast = all(each.type.shape == term.type.shape for each in varying)
    if isinstance(op, Sum) and np.ndim(weight) == 0:
        yield from summands(inputs[0], weight)
    elif isinstance(op, DimShuffle) and sorted(op.shuffle) == list(op.shuffle):
        weights = np.asarray(weight)
        if weights.ndim:
            weights = np.expand_dims(weights.squeeze(tuple(op.augment)), tuple(op.drop))
        yield from summands(inputs[0], weights)
    elif isinstance(op, scalar.Add) and unbroadcast:
        for each in varying:
            yield from summands(each, weight)
    elif isinstance(op, scalar.Mul) and single and _covers(varying[0], fixed[0]):
        yield from summands(varying[0], weight * fixed[0])
    elif isinstance(op, Dot) and single and term.type.shape == (1, 1):
        yield from summands(varying[0], weight * fixed[0].T)
    elif isinstance(op, Admixture) or (isinstance(op, PathAdmixture) and weight == 1):
        starts, columns, counts, n_columns, *paths = (each.data for each in inputs[2:])
        counts = counts if weight == 1 else counts * np.float32(weight)
        matrix = sparse.csr_matrix((counts, columns, starts), (len(starts) - 1, int(n_columns)))
        yield Block(_uncast(inputs[0]), _uncast(inputs[1]).T, matrix, *paths)
    elif isinstance(op, scalar.Log) and (cells := _cells(inputs[0])):
        yield _block(weight, *cells)
    else:
        yield (term * np.asarray(weight, "float32")).sum()


def _uncast(operand: Any) -> Any:
    return operand.owner.inputs[0] if isinstance(operation(operand), scalar.Cast) else operand


def _covers(variable: Any, coefficients: np.ndarray) -> bool:
    """Whether multiplying by the coefficients leaves the variable's shape as it is."""
    sizes = zip(variable.type.shape, coefficients.shape, strict=True)
    return all(size != 1 or other == 1 for size, other in sizes)


def _cells(probability: Any) -> tuple[Any, ...] | None:
    """Theta, phi, rows and columns that make `probability` Σ_k theta[rows, k] phi[columns, k]."""
    op = operation(probability)
    inputs = probability.owner.inputs if probability.owner else []
    if isinstance(op, Dot) and all(each.ndim == 2 for each in inputs):
        (theta, rows), (phi, columns) = _gathered(inputs[0]), _gathered(inputs[1].T)
        if rows is not None and columns is not None:
            return theta, phi, *np.broadcast_arrays(rows[:, None], columns)
    if isinstance(op, scalar.Add):
        kept = [each for each in inputs if not _is_negligible(each)]
        return _cells(kept[0]) if len(kept) == 1 else None
    if (index := fixed_index(probability)) and (cells := _cells(inputs[0])):
        return cells[0], cells[1], cells[2][index], cells[3][index]
    if isinstance(op, Sum) and probability.ndim == 1 and inputs[0].ndim == 2:
        product = inputs[0]
        if isinstance(operation(product), scalar.Mul) and len(product.owner.inputs) == 2:
            factors = [each.T if op.axis == (0,) else each for each in product.owner.inputs]
            # The operand that is stored with topics first is phi.
            (theta, rows), (phi, columns) = sorted(
                map(_gathered, factors), key=lambda pair: _is_transposed(pair[0])
            )
            if (
                rows is not None
                and columns is not None
                and not any(each.type.shape[1] == 1 for each in factors)
            ):
                return theta, phi, *np.broadcast_arrays(rows, columns)
    return None


def _gathered(matrix: Any) -> tuple[Any, np.ndarray | None]:
    """A table and positions such that `matrix` is `table[positions]`."""
    source, transposed = matrix, False
    while _is_transposed(source):
        source, transposed = source.owner.inputs[0], not transposed
    index = fixed_index(source)
    if index and source.owner.inputs[0].ndim == 2:
        table = source.owner.inputs[0]
        along, across = (*index, _WHOLE)[:2][:: -1 if transposed else 1]
        if (
            across is _WHOLE
            and isinstance(along, np.ndarray)
            and along.ndim == 1
            and (size := table.type.shape[transposed])
        ):
            return table.T if transposed else table, np.arange(size)[along]
    size = matrix.type.shape[0]
    return matrix, None if size is None else np.arange(size)


def fixed_index(variable: Any) -> tuple[Any, ...] | None:
    """The NumPy index that made the variable, if it has only fixed arrays and whole slices."""
    op = operation(variable)
    if not isinstance(op, AdvancedSubtensor):
        return None
    arrays = variable.owner.inputs[1:]
    if not all(isinstance(each, Constant) for each in arrays) or any(
        isinstance(each, slice) and each != _WHOLE for each in op.idx_list
    ):
        return None
    return tuple(_WHOLE if each == _WHOLE else arrays[each].data for each in op.idx_list)


def _is_negligible(summand: Any) -> bool:
    return isinstance(summand, Constant) and summand.data.size == 1 and summand.data <= _LOG_GUARD


def _is_transposed(matrix: Any) -> bool:
    op = operation(matrix)
    return isinstance(op, DimShuffle) and op.input_ndim == 2 and op.new_order == (1, 0)


def _block(weight: Any, theta: Any, phi: Any, rows: np.ndarray, columns: np.ndarray) -> Block:
    counts = np.broadcast_to(weight, rows.shape)
    seen = counts != 0
    shape = (theta.type.shape[0], phi.type.shape[0])
    matrix = sparse.csr_matrix((counts[seen], (rows[seen], columns[seen])), shape, np.float32)
    return Block(theta, phi, matrix)
