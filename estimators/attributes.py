"""A class × attribute table, from a dict or a frame, checked and aligned by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.identifiers import learn_names, positions

MAX_ATTRIBUTES = 1000
_WHAT = "The attribute table"
_FORMS = (
    "a DataFrame indexed by class with a column for each attribute, or a dict such as "
    "{'zebra': {'stripes': 1, 'hooves': 1}, ...} or {'zebra': ['stripes', 'hooves'], ...}"
)


def attribute_table(attributes: Any, labels: pd.Series | None = None) -> pd.DataFrame:
    """Non-negative floats, with a row for each class, sorted, and a column for each attribute.

    Parameters
    ----------
    attributes
        A frame indexed by class; or a dict from each class to its values, by name or in order, or
        to the names of the attributes that it has. Text becomes one indicator for each level.
    labels
        The training labels, each of which must have a row. The other rows are unseen classes.
    """
    given = _as_frame(attributes)
    if given.index.hasnans or given.index.has_duplicates:
        name = given.index[given.index.duplicated() | given.index.isna()].tolist()[0]
        raise ValueError(f"{_WHAT} needs one named row for each class; look at {name!r}.")
    if given.columns.has_duplicates:
        name = given.columns[given.columns.duplicated()].tolist()[0]
        raise ValueError(f"{_WHAT} has more than one column named {name!r}.")
    classes = learn_names(pd.Series(given.index.tolist()), _WHAT).rename("class")
    if labels is not None:
        _require_rows(classes, labels.dropna().drop_duplicates())
    _refuse_cells(given, given.isna(), "every cell needs a value")

    numbers = given.map(lambda cell: cell if isinstance(cell, str) else float(cell))
    indicators = pd.get_dummies(numbers.infer_objects(), prefix_sep="=").astype(float)
    table = indicators.loc[classes].set_axis(classes).rename_axis(columns="attribute")
    if table.shape[1] > MAX_ATTRIBUTES:
        raise ValueError(
            f"{_WHAT} has {table.shape[1]:,} attributes; the limit is {MAX_ATTRIBUTES:,}."
        )
    _refuse_cells(table, (table < 0) | np.isinf(table), "values must be finite and not negative")
    require_distinct(table)
    return table


def require_distinct(table: pd.DataFrame, how: str = "equal attributes") -> None:
    """Refuse classes that the table cannot tell apart."""
    repeated = table[table.duplicated()]
    if len(repeated):
        twins = table.index[(table == repeated.iloc[0]).all(axis=1)].tolist()
        raise ValueError(
            f"The classes {twins} have {how}, so nothing can tell them apart. Add an attribute "
            "on which they differ, or merge them."
        )


def require_binary(table: pd.DataFrame) -> None:
    """Refuse strengths and frequencies, for a model of attributes that are present or absent."""
    _refuse_cells(table, ~table.isin([0, 1]), "this model needs 0 or 1, so choose a threshold")


def plot_attributes(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    unseen: Any = (),
    title: str = "Attributes of each class",
    label: str = "value",
) -> Axes:
    """The table as colours, with the `unseen` classes first, marked by a star."""
    is_unseen = table.index.isin(unseen)
    names = [f"* {name}" if new else name for name, new in zip(table.index, is_unseen, strict=True)]
    marked = table.set_axis(pd.Index(names, name="class", tupleize_cols=False))
    title += " (* has no examples)" if is_unseen.any() else ""
    return plots.heat_map(
        marked.iloc[np.argsort(~is_unseen, kind="stable")], ax, title=title, label=label
    )


def _as_frame(attributes: Any) -> pd.DataFrame:
    if isinstance(attributes, Mapping) and all(map(pd.api.types.is_list_like, attributes.values())):
        rows = [_as_row(each) for each in attributes.values()]
        # An attribute that a class does not name is absent; a list of numbers must be whole.
        absent = {name: 0 for row in rows for name in row if isinstance(name, str)}
        attributes = pd.DataFrame(
            [absent | row for row in rows], index=pd.Index(list(attributes), tupleize_cols=False)
        )
    if not isinstance(attributes, pd.DataFrame) or attributes.empty:
        raise ValueError(f"attributes must describe every class, seen or not, as {_FORMS}.")
    return attributes


def _as_row(values: Any) -> dict[Any, Any]:
    if isinstance(values, Mapping | pd.Series):
        return dict(values.items())
    if all(isinstance(each, str) for each in values):
        return dict.fromkeys(sorted(values), 1)
    return dict(enumerate(values))


def _require_rows(classes: pd.Index, labels: pd.Series) -> None:
    unknown = labels[positions(classes, labels, "y") < 0].tolist()
    if unknown:
        raise ValueError(
            f"y has the classes {unknown[:10]}, which the attribute table lacks. Its rows must be "
            f"indexed by class; the closest to {unknown[0]!r} are {closest(unknown[0], classes)}."
        )


def _refuse_cells(table: pd.DataFrame, wrong: pd.DataFrame, rule: str) -> None:
    if wrong.any(axis=None):
        row, column = np.argwhere(wrong.to_numpy())[0]
        raise ValueError(
            f"{_WHAT} has {table.iloc[row, column]} for the class {table.index.tolist()[row]!r} "
            f"and the attribute {table.columns.tolist()[column]!r}: {rule}."
        )
