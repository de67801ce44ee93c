"""A design with Gaussian bumps after its linear terms, so that a linear model fits curves."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.linear_model import BayesianRidge

from bayes_transfer.estimators.linear.design import Design
from bayes_transfer.estimators.storage import storable

# Centres are saved, so each must be the mean of several rows and never a copy of one.
FEWEST_ROWS_PER_CENTRE = 5
MOST_ROWS = 5000
# In units of the distance between neighbouring centres, and of the linear terms' spread.
_LENGTHS, _HEIGHTS = (0.7, 1.4, 2.8, 5.6), (0.1, 0.5, 2.5, 12.5)


@storable
@dataclass(frozen=True)
class RadialDesign(Design):
    """Bump m is `height` · (exp(−|x − centres[m]|² / 2 `length`²) − `offsets[m]`).

    x holds the `curved` columns of the linear design. `usual_range` has two rows, between which
    most values of each column lie.
    """

    curved: np.ndarray
    centres: np.ndarray
    length: float
    height: float
    offsets: np.ndarray
    usual_range: np.ndarray

    def matrix(self, cells: list[np.ndarray], n_rows: int) -> np.ndarray:
        return self.with_bumps(super().matrix(cells, n_rows))

    def with_bumps(self, linear: np.ndarray) -> np.ndarray:
        bumps = _bumps(linear[:, self.curved], self.centres, self.length)
        return np.hstack([linear, self.height * (bumps - self.offsets)])

    @property
    def names(self) -> list[str]:
        return [*super().names, *(f"(bump {m + 1})" for m in range(len(self.centres)))]

    @property
    def scales(self) -> np.ndarray:
        return np.append(super().scales, np.ones(len(self.centres)))

    def among(self, columns: Collection[Hashable], with_missing: bool = True) -> np.ndarray:
        return np.append(super().among(columns, with_missing), np.zeros(len(self.centres), bool))


def add_bumps(
    design: Design,
    curved: np.ndarray,
    linear: np.ndarray,
    y: np.ndarray,
    domain: np.ndarray,
    n_centres: int,
) -> Design:
    """The design with the length and height of bumps under which these rows are likeliest."""
    rows = np.random.default_rng(0).permutation(len(y))
    linear, y, domain = linear[rows], y[rows], domain[rows]
    x = linear[:, curved]
    centres = _centres(x, n_centres)
    if len(centres) < 2 or not np.ptp(y):
        return design
    spacing = np.median(np.sort(cdist(centres, centres), axis=1)[:, 1])
    usual_range = np.quantile(linear, [0.02, 0.98], axis=0).round(1)

    def candidate(length: float, height: float) -> RadialDesign:
        bumps = _bumps(x, centres, length * spacing)
        unit = np.sqrt(x.var(axis=0).sum() / max(bumps.var(axis=0).sum(), 1e-12))
        shape = float(length * spacing), float(height * unit), bumps.mean(axis=0), usual_range
        return RadialDesign(design.schema, design.terms, design.constant, curved, centres, *shape)

    def log_evidence(each: RadialDesign) -> float:
        # Differences in level between domains are the intercepts' business.
        table = pd.DataFrame(np.column_stack([y / y.std(), each.with_bumps(linear)]))
        within = (table - table.groupby(domain).transform("mean")).to_numpy()
        return BayesianRidge(compute_score=True).fit(within[:, 1:], within[:, 0]).scores_[-1]

    return max((candidate(*each) for each in product(_LENGTHS, _HEIGHTS)), key=log_evidence)


def _centres(x: np.ndarray, n_centres: int) -> np.ndarray:
    # Rounding keeps a change of units, or of the number of threads, from moving them.
    x = x.round(8)
    n = min(n_centres, len(np.unique(x, axis=0)), len(x) // (2 * FEWEST_ROWS_PER_CENTRE))
    if n < 2:
        return x[:0]
    clusters = KMeans(n, n_init=1, random_state=0).fit(x)
    large = np.bincount(clusters.labels_, minlength=n) >= FEWEST_ROWS_PER_CENTRE
    return clusters.cluster_centers_[large].round(6)


def _bumps(x: np.ndarray, centres: np.ndarray, length: float) -> np.ndarray:
    return np.exp(-cdist(x, centres, "sqeuclidean") / (2 * length**2))
