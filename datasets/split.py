"""The record that every loader and simulator returns."""

import html
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class TransferSplit:
    """Rows to fit on, and target rows held out to score the fit.

    Attributes
    ----------
    X, y
        The source rows and the permitted target rows. A missing `y` marks an unlabelled row;
        `y` is None where the data have no outcome.
    X_test, y_test
        Held-out target rows.
    domain, target
        The column of `X` that says where each row is from, and its value for the target.
    description
        Origin, credit and terms.
    options
        What else an estimator must be told about these data, such as `text` or `shared_users`.
    truth
        The parameters that generated simulated data.
    """

    X: pd.DataFrame
    y: pd.Series | None
    X_test: pd.DataFrame
    y_test: pd.Series | None
    domain: str
    target: Hashable
    description: str
    options: dict[str, Any] = field(default_factory=dict)
    truth: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> dict[str, Any]:
        """Keywords that describe these data to an estimator: `Model(**split.arguments)`."""
        return {"domain": self.domain, "target": self.target, **self.options}

    def _repr_html_(self) -> str:
        sizes, _, description = repr(self).partition("\n")
        rows = self.X.head(3).iloc[:, :12]
        rows = rows if self.y is None else rows.assign(**{"(y)": self.y.head(3).to_numpy()})
        shown = rows.map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else str(cell)[:60])
        text = f"<pre>{html.escape(sizes)}</pre><p>{html.escape(description)}</p>"
        return f"<div>{text}{shown.to_html(border=0)}</div>"

    def __repr__(self) -> str:
        return (
            f"TransferSplit({len(self.X):,} rows to fit on, {len(self.X_test):,} held out, "
            f"domain={self.domain!r}, target={self.target!r})\n{self.description}"
        )
