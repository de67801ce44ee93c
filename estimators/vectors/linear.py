"""Models that hold a weight for each output and coordinate, and whose cost grows with the rows."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_transfer.estimators.vectors.base import VectorClassifier
from bayes_transfer.estimators.vectors.data import ClassBasis, Encoded, Vectors
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.settings import ADVI, NUTS, Settings

MIN_DIRECTIONS, MAX_DIRECTIONS = 50, 100
# Rows × outputs × directions. Fewer than 100 directions are little cheaper.
_MOST_WORK_FOR_NUTS = 400_000


class LinearVectorClassifier(VectorClassifier):
    """Base of the softmax and logistic models.

    Parameters
    ----------
    n_components
        How many whitened directions to keep: those in which the classes differ most. By default
        one for each class, but from 50 to 100.
    """

    n_components: int | None = None

    def _basis(self, rows: Vectors) -> ClassBasis:
        size = self.n_components
        if size is None:
            size = min(max(len(self.classes_), MIN_DIRECTIONS), MAX_DIRECTIONS)
        require_count(size, "n_components")
        return ClassBasis.discriminant(rows, size)

    def _n_outputs(self) -> int:
        return len(self.classes_)

    def _auto_engine(self, data: Encoded) -> Settings:
        n_directions = max(data.summary.mean.shape[1], MAX_DIRECTIONS)
        work = len(data.rows) * self._n_outputs() * n_directions
        return NUTS() if work <= _MOST_WORK_FOR_NUTS else ADVI()

    def _resimulate(self, data: Encoded, draw: xr.Dataset, rng: np.random.Generator) -> Encoded:
        # The summary stays, since the basis, the tree and the offsets are part of the design.
        return replace(data, rows=replace(data.rows, label=self._replicate(data, draw, rng)[0, 0]))
