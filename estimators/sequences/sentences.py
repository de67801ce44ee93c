"""Cells that hold a sequence, as one flat array and the place where each row's part starts."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Table, column

_TOKENS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[starts[i]:starts[i + 1]]`."""

    values: Any
    starts: np.ndarray

    @classmethod
    def read(cls, cells: Iterable[Any], what: str) -> Self:
        """Lists, or strings of items separated by spaces. A missing cell is an empty row."""
        rows = [_items(cell, what) for cell in cells]
        starts = np.cumsum([0, *map(len, rows)])
        return cls(np.fromiter(chain.from_iterable(rows), object, starts[-1]), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: np.ndarray) -> Self:
        starts = np.append(0, self.lengths[rows].cumsum())
        return type(self)(self.values[self.places(rows)], starts)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def row(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """The positions in `values` of these rows' items."""
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (lengths.cumsum() - lengths)
        return np.repeat(shifts, lengths) + np.arange(lengths.sum())

    def shifted(self, by: int, beyond: Any) -> np.ndarray:
        """For each value, the one `by` places later in its row, or `beyond` if there is none."""
        place, row = np.arange(self.starts[-1]) + by, self.row
        inside = (self.starts[row] <= place) & (place < self.starts[row + 1])
        return np.where(inside, self.values.take(place, mode="clip"), beyond)

    def split(self, values: np.ndarray) -> np.ndarray:
        """An array with an entry for each value, as one array for each row."""
        return np.fromiter((values[first:last] for first, last in pairwise(self.starts)), object)

    def blocks(self, domain: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """A domain and some of its rows, few enough to work on at once, until all have come."""
        for position, rows in rows_by_domain(domain).items():
            for part in rows_by_domain(self.lengths[rows].cumsum() // _TOKENS_AT_ONCE).values():
                yield position, rows[part]


def read_tokens(X: Table, name: Hashable) -> Ragged:
    """The sentences in the column `name`, with every token as text."""
    tokens = Ragged.read(column(X, name, "the tokens (set tokens=)"), f"Column {name!r}")
    if (missing := pd.isna(tokens.values)).any():
        raise ValueError(f"Column {name!r} lacks a token in row {tokens.row[missing.argmax()]}.")
    return Ragged(np.frompyfunc(str, 1, 1)(tokens.values), tokens.starts)


def lengths(cells: Any, what: str) -> np.ndarray:
    return np.array([len(_items(cell, what)) for cell in cells])


def require_same_lengths(items: Ragged, tokens: Ragged, what: str, optional: bool = False) -> None:
    """Refuse a row without one item for each token, unless it has none and they are `optional`."""
    wrong = (items.lengths != tokens.lengths) & ((items.lengths > 0) | (not optional))
    if wrong.any():
        row = wrong.argmax()
        raise ValueError(
            f"Row {row} has {tokens.lengths[row]} tokens, but {items.lengths[row]} entries in "
            f"{what}. It needs one for each token; give lists if an entry contains a space."
        )


def _items(cell: Any, what: str) -> Any:
    if isinstance(cell, str):
        return cell.split()
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    if pd.isna(cell) is True:
        return ()
    raise ValueError(f"{what} must hold lists, or text separated by spaces, but it has {cell!r}.")
