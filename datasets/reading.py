"""Read a user's CSV, Excel or Parquet file as a typed frame, or say what is wrong with it."""

import csv
import io
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_transfer.datasets.cells import typed
from bayes_transfer.datasets.splitting import closest

MAX_TITLE_ROWS = 50
_DELIMITERS = "\t;,|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ROW = pa.large_list(pa.large_string())


def read_table(
    path: str | PathLike[str],
    columns: Sequence[str],
    *,
    others: bool | Collection[str] = True,
    as_text: Collection[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """The file's table, indexed by line number. Empty rows and stray spaces are dropped.

    Parameters
    ----------
    columns
        Names that the file must have, in any letter case. They identify the header row and the
        delimiter, and the result spells them as given.
    others
        Whether to read the remaining columns too, or which of them to read if they are there.
    as_text
        Columns to keep as text, whatever they look like.
    decimal
        "." or ",". By default the file's own numbers must show which it is.
    """
    path = Path(path)
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=frame.index.names == [None])
        return _chosen(frame.set_axis(range(1, len(frame) + 1)), columns, others)
    if path.suffix.lower() in _WORKBOOKS:
        sheets = pd.read_excel(path, None, header=None, dtype=str, keep_default_na=False).values()
        grids = [sheet.fillna("").to_numpy().tolist() for sheet in sheets]
        best = max(grids, key=lambda grid: _header(grid, columns)[0][0])
        rows, lines, decimal = pa.array(best, _ROW), list(range(1, len(best) + 1)), "."
    else:
        text = _decoded(path, encoding)
        delimiter = max(_DELIMITERS, key=lambda mark: _header(_top(text, mark), columns)[0])
        rows, lines = _rows(text, delimiter)
        decimal = decimal or ("." if delimiter == "," and '"' not in text else None)
    return typed(_chosen(_cells(rows, lines, columns), columns, others), as_text, decimal)


def _decoded(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _top(text: str, delimiter: str) -> list[list[str]]:
    lines = text.split("\n", MAX_TITLE_ROWS + 1)[: MAX_TITLE_ROWS + 1]
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]


def _rows(text: str, delimiter: str) -> tuple[pa.Array, list[int]]:
    """The cells of each row, and the line that it ends on."""
    # Without `strict`, a quote that is never closed would swallow the rest of the file.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines: list[int] = []

    # A few rows at a time, since Python's strings take ten times the room of Arrow's.
    def batches() -> Iterator[pa.Array]:
        for batch in batched(((cells, reader.line_num) for cells in reader), 500):
            lines.extend(line for _, line in batch)
            yield pa.array([cells for cells, _ in batch], _ROW)

    try:
        return pa.chunked_array(list(batches()), _ROW).combine_chunks(), lines
    except csv.Error as error:
        raise ValueError(f"Check the quotes on or above line {reader.line_num}: {error}.") from None


def _header(grid: list[list[str]], columns: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best header fits, as (wanted names, all names), and its position."""
    wanted = _folded(columns)
    rows = [_folded(cells) - {""} for cells in grid[: MAX_TITLE_ROWS + 1]] or [set()]
    fits = [(len(wanted & names), len(names)) for names in rows]
    best = max(range(len(fits)), key=lambda position: (fits[position][0], fits[position][1] > 1))
    return fits[best], best


def _cells(rows: pa.Array, lines: list[int], columns: Sequence[str]) -> pd.DataFrame:
    """The rows under the header that are not empty, as text."""
    top = _header(rows[: MAX_TITLE_ROWS + 1].to_pylist(), columns)[1]
    cells = pd.Series(rows.flatten(), dtype="str").str.replace("\xa0", " ").str.strip().array
    starts = rows.offsets.to_numpy()
    shapes = pd.DataFrame({"start": starts[:-1], "length": np.diff(starts)}, lines)
    # How many cells a row has once those that are empty at its end are gone.
    filled = np.concatenate([[-1], np.flatnonzero(cells != "")])
    shapes["reach"] = filled[filled.searchsorted(starts[1:]) - 1] + 1 - starts[:-1]
    shapes = shapes.iloc[top:].loc[lambda rows: rows["reach"] > 0]
    if len(shapes) < 2:
        raise ValueError("The file has no rows under its header.")
    width = shapes["reach"].iloc[0]
    if len(ragged := shapes["length"][(shapes["length"] < width) | (shapes["reach"] > width)]):
        raise ValueError(
            f"Line {ragged.index[0]} has {ragged.iloc[0]} cells, but the header has {width}. "
            "Remove notes below the table, and put quotes round a cell that holds the delimiter."
        )
    table = pd.DataFrame({k: cells.take(shapes["start"] + k) for k in range(width)}, shapes.index)
    names, table = table.iloc[0].tolist(), table.iloc[1:]
    if (repeats := table.eq(names).all(axis=1)).any():
        raise ValueError(f"Line {repeats.idxmax()} repeats the header. Remove it.")
    if table[0].iloc[-1].casefold() in ("total", "totals", "grand total", "sum"):
        raise ValueError(f"Line {table.index[-1]} is a row of totals. Remove it.")
    return table.set_axis(names, axis=1)


def _chosen(
    frame: pd.DataFrame, columns: Sequence[str], others: bool | Collection[str]
) -> pd.DataFrame:
    asked = [*columns, *(() if isinstance(others, bool) else others)]
    spelling = {name.strip().casefold(): name for name in asked}
    frame = frame.rename(
        columns=lambda name: name if name in asked else spelling.get(name.strip().casefold(), name)
    )
    for name in columns:
        if name not in frame.columns:
            raise ValueError(
                f"The file has no column {name!r}. The closest: {closest(name, frame.columns)}."
            )
    if others is True and "" in frame.columns and frame[[""]].ne("").any(axis=None):
        warnings.warn("Left out a column that has no name, such as a saved index.", stacklevel=3)
    frame = frame.loc[:, frame.columns != "" if others is True else frame.columns.isin(asked)]
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"The file has more than one column named {repeated!r}.")
    return frame


def _folded(names: Iterable[str]) -> set[str]:
    return {name.strip().casefold() for name in names}
