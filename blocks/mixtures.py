"""Each row's predictive distribution: the equal mixture of its distributions under the draws."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri

from bayes_transfer.blocks.kernels import inlined, kernel

# A SciPy family, and its parameters by name, each broadcasting to draws × rows.
type Outcomes = tuple[Any, dict[str, np.ndarray]]

_DRAWS_FOR_BRACKET = 32
# Abramowitz & Stegun 26.2.19: the normal tail is polynomial(z)^-16 / 2, to within 1.5e-7.
_TAIL = (5.383e-6, 4.88906e-5, 3.80036e-5, 3.2776263e-3, 2.11410061e-2, 4.9867347e-2, 1.0)
# Once a tail is this close, as a share of itself, a Newton step leaves about the square of that.
_CLOSE = 2e-3


def shape_of(outcomes: Outcomes) -> tuple[int, ...]:
    return np.broadcast_shapes(*map(np.shape, outcomes[1].values()))


def moments(outcomes: Outcomes, with_sd: bool) -> np.ndarray:
    """Rows × 1 of the mean, or rows × 2 with the sd."""
    family, parameters = outcomes
    means = parameters["loc"] if family is stats.norm else family.mean(**parameters)
    if not with_sd:
        return means.mean(axis=0)[:, None]
    variances = parameters["scale"] ** 2 if family is stats.norm else family.var(**parameters)
    variance = np.broadcast_to(variances, means.shape).mean(axis=0) + means.var(axis=0)
    return np.column_stack([means.mean(axis=0), np.sqrt(variance)])


def log_density_by_draw(outcomes: Outcomes, y: np.ndarray) -> np.ndarray:
    """Draws × rows: the log density of `y`, or its log probability if it is discrete."""
    family, parameters = outcomes
    if family is stats.norm:
        # SciPy takes several times longer over checking its arguments than over this.
        loc, scale = parameters["loc"], parameters["scale"]
        return np.square(y - loc) * (-0.5 / scale**2) - np.log(np.sqrt(2 * np.pi) * scale)
    density = family.logpmf if isinstance(family, stats.rv_discrete) else family.logpdf
    return density(y, **parameters)


def log_density(outcomes: Outcomes, y: np.ndarray) -> np.ndarray:
    by_draw = log_density_by_draw(outcomes, y)
    top = by_draw.max(axis=0).clip(*np.finfo(float).max * np.array([-1, 1]))
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(by_draw - top).mean(axis=0))


def quantile(outcomes: Outcomes, level: float) -> np.ndarray:
    (family, parameters), shape = outcomes, shape_of(outcomes)
    if family is stats.norm:
        loc = np.broadcast_to(parameters["loc"], shape)
        scale = np.asarray(parameters["scale"]) * np.ones((shape[0], 1))
        by_row = (np.require(each.T, float, ["C", "W"]) for each in (loc, 1 / scale))
        return _normal_quantiles(*by_row, level, ndtri(level))
    if hasattr(family, "quantile"):
        return family.quantile(level, **parameters)
    full = {name: np.broadcast_to(value, shape) for name, value in parameters.items()}
    discrete, rows = isinstance(family, stats.rv_discrete), np.arange(shape[1])

    def excess(point: np.ndarray, row: np.ndarray) -> np.ndarray:
        chosen = {name: value[:, row] for name, value in full.items()}
        return family.cdf(point, **chosen).mean(axis=0) - level

    def bracket(step: int, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        each = family.ppf(level, **{name: value[::step, row] for name, value in full.items()})
        return each.min(axis=0), each.max(axis=0)

    # The quantile lies between the components' least and greatest, and nearly always a few's.
    low, high = bracket(1 + shape[0] // _DRAWS_FOR_BRACKET, rows)
    missed = rows[(excess(low - discrete, rows) >= 0) | (excess(high, rows) < 0)]
    low[missed], high[missed] = bracket(1, missed)
    if not discrete:
        found = find_root(excess, (low, high), args=(rows,), tolerances={"fatol": 1e-6})
        return np.where(found.success, found.x, low)
    while len(row := rows[low < high]):
        middle = np.floor((low[row] + high[row]) / 2)
        reached = excess(middle, row) >= 0
        high[row[reached]], low[row[~reached]] = middle[reached], middle[~reached] + 1
    return high


@kernel(fastmath={"reassoc", "contract"})
def _normal_quantiles(loc: np.ndarray, inverse: np.ndarray, level: float, z: float) -> np.ndarray:
    """Newton's method from the normal of equal moments, kept in a bracket.

    `loc` is rows × draws, and the `inverse` of the scale has as many rows or one.
    """
    found, n = np.empty(len(loc)), loc.shape[1]
    for i in range(len(loc)):
        means, inverses = loc[i], inverse[min(i, len(inverse) - 1)]
        mean = variance = 0.0
        for j in range(n):
            mean += means[j]
        mean /= n
        for j in range(n):
            variance += (means[j] - mean) ** 2 + 1 / inverses[j] ** 2
        sd, odds = np.sqrt(variance / n), np.sqrt(level / (1 - level))
        # Cantelli's inequality gives the bracket.
        low, point, high = mean - sd / odds, mean + z * sd, mean + sd * odds
        for _ in range(100):
            below = slope = 0.0
            for j in range(n):
                cdf, pdf = _standard_normal((point - means[j]) * inverses[j])
                below, slope = below + cdf, slope + pdf * inverses[j]
            excess = below / n - level
            low, high = (point, high) if excess < 0 else (low, point)
            point -= excess * n / slope
            if not low <= point <= high:
                point = (low + high) / 2
            elif abs(excess) < _CLOSE * min(level, 1 - level):
                break
        found[i] = point
    return found


@inlined
def _standard_normal(z: float) -> tuple[float, float]:
    """The cdf and pdf in plain arithmetic, which LLVM can vectorise, as it cannot erf."""
    value = slope = 0.0
    for coefficient in _TAIL:
        value, slope = value * abs(z) + coefficient, slope * abs(z) + value
    inverse = 1 / value
    tail = (((inverse**2) ** 2) ** 2) ** 2 / 2
    return tail if z < 0 else 1 - tail, 16 * tail * slope * inverse
