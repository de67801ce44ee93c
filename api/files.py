"""The rows that a command's file holds, in the types that a model expects."""

from argparse import Namespace
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

import pandas as pd

from bayes_transfer.datasets.cells import MISSING
from bayes_transfer.datasets.reading import read_table
from bayes_transfer.estimators.columns import Schema

_COLUMN_OPTIONS = ("text", "exposure", "trials", "user", "item")


def training_rows(arguments: Namespace) -> tuple[pd.DataFrame, pd.Series]:
    """`X` and `y` for `fit`."""
    domain, outcome, options = arguments.domain, arguments.outcome, dict(arguments.option)
    if domain == outcome or outcome in (arguments.features or ()):
        raise ValueError(f"The outcome {outcome!r} cannot also be the domain or a feature.")
    named = [options.get(role) for role in _COLUMN_OPTIONS] + [arguments.time]
    table = read_table(
        arguments.file,
        [
            domain,
            outcome,
            *(arguments.features or ()),
            *arguments.categorical,
            *filter(None, named),
        ],
        others=arguments.features is None,
        as_text=[domain, options.get("text", domain), *arguments.categorical],
        decimal=arguments.decimal,
        encoding=arguments.encoding,
    )
    for name in set(arguments.categorical) - {domain}:
        table[name] = _without_missing_words(table[name]).astype("category")
    if table[domain].dtype == "str" and table[domain].str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        table[domain] = table[domain].astype(int)
    y = table.pop(outcome)
    if y.dtype == "str" and pd.to_numeric(y.dropna(), errors="coerce").notna().mean() >= 0.5:
        raise ValueError(
            f"The outcome {outcome!r} holds numbers and text. Correct it, or name it in "
            "--categorical if those are all classes."
        )
    return table, y


def new_rows(arguments: Namespace, model: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`X` for a fitted model, and the columns to copy to the output."""
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("This model was fitted to an array, so it knows no column names.")
    known = [name for name in model.feature_names_in_ if name != model.domain]
    schema = _schema(model)
    levels = {str(each.name): each.levels for each in schema.columns if each.levels is not None}
    levels[model.domain] = model.domains_
    used = [name for name in known if name not in schema.identifiers]
    reading = {"decimal": arguments.decimal, "encoding": arguments.encoding}
    as_text = [*levels, getattr(model, "text", None) or model.domain]
    X = read_table(arguments.file, used, others=[model.domain], as_text=as_text, **reading)
    for name in X.columns.intersection(levels):
        values = spelled_as(levels[name], X[name])
        is_level = values.isin(levels[name]) | (name == model.domain)
        X[name] = values.where(is_level, _without_missing_words(values))
    if not arguments.keep:
        return X, X[[]]
    wanted = [*used, *arguments.keep]
    kept = read_table(arguments.file, wanted, others=False, as_text=wanted, **reading)
    return X, kept[arguments.keep]


def spelled_as(names: Iterable[Hashable], values: pd.Series) -> pd.Series:
    """Cells as the names that they spell, whatever those names' type and letter case."""
    exact = {str(name): name for name in pd.Index(names).tolist()}
    loose = {_folded(text): name for text, name in exact.items()}

    @cache
    def spelled(cell: Hashable) -> Hashable:
        return exact.get(str(cell), loose.get(_folded(str(cell)), cell))

    return values.astype(object).map(spelled, na_action="ignore")


def _folded(text: str) -> str:
    return text.strip().casefold().removesuffix(".0")


def _without_missing_words(values: pd.Series) -> pd.Series:
    return values.mask(values.astype("str").str.lower().isin(MISSING))


def _schema(model: Any) -> Schema:
    """The kinds that the model's columns had in fitting. Ratings and texts have none."""
    parts = (getattr(part, "schema", part) for part in vars(model).values())
    return next((part for part in parts if isinstance(part, Schema)), Schema(()))
