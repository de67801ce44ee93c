"""From a table's columns to a design matrix, and from its weights back to the user's units."""

import math
import warnings
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_transfer.blocks.spread import Spread
from bayes_transfer.estimators.columns import Column, Schema
from bayes_transfer.estimators.shards import added
from bayes_transfer.estimators.storage import storable

INTERCEPT = "intercept"
# A term's `level` when it is not a category's.
_VALUE, _MISSING = -1, -2
# Fewer labelled rows than this say too little of how far features range, so all rows are asked.
ROWS_FOR_SCALES = 30
_ROWS_PER_BATCH = 4096


@dataclass(frozen=True)
class Tally:
    """Some rows in a form that adds up: each number's spread, and each category's level counts."""

    rows: int
    columns: list[Any]

    @classmethod
    def of(cls, schema: Schema, cells: list[np.ndarray], chosen: np.ndarray) -> Self:
        columns = [
            Spread.of(values[chosen])
            if column.levels is None
            else np.bincount(values[chosen] + 1, minlength=len(column.levels) + 1)[1:]
            for column, values in zip(schema.columns, cells, strict=True)
        ]
        return cls(int(chosen.sum()), columns)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.rows + other.rows, added(self.columns, other.columns))

    def filled(self, column: int) -> int:
        found = self.columns[column]
        return found.count if isinstance(found, Spread) else int(found.sum())

    def spread(self, column: int, level: int) -> Spread:
        """Of a term's raw values."""
        if level == _MISSING:
            return Spread.of_indicator(self.rows - self.filled(column), self.rows)
        found = self.columns[column]
        return found if level == _VALUE else Spread.of_indicator(found[level], self.filled(column))


@storable
@dataclass(frozen=True)
class Term:
    """One column of the design: (raw - centre) / scale, and 0 where the cell is missing.

    The raw value is a number, or 1 for a category's `level`, or 1 for a missing cell. A category's
    effects are reported against its `reference` level.
    """

    column: int
    level: int
    reference: int
    centre: float
    scale: float

    @property
    def is_number(self) -> bool:
        return self.level == _VALUE


@storable
@dataclass(frozen=True)
class Design:
    """An intercept, then the terms. `constant` names the columns left out for never varying."""

    schema: Schema
    terms: tuple[Term, ...]
    constant: tuple[Hashable, ...]

    @classmethod
    def learn(
        cls,
        schema: Schema,
        typical: Tally,
        everyone: Tally,
        unborrowed: Collection[Hashable],
        with_prior: Collection[Hashable],
    ) -> Self:
        """Centre and scale on the `typical` rows, or on all where those say too little."""
        terms, constant = [], []
        for position, column in enumerate(schema.columns):
            own = column.name in unborrowed
            contrasts = own or column.name in with_prior
            found = list(_learn_terms(position, column, typical, everyone, own, contrasts))
            terms += found
            if not found:
                constant.append(column.name)
        return cls(schema, tuple(terms), tuple(constant))

    def matrix(self, cells: list[np.ndarray], n_rows: int) -> np.ndarray:
        X = np.empty((n_rows, 1 + len(self.terms)))
        for start in range(0, n_rows, _ROWS_PER_BATCH):
            batch = slice(start, start + _ROWS_PER_BATCH)
            columns = np.ones(X[batch].T.shape)
            for row, term in zip(columns[1:], self.terms, strict=True):
                row[:] = (_raw(cells[term.column][batch], term.level) - term.centre) / term.scale
            X[batch] = np.where(np.isnan(columns), 0, columns).T
        return X

    @property
    def names(self) -> list[str]:
        return [INTERCEPT, *map(self._name, self.terms)]

    def among(self, columns: Collection[Hashable], with_missing: bool = True) -> np.ndarray:
        """Which columns of the design come from these columns of the table."""
        chosen = (
            self.schema.columns[term.column].name in columns
            and (with_missing or term.level != _MISSING)
            for term in self.terms
        )
        return np.array([False, *chosen])

    @property
    def scales(self) -> np.ndarray:
        return np.array([1, *(term.scale for term in self.terms)])

    def to_effects(self) -> pd.DataFrame:
        """Effects × weights: the map from weights to coefficients in the user's units.

        The intercept is the predictor with numbers at zero and categories at their reference.
        """
        per_unit = np.diag(1 / self.scales)
        effects = per_unit.copy()
        references = {
            term.column: position
            for position, term in enumerate(self.terms, start=1)
            if term.level == term.reference >= 0
        }
        for position, term in enumerate(self.terms, start=1):
            effects[0] -= term.centre * per_unit[position]
            if term.level >= 0 and term.column in references:
                effects[position] -= per_unit[references[term.column]]
        effects[0] += per_unit[list(references.values())].sum(axis=0)
        kept = ~np.isin(np.arange(len(effects)), list(references.values()))
        return pd.DataFrame(effects, index=pd.Index(self.names, name="term"))[kept]

    def warn_if_constants_vary(self, cells: list[np.ndarray]) -> None:
        varying = [
            column.name
            for column, values in zip(self.schema.columns, cells, strict=True)
            if column.name in self.constant and pd.Series(values).nunique() > 1
        ]
        if varying:
            warnings.warn(
                f"{varying} never varied in the first fit, and so stay out of the model. To add a "
                "column later, name it in no_borrow= from the start.",
                stacklevel=2,
            )

    def _name(self, term: Term) -> str:
        column = self.schema.columns[term.column]
        if term.level == _MISSING:
            return f"{column.name}[missing]"
        level = True if column.levels is None else column.levels.tolist()[term.level]
        return str(column.name) if level is True else f"{column.name}[{level}]"


def is_missing(values: np.ndarray) -> np.ndarray:
    """Which cells of a column from `Schema.read` are missing."""
    return np.isnan(values) if values.dtype.kind == "f" else values < 0


def _raw(values: np.ndarray, level: int) -> np.ndarray:
    if level == _MISSING:
        return is_missing(values).astype(float)
    return values if level == _VALUE else np.where(values < 0, np.nan, values == level)


def _learn_terms(
    position: int, column: Column, typical: Tally, everyone: Tally, own: bool, contrasts: bool
) -> Iterator[Term]:
    if not everyone.filled(position):
        return
    levels, reference, widening = [_VALUE], _VALUE, 1.0
    if column.levels is not None:
        # The baseline of a column that is not borrowed must be one that the sources have.
        seen = typical if own and typical.filled(position) else everyone
        reference = int(np.flatnonzero(seen.columns[position])[0])
        levels = list(range(len(column.levels)))
        if contrasts or len(levels) == 2:
            levels.remove(reference)
        else:
            # With a weight for every level, a difference of two is as wide as a single contrast.
            widening = math.sqrt(2)
    for level in [*levels, _MISSING]:
        known, usual = everyone.spread(position, level), typical.spread(position, level)
        if not known.varies and not (own and level == _VALUE):
            continue
        usual = usual if usual.count else known
        centre = usual.low if own and not usual.has_inner else usual.centre
        enough = usual.count >= ROWS_FOR_SCALES and usual.varies
        scale = _scale(usual if enough else known) * (widening if level >= 0 else 1)
        yield Term(position, level, reference, float(centre), float(scale))


def _scale(values: Spread) -> float:
    """The sd; but half the gap of a two-valued column, lest a rare value seem a huge change."""
    return values.sd if values.has_inner else (values.high - values.low or 1) / 2
