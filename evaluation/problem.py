"""The user's rows, outcomes and domains as one thing, to take folds of and to fit models to."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.domains import domain_positions, learn_domains
from bayes_transfer.estimators.frames import Table, as_column, as_table, column, is_frame


@dataclass(frozen=True)
class Problem:
    """Rows indexed by position.

    Attributes
    ----------
    X, y
        As the user gave them, except that a blank label is missing.
    places
        Each row's domain.
    inline
        Whether `X` holds the domains as a column, or they must be passed as `domains=`.
    in_target
        Whether each row is from the target. With no target, all are.
    """

    X: Table
    y: pd.Series
    places: pd.Series
    inline: bool
    in_target: np.ndarray

    @classmethod
    def of(
        cls, X: Any, y: Any, domain: Hashable, target: Hashable, domains: Any, allow_new: bool
    ) -> Self:
        table = as_table(X)
        n_rows = table.shape[0]
        outcome = pd.Series(np.nan, range(n_rows)) if y is None else as_column(y, X, n_rows, "y")
        if domains is None:
            places = column(table, domain, "the domain (arrays pass domains= instead)")
        elif is_frame(X) and domain in table.columns:
            raise ValueError(f"X has the domain column {domain!r}, so drop domains=.")
        else:
            places = as_column(domains, X, n_rows, "domains")
        names, position = learn_domains(places, target, allow_new)
        in_target = (domain_positions(names, places, False) == position) | (position is None)
        return cls(table, outcome.mask(outcome.isin([""])), places, domains is None, in_target)

    @property
    def labelled(self) -> np.ndarray:
        return self.y.notna().to_numpy()

    @property
    def labelled_target(self) -> np.ndarray:
        """The positions of the rows that can be held out."""
        return np.flatnonzero(self.in_target & self.labelled)

    @property
    def has_classes(self) -> bool:
        """Whether the outcome is text, a category, or takes just two values."""
        return not pd.api.types.is_numeric_dtype(self.y) or self.y.nunique() == 2

    @property
    def features(self) -> Table:
        return self.X.drop(columns=[self.places.name]) if self.inline else self.X

    @property
    def routing(self) -> dict[str, Any]:
        """The keywords that go with `X` to any method of an estimator."""
        return {} if self.inline else {"domains": self.places}

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.X.iloc[rows] if is_frame(self.X) else self.X[rows],
            self.y.iloc[rows],
            self.places.iloc[rows],
            self.inline,
            self.in_target[rows],
        )

    def without(self, rows: np.ndarray) -> np.ndarray:
        """The positions of all the other rows."""
        return np.setdiff1d(np.arange(len(self.y)), rows)
