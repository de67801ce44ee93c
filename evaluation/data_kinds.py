"""Which of the catalogue's kinds of data a user's rows can be read as."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.evaluation.problem import Problem

DESCRIPTIONS = {
    "table": "Each row has features",
    "text": "The rows can be read as texts or word counts",
    "ratings": "Each row is a user's rating of an item",
    "measurements": "Every feature is a number",
    "vectors": "Every feature is a number",
    "views": "Each domain has numeric features, which need not be the same",
    "sequences": "Each row is a sequence of tokens",
    "networks": "Rows link people to each other",
}
# Options that name a column, which by default has the option's own name.
COLUMN_OPTIONS = ("user", "item", "friend", "author", "partner", "tokens")
_WORDS_IN_PROSE = 5
# A dense table of counts this wide may be a bag of words; past the second, a weight each is slow.
_LEAST_WORDS, _MOST_WORDS_IN_TABLE = 30, 200


def data_kinds(problem: Problem, options: Mapping[str, Any]) -> list[str]:
    """The kinds that these features can be, the likeliest first."""
    X = problem.features
    if sparse.issparse(X):
        return _count_kinds(X.shape[1]) if _are_counts(X.data) else ["table"]
    roles = {role for role in COLUMN_OPTIONS if options.get(role, role) in X.columns}
    if not problem.labelled.any() and roles & {"friend", "partner"}:
        return ["networks"]
    if _has_sequences(problem, options):
        return ["sequences"]
    if options.get("text") is not None:
        return ["text"]
    if roles >= {"user", "item"}:
        return ["ratings"]
    if not all(pd.api.types.is_numeric_dtype(dtype) for dtype in X.dtypes):
        return ["table"]
    cells = X.to_numpy(dtype=float, na_value=np.nan)
    wide = X.shape[1] >= (2 if options.get("attributes") is not None else _LEAST_WORDS)
    is_bag = wide and _are_counts(cells) and cells.max() > 1 and not cells.all()
    kinds = _count_kinds(X.shape[1]) if is_bag else ["table"]
    if not problem.labelled.any():
        return [*kinds, "measurements"]
    same_columns = not X.isna().groupby(problem.places.to_numpy()).all().any(axis=None)
    return [*kinds, "vectors", "views"] if same_columns else [*kinds, "views"]


def with_text_column(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `text` filled in if the only feature is a column of prose."""
    X = problem.features
    if "text" in options or sparse.issparse(X) or X.shape[1] != 1:
        return dict(options)
    if _has_sequences(problem, options):
        return dict(options)
    words = pd.Series([len(str(cell).split()) for cell in X.iloc[:1000, 0].astype(str).unique()])
    is_prose = words.mean() >= _WORDS_IN_PROSE and len(words) > len(X[:1000]) / 2
    return dict(options) | ({"text": X.columns[0]} if is_prose else {})


def _has_sequences(problem: Problem, options: Mapping[str, Any]) -> bool:
    """Whether there is a column of tokens, and each outcome, if any, is several tags."""
    if options.get("tokens", "tokens") not in problem.X.columns or "text" in options:
        return False
    single = ~problem.y[problem.labelled].head(1000).astype(str).str.contains(" ")
    is_number = pd.api.types.is_numeric_dtype(problem.X[options.get("tokens", "tokens")])
    return not is_number and single.sum() <= len(single) / 2


def _are_counts(cells: np.ndarray) -> bool:
    return bool(((cells >= 0) & (cells == cells.round())).all())


def _count_kinds(width: int) -> list[str]:
    return ["table", "text"] if width <= _MOST_WORDS_IN_TABLE else ["text"]
