"""Read a user's CSV, Excel or Parquet file as a typed frame, or say what is wrong with it."""

import csv
import io
import warnings
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from bayes_transfer.datasets.cells import typed
from bayes_transfer.datasets.splitting import closest

type Grid = list[tuple[int, list[str]]]

MAX_TITLE_ROWS = 50
_DELIMITERS = "\t;,|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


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
        grids = [list(enumerate(sheet.fillna("").to_numpy().tolist(), 1)) for sheet in sheets]
        grid, decimal = max(grids, key=lambda grid: _header(grid, columns)[0][0]), "."
    else:
        text = _decoded(path, encoding)
        delimiter = max(_DELIMITERS, key=lambda mark: _header(_top(text, mark), columns)[0])
        grid = _lines(text, delimiter)
        decimal = decimal or ("." if delimiter == "," and '"' not in text else None)
    return typed(_chosen(_cells(grid, columns), columns, others), as_text, decimal)


def _decoded(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _top(text: str, delimiter: str) -> Grid:
    lines = text.split("\n", MAX_TITLE_ROWS + 1)[: MAX_TITLE_ROWS + 1]
    return [
        (0, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in lines
    ]


def _lines(text: str, delimiter: str) -> Grid:
    # Without `strict`, a quote that is never closed would swallow the rest of the file.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise ValueError(f"Check the quotes on or above line {reader.line_num}: {error}.") from None


def _header(grid: Grid, columns: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best header fits, as (wanted names, all names), and its position."""
    wanted = _folded(columns)
    rows = [_folded(cells) - {""} for _, cells in grid[: MAX_TITLE_ROWS + 1]] or [set()]
    fits = [(len(wanted & names), len(names)) for names in rows]
    best = max(range(len(fits)), key=lambda position: (fits[position][0], fits[position][1] > 1))
    return fits[best], best


def _cells(grid: Grid, columns: Sequence[str]) -> pd.DataFrame:
    stripped = [
        (line, [cell.replace("\xa0", " ").strip() for cell in cells]) for line, cells in grid
    ]
    filled = [(line, cells) for line, cells in stripped[_header(grid, columns)[1] :] if any(cells)]
    if len(filled) < 2:
        raise ValueError("The file has no rows under its header.")
    (_, names), *rows = filled
    width = max(position for position, name in enumerate(names, 1) if name)
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header has {width}. Remove notes "
                "below the table, and put quotes round a cell that holds the delimiter."
            )
        if cells[:width] == names[:width]:
            raise ValueError(f"Line {line} repeats the header. Remove it.")
    if rows[-1][1][0].casefold() in ("total", "totals", "grand total", "sum"):
        raise ValueError(f"Line {rows[-1][0]} is a row of totals. Remove it.")
    cells_by_line = {line: cells[:width] for line, cells in rows}
    return pd.DataFrame(cells_by_line.values(), cells_by_line.keys(), names[:width], dtype="str")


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
