"""Whatever the user passed as `X`, `y` and `domains`, as aligned pandas or sparse objects."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.shards import refuse_dask

ROWS_AT_ONCE = 20_000

type Table = pd.DataFrame | sparse.csr_matrix


@dataclass(frozen=True)
class Rows:
    """Rows with their outcomes and domains, all indexed by position.

    Attributes
    ----------
    X
        The columns other than the domain. Those of an array are numbered from 0.
    y
        The outcome, missing where a row is unlabelled; None if none was given.
    domain
        Each row's position in `domains_`. Domains first seen at prediction count on from its end.
    start
        The position of the first row among all, if these are one part of them.
    """

    X: Table
    y: pd.Series | None
    domain: np.ndarray
    start: int = field(default=0, kw_only=True)

    def __len__(self) -> int:
        return len(self.domain)

    def __getitem__(self, block: slice) -> Self:
        X = self.X[block] if sparse.issparse(self.X) else self.X.iloc[block].reset_index(drop=True)
        y = None if self.y is None else self.y.iloc[block].reset_index(drop=True)
        return replace(self, X=X, y=y, domain=self.domain[block])


def in_blocks(
    answer: Callable[[Any], np.ndarray], rows: Any, size: int = ROWS_AT_ONCE
) -> np.ndarray:
    """`answer(rows)`, an array with an entry for each row, from `size` rows at a time."""
    first = answer(rows[:size])
    found = np.empty((len(rows), *first.shape[1:]), first.dtype)
    found[:size] = first
    for start in range(size, len(rows), size):
        with counting_from(start):
            found[start : start + size] = answer(rows[start : start + size])
    return found


@contextmanager
def counting_from(start: int) -> Iterator[None]:
    """An error about a block of rows gives positions within it: say where the block starts."""
    try:
        yield
    except ValueError as error:
        if not start:
            raise
        raise ValueError(f"Counting from row {start:,} of X: {error}") from error


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def as_table(X: Any) -> Table:
    """A pandas or Polars frame, an array or a sparse matrix, as a frame or a CSR matrix."""
    refuse_dask(X, "X")
    if not is_frame(X):
        # NumPy would turn the numbers in a list that also holds text into text.
        cells = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        array = check_array(cells, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        return sparse.csr_matrix(array) if sparse.issparse(array) else pd.DataFrame(array)
    frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].tolist()[0]
        raise ValueError(f"X has more than one column named {repeated!r}. Rename or drop one.")
    if not len(frame):
        raise ValueError("X has no rows.")
    return frame.reset_index(drop=True)


def as_column(values: Any, X: Any, n_rows: int, what: str) -> pd.Series:
    """One value for each row of `X`. Pandas objects must agree on their index."""
    refuse_dask(values, what)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        column = values
    elif isinstance(values, list | tuple | pd.Index | pd.api.extensions.ExtensionArray) and (
        np.ndim(values) == 1
    ):
        column = pd.Series(values)
    else:
        column = pd.Series(column_or_1d(np.asarray(values), warn=True))
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {what} has {len(column)}: they must be equal.")
    both_indexed = isinstance(values, pd.Series) and isinstance(X, pd.DataFrame)
    if both_indexed and not values.index.equals(X.index):
        raise ValueError(
            f"X and {what} have different indexes, so their rows may not correspond. Align them, "
            f"or pass {what}.to_numpy() to pair them by position."
        )
    return column.reset_index(drop=True).infer_objects()


def column(X: Table, name: Hashable, role: str) -> pd.Series:
    """The column that an option such as `user=` or `text=` names."""
    if not isinstance(X, pd.DataFrame) or name not in X.columns:
        known = f" Its closest columns: {closest(name, X.columns)}." if is_frame(X) else ""
        raise ValueError(f"X has no column {name!r}, which is needed as {role}.{known}")
    return X[name]


def as_numbers(values: pd.Series, what: str) -> np.ndarray:
    """Floats with NaN for missing cells. Text and infinities are refused."""
    try:
        floats = pd.to_numeric(values).to_numpy(dtype=float, na_value=np.nan)
    except ValueError as error:
        raise ValueError(f"{what} must hold numbers: {error}.") from None
    if np.isinf(floats).any():
        first = values.index[np.isinf(floats).argmax()]
        raise ValueError(
            f"{what} contains infinity, first at position {first}. Make it finite or missing."
        )
    return floats
