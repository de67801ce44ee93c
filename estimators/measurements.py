"""A table of measurements as one array of floats, and back."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.columns import Column, Schema
from bayes_transfer.estimators.frames import Table, is_frame
from bayes_transfer.estimators.storage import storable
from bayes_transfer.inference.limits import require_memory

MAX_FEATURES = 2000


@storable
@dataclass(frozen=True)
class MeasurementTable:
    """The columns that are modelled, and the names of those left out as identifiers."""

    columns: tuple[Column, ...]
    identifiers: tuple[Hashable, ...]

    @classmethod
    def learn(cls, X: Table, most: int = MAX_FEATURES) -> Self:
        if X.shape[1] > most:
            raise ValueError(
                f"X has {X.shape[1]:,} columns; the limit for this model is {most:,}. "
                "Keep those that vary most, or reduce them as with sklearn.decomposition.PCA."
            )
        schema = Schema.learn(dense(X))
        if not schema.columns:
            raise ValueError("X has no columns of measurements.")
        # Booleans and categories of numbers are read as numbers; other categories are refused then.
        columns = [
            Column(each.name, "number") if each.kind == "category" else each
            for each in schema.columns
        ]
        return cls(tuple(columns), schema.identifiers)

    @cached_property
    def names(self) -> pd.Index:
        return pd.Index([each.name for each in self.columns], name="feature", tupleize_cols=False)

    def read(self, X: Table, rows: np.ndarray | None = None) -> np.ndarray:
        """Rows × features, NaN where missing. `rows` picks some by position."""
        if rows is not None:
            X = X.iloc[rows] if is_frame(X) else dense(X[rows]).set_axis(rows)
        frame = dense(X)
        # Plain numbers are read at once, since a column by itself costs as much as 10,000 cells.
        own = frame.columns.get_indexer(self.names)
        if own.min() >= 0 and all(each.kind == "number" for each in self.columns):
            chosen = frame.iloc[:, own]
            if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in chosen.dtypes):
                values = np.array(chosen.to_numpy(float), order="C")
                if not np.isinf(values).any():
                    return values
        return np.column_stack([each.numbers(frame) for each in self.columns])

    def filled(self, X: Any, table: Table, values: np.ndarray) -> Any:
        """A copy of `X`, which was read as `table`, with its missing cells taken from `values`."""
        frame = dense(table)
        whole = (X if isinstance(X, pd.DataFrame) else X.to_pandas()) if is_frame(X) else frame
        whole = whole.copy()
        for each, numbers in zip(self.columns, values.T, strict=True):
            if (original := frame[each.name]).hasnans:
                whole[each.name] = _in_kind(numbers, each.kind, original).array
        return whole if is_frame(X) else whole.to_numpy()


def dense(X: Table) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    rows, columns = X.shape
    require_memory(4 * 8 * rows * columns, "A dense copy of X", "Use fewer rows at a time.")
    return pd.DataFrame(X.toarray())


def _in_kind(numbers: np.ndarray, kind: str, original: pd.Series) -> pd.Series:
    """Numbers as floats. Dates and durations, which were read as days, keep their known cells."""
    if kind == "number":
        return pd.Series(numbers)
    times = pd.to_timedelta(pd.Series(numbers), unit="D").dt.round("s")
    if kind == "duration":
        return pd.to_timedelta(original).combine_first(times)
    dates = pd.to_datetime(original, format="ISO8601")
    return dates.combine_first((times + pd.Timestamp(0, tz="UTC")).dt.tz_convert(dates.dt.tz))
