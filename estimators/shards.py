"""Rows in parts, here or on Dask's workers, and sums over them. Dask is imported only on use."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any, Self

import numpy as np
import pandas as pd

# How many results one task adds up.
_FAN_IN = 8


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.")


def refuse_dask(value: Any, what: str) -> None:
    """Converting a Dask collection would gather its rows, which may not fit in memory."""
    if is_dask(value):
        raise TypeError(
            f"{what} is a Dask collection, but this call needs its rows in memory. Pass "
            f"{what}.compute() or a sample of it, or make the call inside map_partitions."
        )


def added(first: Any, second: Any) -> Any:
    """`first + second`, but entry by entry for lists and tuples."""
    if type(first) in (list, tuple):
        return type(first)(added(*pair) for pair in zip(first, second, strict=True))
    return first + second


@dataclass(frozen=True)
class Shards:
    """Parts of the rows, in order: values in this process, or `dask.delayed` ones if `lazy`.

    A lazy part is worked out afresh in each pass, so a lost worker loses nothing. `numbers` are
    the parts' positions among the user's partitions.
    """

    parts: Sequence[Any]
    numbers: Sequence[int] = (0,)
    lazy: bool = False
    # If these parts came from `map`: the parts that it started from, and its calls so far.
    _chain: list[Any] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of_dask(cls, X: Any, y: Any, domains: Any) -> Self:
        """Each part is the same partition of all three. `y` and `domains` may be None."""
        from dask import delayed

        if X.ndim != 2:
            raise TypeError(f"X must be a Dask DataFrame or matrix, not a {X.ndim}-d collection.")
        X = X if hasattr(X, "columns") else X.rechunk({1: -1})
        # Optimised one by one, X and y could each be cut into partitions of its own.
        tables = np.ravel(X.to_delayed(optimize_graph=False))
        columns = _partitions(y, "y", len(tables)), _partitions(domains, "domains", len(tables))
        return cls(list(map(delayed, zip(tables, *columns, strict=True))), range(len(tables)), True)

    def map(self, function: Callable[..., Any], *args: Any) -> Self:
        """The parts `function(part, *args)`. The arguments go to each worker once."""
        if not self.lazy:
            return replace(self, parts=[function(part, *args) for part in self.parts])
        from dask import delayed

        # One task makes all the calls. Dask cannot tell how large our records are, and would
        # send them between workers as if they were small.
        sources, *calls = *(self._chain or [self.parts]), delayed((function, args), traverse=False)
        apply, numbered = delayed(_in_partition), zip(sources, self.numbers, strict=True)
        mapped = replace(self, parts=[apply(part, number, *calls) for part, number in numbered])
        mapped._chain.extend([sources, *calls])
        return mapped

    def sum(
        self, function: Callable[..., Any], *args: Any, add: Callable[[Any, Any], Any] = added
    ) -> Any:
        """One pass: `function(part, *args)`, added up on the workers in the parts' order."""
        terms = self.map(function, *args).parts
        if not self.lazy:
            return functools.reduce(add, terms)
        from dask import delayed

        while len(terms) > 1:
            terms = [delayed(functools.reduce)(add, each) for each in batched(terms, _FAN_IN)]
        return terms[0].compute()

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """One pass: `function(part, *args)` of each part, brought here."""
        return self.map(function, *args).sum(_listed, add=list.__add__)

    def persisted(self) -> Self:
        """The same parts, worked out once and kept on the workers."""
        if not self.lazy:
            return self
        from dask import persist

        return replace(self, parts=persist(*self.parts))

    def filled(self, sizes: np.ndarray) -> Self:
        """The lazy parts that have rows, each in a pair after the position of its first row."""
        from dask import delayed

        kept, starts = np.flatnonzero(sizes).tolist(), (np.cumsum(sizes) - sizes).tolist()
        parts = [delayed((starts[each], self.parts[each])) for each in kept]
        return replace(self, parts=parts, numbers=[self.numbers[each] for each in kept])


def sampled(positions: np.ndarray, n: int) -> np.ndarray:
    """Which `n` of these rows make up a random sample, in their own order.

    Chance depends only on a row's position, so a sample of samples is the sample of the whole.
    """
    if len(positions) <= n:
        return np.arange(len(positions))
    return np.sort(np.argpartition(pd.util.hash_array(positions.astype(np.int64)), n)[:n])


def by_partition(answer: Callable[..., Any], meta: Any, X: Any, **arguments: Any) -> Any:
    """`answer(X, **arguments)` as a lazy Series or DataFrame like `meta`, with the index of `X`."""
    from dask import delayed

    _require_frame(X)
    by_row = {name: arguments.pop(name) for name in ("y", "domains") if name in arguments}
    by_row = {name: values for name, values in by_row.items() if values is not None}
    for name, values in by_row.items():
        _require_alike(values, name, X.npartitions)
    meta = meta.set_axis(X._meta.index)
    call = delayed(functools.partial(_answered, answer, meta, list(by_row), arguments))
    return X.map_partitions(_call_with, call, *by_row.values(), meta=meta, enforce_metadata=False)


def _listed(value: Any) -> list[Any]:
    return [value]


def _call_with(X: pd.DataFrame, call: Callable[..., Any], *columns: pd.Series) -> Any:
    return call(X, columns)


def _answered(
    answer: Callable[..., Any], meta: Any, names: list[str], options: Any, X: Any, columns: Any
) -> Any:
    if not len(X):
        return meta
    found = answer(X, **dict(zip(names, columns, strict=True)), **options)
    if meta.ndim == 1:
        return pd.Series(found, X.index, meta.dtype)
    found = np.column_stack(found) if isinstance(found, tuple) else found
    return pd.DataFrame(found, X.index, meta.columns)


def _require_frame(X: Any) -> None:
    if not hasattr(X, "columns"):
        raise TypeError(f"X must be a Dask DataFrame, not a Dask {type(X).__name__}.")


def _partitions(values: Any, what: str, count: int) -> Sequence[Any]:
    if values is None:
        return [None] * count
    _require_alike(values, what, count)
    return list(np.ravel(values.to_delayed(optimize_graph=False)))


def _require_alike(values: Any, what: str, count: int) -> None:
    if not is_dask(values) or values.npartitions != count:
        raise ValueError(
            f"X is a Dask collection of {count} partitions, so {what} must be a Dask Series or "
            "Array with the same partitions. Take both from one Dask DataFrame."
        )


def _in_partition(part: Any, number: int, *calls: tuple[Callable[..., Any], Any]) -> Any:
    try:
        for function, args in calls:
            part = function(part, *args)
        return part
    except (ValueError, TypeError) as error:
        error.add_note(f"This is in partition {number}, and rows are counted within it.")
        raise
