"""Turn a file's cells into numbers, dates and text, never guessing between two readings."""

import warnings
from collections.abc import Collection

import pandas as pd

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
# So few distinct values may be bands such as 0, 1, 2 and 3+, and not numbers with a slip in them.
FEW_VALUES = 10

_SPACES = " \u00a0\u202f'’"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:\{mark}\d*)?|\{mark}\d+)"
    r"(?:[eE][-+]?\d+)?"
    for mark, group in _GROUPING.items()
}
# Digits with at most a sign, a currency or a short unit: $12, 5%, 3 kg, 1/2/2024.
_NUMBER_LIKE = rf"(?:[^\w]{{1,3}}|[A-Z]{{3}} )?\d[\d.,:/eE+{_SPACES}-]*\D{{0,4}}"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORDY_DATE = rf"(?i:[\d ./-]*(?:{_MONTHS})[a-z]*[ .,/-]+\d[\d ,:/-]*)"
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ].+)?"


def typed(cells: pd.DataFrame, as_text: Collection[str], decimal: str | None) -> pd.DataFrame:
    """Each column in its natural type. Those in `as_text` only lose their empty cells."""
    filled = {
        name: values[~values.str.lower().isin(MISSING)]
        for name, values in cells.items()
        if name not in as_text
    }
    decimal = decimal or _decimal_mark([each for each in filled.values() if _is_number(each).all()])
    converted = {name: _converted(values, decimal) for name, values in filled.items()}
    return pd.DataFrame(dict(cells.mask(cells == "")) | converted, cells.index)


def _is_number(values: pd.Series, marks: Collection[str] = ".,") -> pd.Series:
    return values.str.fullmatch("|".join(f"(?:{_NUMBER[mark]})" for mark in marks))


def _decimal_mark(columns: list[pd.Series]) -> str:
    """The mark that the file's unambiguous numbers use."""
    for mark, other in (".,", ",."):
        if any(not _is_number(values, other).all() for values in columns):
            return mark
    for values in columns:
        if len(unclear := values[values.str.contains("[.,]")]):
            raise ValueError(
                f"{_cell(unclear)}, which could be a decimal or thousands. "
                "Pass --decimal . or --decimal , to say which mark is the decimal one."
            )
    return "."


def _converted(values: pd.Series, decimal: str) -> pd.Series:
    is_number = _is_number(values, decimal)
    if is_number.all():
        return _numbers(values, decimal)
    is_date = values.str.fullmatch(_ISO_DATE)
    if is_date.mean() >= 0.5:
        dates = pd.to_datetime(values.where(is_date), format="ISO8601", utc=True, errors="coerce")
        if dates.isna().any():
            raise ValueError(f"{_cell(values[dates.isna()])}, which is not a date like 2024-01-31.")
        return dates.dt.tz_localize(None)
    number_like = values.str.fullmatch(_NUMBER_LIKE) | values.str.fullmatch(_WORDY_DATE)
    if number_like.mean() >= 0.5:
        fault = (
            f"{_cell(values[~is_number])}, which is not a plain number or a date like 2024-01-31"
        )
        if values[number_like].nunique() > FEW_VALUES or _is_number(values).all():
            raise ValueError(f"{fault}. Correct it, or name the column in --categorical.")
        warnings.warn(f"{fault}, so the column is read as categories.", stacklevel=2)
    return values


def _numbers(values: pd.Series, decimal: str) -> pd.Series:
    plain = values.str.replace(_GROUPING[decimal], "", regex=True)
    plain = plain.str.replace(decimal, ".").str.replace("−", "-").str.removeprefix("+")
    if plain.str.contains("[.eE]").any():
        return plain.astype("float64[pyarrow]").astype(float)
    # Whole numbers may be ids, too long for a float to tell apart.
    return pd.to_numeric(plain)


def _cell(values: pd.Series) -> str:
    return f"Column {values.name!r} has {values.iloc[0]!r} on line {values.index[0]}"
