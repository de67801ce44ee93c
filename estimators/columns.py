"""What kind of thing each feature column holds, learned once and applied to later rows."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.frames import as_numbers, column
from bayes_transfer.estimators.identifiers import blank_as_missing, learn_names, positions, union
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.storage import storable

MAX_LEVELS = 10_000
# Text with at most this many distinct values is a category, however few the rows.
FEW_LEVELS = 20
_MOST_SURVEYED = 2 * MAX_LEVELS
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATES = {"datetime64", "datetime", "date"}


@storable
@dataclass(frozen=True)
class Column:
    """One feature: its `kind` is "number", "date", "duration" or "category"."""

    name: Hashable
    kind: str
    levels: pd.Index | None = None

    def numbers(self, X: pd.DataFrame) -> np.ndarray:
        """The cells as floats, NaN where missing. Dates and durations are in days."""
        values = column(X, self.name, "a feature")
        if self.kind == "date":
            values = _as_dates(values, self.name) - pd.Timestamp(0, tz="UTC")
        if self.kind != "number":
            values = pd.to_timedelta(values) / pd.Timedelta(days=1)
        return as_numbers(values, f"Column {self.name!r}")

    def codes(self, X: pd.DataFrame) -> np.ndarray:
        """Each cell's position in `levels`, -1 where it is missing or new."""
        values = blank_as_missing(column(X, self.name, "a feature"))
        return positions(self.levels, values, f"Column {self.name!r}")


@storable
@dataclass(frozen=True)
class Schema:
    """The usable columns of a table, and the names of those left out as identifiers."""

    columns: tuple[Column, ...]
    identifiers: tuple[Hashable, ...] = ()

    @classmethod
    def learn(cls, X: pd.DataFrame) -> Self:
        return cls.learn_in_parts(Shards([X]))

    @classmethod
    def learn_in_parts(cls, tables: Shards) -> Self:
        learned = {each.name: _learn_column(each) for each in tables.sum(_surveys)}
        identifiers = tuple(name for name, found in learned.items() if found is None)
        if identifiers:
            warnings.warn(
                f"Left out {list(identifiers)}: most of their values are distinct, like ids or "
                "free text. Give a column the 'category' dtype to use it as it is.",
                stacklevel=2,
            )
        return cls(tuple(found for found in learned.values() if found), identifiers)

    def read(self, X: pd.DataFrame) -> list[np.ndarray]:
        """One array per column: `codes` of a category, `numbers` of anything else."""
        arrays, unseen = [], {}
        for feature in self.columns:
            if feature.kind != "category":
                arrays.append(feature.numbers(X))
                continue
            arrays.append(feature.codes(X))
            new = blank_as_missing(X[feature.name][arrays[-1] < 0]).dropna()
            if len(new):
                unseen[feature.name] = new.drop_duplicates().tolist()[:3]
        if unseen:
            warnings.warn(
                f"Levels not seen in fitting count as unobserved: {unseen}.", stacklevel=2
            )
        return arrays


@dataclass(frozen=True)
class _Survey:
    """What a column holds, in a form that adds up over parts of its rows.

    `values` are the distinct ones; none if the dtype is numbers or times; and of very many, those
    whose hashes are least.
    """

    name: Hashable
    values: pd.Series
    filled: int

    def __add__(self, other: Self) -> Self:
        values = _least_hashes(union(self.values, other.values))
        return type(self)(self.name, values, self.filled + other.filled)

    @property
    def n_distinct(self) -> int:
        """Exact if there are few, and otherwise estimated to 1% from how the hashes crowd."""
        if len(self.values) < _MOST_SURVEYED:
            return len(self.values)
        return round(len(self.values) * 2.0**64 / _hashes(self.values).max())


def _surveys(X: pd.DataFrame) -> list[_Survey]:
    return [_survey(name, values) for name, values in X.items()]


def _survey(name: Hashable, values: pd.Series) -> _Survey:
    if values.dtype.kind in "iufmM":
        return _Survey(name, values[:0], 0)
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred.startswith("mixed") and not values.map(pd.api.types.is_hashable).all():
        raise TypeError(
            f"Column {name!r} holds lists or dicts. Give each item a column of its own."
        )
    distinct = _least_hashes(values.drop_duplicates().dropna())
    return _Survey(name, distinct, blank_as_missing(values).count())


def _least_hashes(distinct: pd.Series) -> pd.Series:
    if len(distinct) <= _MOST_SURVEYED:
        return distinct
    return distinct.iloc[np.argsort(_hashes(distinct))[:_MOST_SURVEYED]]


def _hashes(values: pd.Series) -> np.ndarray:
    return pd.util.hash_pandas_object(values, index=False, categorize=False).to_numpy()


def _learn_column(survey: _Survey) -> Column | None:
    """The column's kind, or None if it is an identifier."""
    name, inferred = survey.name, pd.api.types.infer_dtype(survey.values)
    if inferred in _NUMBERS:
        return Column(name, "number")
    if inferred in _DATES:
        return Column(name, "date")
    if inferred.startswith("timedelta"):
        return Column(name, "duration")
    distinct = blank_as_missing(survey.values).dropna()
    if inferred != "categorical" and len(distinct) > FEW_LEVELS:
        _refuse_numbers_as_text(name, distinct)
        if survey.n_distinct > survey.filled / 2:
            return None
    if len(distinct) > MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has about {survey.n_distinct:,} levels; the limit is {MAX_LEVELS:,}. "
            "Group its rare levels or drop it."
        )
    return Column(name, "category", learn_names(distinct, f"Column {name!r}"))


def _refuse_numbers_as_text(name: Hashable, distinct: pd.Series) -> None:
    text = distinct[pd.to_numeric(distinct, errors="coerce").isna()]
    if len(text) < len(distinct) / 2:
        culprit = f", perhaps because of {text.tolist()[0]!r}" if len(text) else ""
        raise ValueError(
            f"Column {name!r} holds numbers as text{culprit}. Convert it with pd.to_numeric, or "
            "give it the 'category' dtype if they are codes."
        )


def _as_dates(values: pd.Series, name: Hashable) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values) and values.notna().any():
        raise ValueError(f"Column {name!r} held dates in fitting, but now holds numbers.")
    try:
        return pd.to_datetime(values, format="ISO8601", utc=True)
    except ValueError:
        raise ValueError(f"Column {name!r} must hold dates, or text like 2024-01-31.") from None
