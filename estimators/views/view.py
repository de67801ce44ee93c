"""One set of columns, as standardised numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.measurements import MeasurementTable
from bayes_transfer.estimators.storage import storable

# A column that is nearly constant in the training rows would otherwise swamp the others.
MOST_SDS = 5.0


@storable
@dataclass(frozen=True)
class View:
    """The columns that some rows fill.

    Attributes
    ----------
    centre, scale
        Means and sds. The scale of a constant column is infinite, so that it always reads as 0.
    required
        Whether the column must be present at prediction, as it must if every row filled it.
    """

    table: MeasurementTable
    centre: np.ndarray
    scale: np.ndarray
    required: np.ndarray

    @classmethod
    def learn(cls, X: pd.DataFrame, most_columns: int) -> Self:
        table = MeasurementTable.learn(X.dropna(axis=1, how="all"), most_columns)
        values = table.read(X)
        varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
        scale = np.where(varies, np.nanstd(values, axis=0), np.inf)
        return cls(table, np.nanmean(values, axis=0), scale, ~np.isnan(values).any(axis=0))

    def read(self, X: pd.DataFrame) -> np.ndarray:
        """Rows × columns, NaN where a cell is empty or its column absent."""
        optional = self.table.names[~self.required]
        values = self.table.read(X.reindex(columns=X.columns.union(optional, sort=False)))
        return np.clip((values - self.centre) / self.scale, -MOST_SDS, MOST_SDS)


def padded(arrays: list[np.ndarray]) -> np.ndarray:
    """Matrices of different shapes as one stack, filled out with zeros."""
    stack = np.zeros((len(arrays), *np.max([each.shape for each in arrays], axis=0)))
    for layer, each in zip(stack, arrays, strict=True):
        layer[: each.shape[0], : each.shape[1]] = each
    return stack
