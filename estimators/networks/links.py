"""Columns of ids, and the links between them as positions."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.estimators.frames import Rows, column
from bayes_transfer.estimators.identifiers import blank_as_missing, learn_names


@dataclass(frozen=True)
class Links:
    """Who chose what, as positions. A model's data extend it with what they learn from besides."""

    chooser: np.ndarray
    chosen: np.ndarray

    def __len__(self) -> int:
        return len(self.chooser)

    def keep(self, mask: np.ndarray) -> Self:
        return replace(self, chooser=self.chooser[mask], chosen=self.chosen[mask])

    def table(self, n_choosers: int, n_candidates: int) -> sparse.csr_matrix:
        """How often each chose each."""
        cells = (np.ones(len(self)), (self.chooser, self.chosen))
        return sparse.csr_matrix(cells, (n_choosers, n_candidates))


def ids_in(rows: Rows, name: Hashable, option: str) -> pd.Series:
    """A column of ids that may have empty cells, which turn whole numbers into floats."""
    return blank_as_missing(column(rows.X, name, f"{option}=")).convert_dtypes()


def learn_ids(columns: list[pd.Series], what: str) -> pd.Index:
    """The distinct ids in columns that name the same people or things."""
    filled = [each.dropna() for each in columns if each.notna().any()]
    return learn_names(pd.concat(filled), what) if filled else pd.Index([])
