"""A quantile of an equal mixture of any SciPy family, one for each row, by search on its cdf."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri

from bayes_transfer.blocks import bell_mixtures, negative_binomial

_DRAWS_FOR_START, _NEWTON_STEPS, _TOLERANCE = 4, 8, 1e-6
# Float64 cannot tell apart counts that are closer than this share of themselves.
_RESOLUTION = 1e-15


class Mixtures:
    """`parameters` are the family's by name, each as draws × rows."""

    def __init__(self, family: Any, parameters: dict[str, np.ndarray]) -> None:
        self.family, self.parameters = family, parameters
        self.discrete = isinstance(family, stats.rv_discrete)
        self.n_draws = len(next(iter(parameters.values())))

    def by_draw(self, method: str, point: Any, rows: np.ndarray, step: int = 1) -> np.ndarray:
        """Every `step`-th draw × these rows, of one of the family's methods."""
        return getattr(self.family, method)(point, **self._chosen(rows, step))

    def quantile(self, level: float, rows: np.ndarray) -> np.ndarray:
        found = self._by_newton(level, rows)
        if (missed := np.isnan(found)).any():
            found[missed] = self._in_bracket(level, rows[missed])
        return found

    def _chosen(self, rows: np.ndarray, step: int = 1) -> dict[str, np.ndarray]:
        return {name: value[::step, rows] for name, value in self.parameters.items()}

    def _excess(self, point: np.ndarray, rows: np.ndarray, level: float) -> np.ndarray:
        return self.by_draw("cdf", point, rows).mean(axis=0) - level

    def _cdf_and_slope(self, point: np.ndarray, rows: np.ndarray) -> np.ndarray:
        found = np.full((2, len(rows)), np.nan)
        if self.family is stats.nbinom:
            found = negative_binomial.cdf_and_pmf(point, **self._chosen(rows))
        if (left := np.isnan(found[0])).any():
            for each, method in zip(found, ("cdf", "pmf" if self.discrete else "pdf"), strict=True):
                each[left] = self.by_draw(method, point[left], rows[left]).mean(axis=0)
        return found

    @np.errstate(all="ignore")
    def _by_newton(self, level: float, rows: np.ndarray) -> np.ndarray:
        """NaN where a few steps do not arrive, as between groups of draws that lie far apart."""
        point, found = self._start(level, rows), np.full(len(rows), np.nan)
        left = np.flatnonzero(np.isfinite(point))
        for _ in range(_NEWTON_STEPS):
            if not len(left):
                break
            at = np.round(point[left]) if self.discrete else point[left]
            below, slope = self._cdf_and_slope(at, rows[left])
            excess = below - level
            arrived = (
                (excess >= 0) & (excess < slope) if self.discrete else abs(excess) < _TOLERANCE
            )
            found[left[arrived]] = at[arrived]
            # On the probit scale a cdf is nearly straight, even in its tails.
            z = ndtri(below)
            step = (z - ndtri(level)) * np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * slope)
            if self.discrete:
                step = np.floor(step) + ((step >= 0) & (step < 1))
            point[left] = at - step
            left = left[~arrived & np.isfinite(point[left])]
        return found

    def _start(self, level: float, rows: np.ndarray) -> np.ndarray:
        if self.family is stats.poisson:
            # The root of a large count is so nearly normal that this is often the answer.
            roots = np.sqrt(self._chosen(rows)["mu"])
            root = bell_mixtures.quantiles([level], roots, np.array(0.5), heavy=False)[:, 0]
            return np.ceil(root.clip(min=0) ** 2 - 0.75)
        few = self.by_draw("ppf", level, rows, 1 + self.n_draws // _DRAWS_FOR_START)
        return np.quantile(few, level, axis=0)

    def _in_bracket(self, level: float, rows: np.ndarray) -> np.ndarray:
        low, high = self._bracket(level, rows)
        if not self.discrete:
            tolerances = {"fatol": _TOLERANCE}
            found = find_root(self._excess, (low, high), args=(rows, level), tolerances=tolerances)
            return np.where(found.success, found.x, low)
        while len(left := np.flatnonzero(high - low > _RESOLUTION * high)):
            middle = np.floor((low[left] + high[left]) / 2)
            reached = self._excess(middle, rows[left], level) >= 0
            high[left[reached]], low[left[~reached]] = middle[reached], middle[~reached] + 1
        return high

    def _bracket(self, level: float, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantile lies between the components' least and greatest."""
        if self.discrete:
            # By Cantelli's inequality: SciPy's quantiles of large counts are slow, and may be NaN.
            mean, variance = self.family.stats(**self._chosen(rows))
            sd, odds = np.sqrt(variance), np.sqrt(level / (1 - level))
            low, high = np.floor(mean - sd / odds).clip(min=0), np.ceil(mean + sd * odds)
        else:
            low = high = self.by_draw("ppf", level, rows)
        return low.min(axis=0), high.max(axis=0)
