"""Names of things (domains, users, items, levels, classes) as positions, with typos caught."""

from typing import Any

import numpy as np
import pandas as pd


def learn_names(values: pd.Series, what: str) -> pd.Index:
    """The distinct values, sorted. Two spellings of one name are refused.

    A categorical column is taken at its word: its categories are distinct, in their own order.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _plain(values.cat.remove_unused_categories().cat.categories)
    names = _plain(values.dropna().unique())
    if not pd.api.types.is_numeric_dtype(names):
        spellings = _folded(names)
        if spellings.has_duplicates:
            first, second = names[spellings == spellings[spellings.duplicated()][0]][:2]
            raise ValueError(
                f"{what} has both {first!r} and {second!r}. Spell them alike, or give the column "
                "the 'category' dtype if they really differ."
            )
    return names.sort_values(key=(lambda mixed: mixed.map(str)) if names.dtype == object else None)


def union(first: pd.Series, second: pd.Series) -> pd.Series:
    """The distinct values of two parts of one column. Categories that differ are sorted."""
    filled = [each for each in (first, second) if len(each)] or [first]
    both = pd.concat(filled, ignore_index=True).drop_duplicates()
    return both.astype("category") if isinstance(filled[0].dtype, pd.CategoricalDtype) else both


def positions(names: pd.Index, values: pd.Series, what: str) -> np.ndarray:
    """Where each value stands in `names`: -1 if it is missing or new.

    A value that differs from a known name only in type, case or spaces is an error.
    """
    codes, distinct = pd.factorize(values)
    distinct = _plain(distinct)
    found = names.get_indexer(distinct)
    if (found < 0).any() and not all(
        map(pd.api.types.is_any_real_numeric_dtype, (names, distinct))
    ):
        new, known = distinct[found < 0], _folded(names)
        respelled = new[_folded(new).isin(known)]
        if len(respelled):
            twin = names[known == _folded(respelled)[0]].tolist()[0]
            raise ValueError(
                f"{what} has {respelled.tolist()[0]!r}, but the name known to the model is "
                f"{twin!r}. Use the same type, case and spacing."
            )
    return np.append(found, -1)[codes]


def require_filled(values: pd.Series, what: str) -> None:
    """Refuse missing and blank cells in a column that says whose row it is."""
    empty = np.flatnonzero(blank_as_missing(values).isna())
    if len(empty):
        raise ValueError(
            f"{what} is empty in {len(empty)} rows, first at position {empty[0]}. "
            "Fill them in or drop them."
        )


def blank_as_missing(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    blanks = [value for value in values.unique() if isinstance(value, str) and not value.strip()]
    return values.mask(values.isin(blanks)) if blanks else values


def _plain(values: Any) -> pd.Index:
    """An index of the values' natural dtype, whichever nullable or categorical one held them."""
    return pd.Index(pd.Index(values).tolist(), tupleize_cols=False)


def _folded(names: pd.Index) -> pd.Index:
    text = pd.Index([str(name) for name in names], dtype="str").str.strip().str.casefold()
    return text.str.replace(r"^0*(\d+)(\.0*)?$", r"\1", regex=True)
