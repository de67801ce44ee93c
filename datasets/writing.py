"""Write a CSV in which no name can become a spreadsheet formula."""

from typing import Any, TextIO

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(table: pd.DataFrame, file: TextIO) -> None:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers are left alone."""
    text = table.select_dtypes(exclude=["number", "bool", "datetime"])
    safe = pd.DataFrame(dict(table) | dict(text.astype(object).map(_inert)))
    safe.rename(columns=_inert).to_csv(file, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A bare carriage return would end the row, and let what follows it start a cell.
    cell = cell.replace("\r", "\n")
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
