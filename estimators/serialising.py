"""Fitted state as JSON and a list of arrays, and back.

JSON's own values stand for themselves. Anything else is `{"type": tag, "parts": [...]}`, and the
tag can name only an entry of `_KINDS` or a storable record.
"""

import dataclasses
import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_transfer.estimators.storage import RECORDS, storable
from bayes_transfer.inference import priors
from bayes_transfer.inference.diagnostics import Diagnostics
from bayes_transfer.inference.settings import ENGINES

storable(Diagnostics)
for _settings in ENGINES.values():
    storable(_settings)


class _Kind(NamedTuple):
    type: Any
    take_apart: Callable[[Any], Any]
    put_together: Callable[..., Any]


def _objects(shape: list[int], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _columns(frame: pd.DataFrame) -> Any:
    """A table of floats may have a column for every word, so it is stored as one array."""
    if set(frame.dtypes) == {np.dtype(float)}:
        return frame.to_numpy().T
    return [each.reset_index(drop=True) for _, each in frame.items()]


def _frame(index: pd.Index, names: pd.Index, columns: Any) -> pd.DataFrame:
    return (
        pd.DataFrame(dict(enumerate(columns)), index=range(len(index)))
        .set_axis(names, axis=1)
        .set_axis(index)
    )


def _variables(variables: Any) -> dict[str, tuple[Any, ...]]:
    return {
        name: (each.dims, each.to_numpy(), dict(each.attrs)) for name, each in variables.items()
    }


def _sparse_parts(matrix: Any) -> tuple[Any, ...]:
    rows = matrix.tocsr()
    return rows.data, rows.indices, rows.indptr, rows.shape


def _checked_sparse(kind: Any, *parts: Any) -> Any:
    matrix = kind(parts[:3], shape=parts[3])
    matrix.check_format()
    return matrix


# A subclass stands before its parent.
_KINDS = {
    "tuple": _Kind(tuple, list, lambda *items: items),
    "set": _Kind(set | frozenset, lambda it: sorted(it, key=repr), lambda *items: set(items)),
    "dict": _Kind(dict, lambda it: [list(pair) for pair in it.items()], lambda *pairs: dict(pairs)),
    "objects": _Kind(np.ndarray, lambda it: (list(it.shape), it.ravel().tolist()), _objects),
    "missing": _Kind(type(pd.NA), lambda it: (), lambda: pd.NA),
    "timestamp": _Kind(datetime.datetime, lambda it: [it.isoformat()], pd.Timestamp),
    "date": _Kind(datetime.date, lambda it: [it.isoformat()], datetime.date.fromisoformat),
    "duration": _Kind(datetime.timedelta, lambda it: [str(it)], pd.Timedelta),
    "period": _Kind(pd.Period, lambda it: (str(it), it.freqstr), pd.Period),
    "interval": _Kind(pd.Interval, lambda it: (it.left, it.right, it.closed), pd.Interval),
    "decimal": _Kind(decimal.Decimal, lambda it: [str(it)], decimal.Decimal),
    "uuid": _Kind(uuid.UUID, lambda it: [str(it)], uuid.UUID),
    "multi_index": _Kind(
        pd.MultiIndex,
        lambda it: (list(it.names), *map(it.get_level_values, range(it.nlevels))),
        lambda names, *levels: pd.MultiIndex.from_arrays(levels, names=names),
    ),
    "index": _Kind(
        pd.Index,
        lambda it: (it.to_numpy(), str(it.dtype), it.name),
        lambda values, dtype, name: pd.Index(values, dtype=dtype, name=name, tupleize_cols=False),
    ),
    "series": _Kind(
        pd.Series,
        lambda it: (it.to_numpy(), it.index, str(it.dtype), it.name),
        pd.Series,
    ),
    "frame": _Kind(
        pd.DataFrame,
        lambda it: (it.index, it.columns, _columns(it)),
        _frame,
    ),
    "dataset": _Kind(
        xr.Dataset,
        lambda it: (_variables(it.data_vars), _variables(it.coords), dict(it.attrs)),
        xr.Dataset,
    ),
    "tree": _Kind(xr.DataTree, lambda it: [it.to_dict()], xr.DataTree.from_dict),
    "sparse_array": _Kind(
        sparse.sparray, _sparse_parts, lambda *parts: _checked_sparse(sparse.csr_array, *parts)
    ),
    "sparse_matrix": _Kind(
        sparse.spmatrix, _sparse_parts, lambda *parts: _checked_sparse(sparse.csr_matrix, *parts)
    ),
    # The seed that was drawn from a generator is part of the fitted state.
    "generator": _Kind(np.random.Generator | np.random.RandomState, lambda it: (), lambda: None),
}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON's types. Its numeric arrays are appended to `arrays`."""
    if isinstance(value, np.generic):
        return encode(
            pd.Index([value]).tolist()[0] if value.dtype.kind in "mM" else value.item(), arrays
        )
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"type": "array", "parts": [len(arrays) - 1]}
    tag, parts = _take_apart(value)
    return {"type": tag, "parts": [encode(part, arrays) for part in parts]}


def decode(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The inverse of `encode`, given a function that reads the array with a given number."""
    if isinstance(node, list):
        return [decode(item, array) for item in node]
    if not isinstance(node, dict):
        return node
    tag, parts = node["type"], decode(node["parts"], array)
    if tag == "array":
        return array(*parts)
    if tag == "prior":
        return priors.prior_from_parts(*parts)
    return _KINDS[tag].put_together(*parts) if tag in _KINDS else RECORDS[tag](**parts[0])


def _take_apart(value: Any) -> tuple[str, Any]:
    name = type(value).__name__
    if RECORDS.get(name) is type(value):
        fields = dataclasses.fields(RECORDS[name])
        return name, [{each.name: getattr(value, each.name) for each in fields}]
    for tag, kind in _KINDS.items():
        if isinstance(value, kind.type):
            return tag, kind.take_apart(value)
    if priors.is_distribution(value):
        return "prior", priors.prior_parts(value)
    raise TypeError(f"A saved model cannot hold {value!r}, of type {name}. Use text or numbers.")
