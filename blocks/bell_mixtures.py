"""Equal mixtures, one for each row, of normals or, if `heavy`, of Student's t with `DEGREES`.

`loc` and `scale` broadcast to draws × rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from bayes_transfer.blocks.fast_doubles import exp
from bayes_transfer.blocks.kernels import inlined, kernel

# With four degrees of freedom, the cdf has a closed form.
DEGREES = 4
_compiled = kernel(fastmath={"reassoc", "contract"})
# Abramowitz & Stegun 26.2.19: the normal tail is polynomial(z)^-16 / 2, to within 1.5e-7.
_TAIL = (5.383e-6, 4.88906e-5, 3.80036e-5, 3.2776263e-3, 2.11410061e-2, 4.9867347e-2, 1.0)
# Once a tail is this close, as a share of itself, a Newton step leaves about the square of that.
_CLOSE = 2e-3
# Below this, a sum of densities may have underflowed.
_FAINT = 1e-200


def log_density(y: np.ndarray, loc: np.ndarray, scale: np.ndarray, heavy: bool) -> np.ndarray:
    densities = _student_log_densities if heavy else _normal_log_densities
    return densities(*_by_row(loc, scale), np.array(y, float))


def quantiles(
    levels: Sequence[float], loc: np.ndarray, scale: np.ndarray, heavy: bool
) -> np.ndarray:
    """Rows × levels."""
    return _quantiles(*_by_row(loc, scale), np.array(levels, float), ndtri(levels), heavy)


def _by_row(loc: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows × draws of the means, and of the scales' inverses, whose one row may serve for all."""
    shape = np.broadcast_shapes(np.shape(loc), np.shape(scale))
    # A broadcast view is read-only, so it would be copied.
    means = loc if np.shape(loc) == shape else np.broadcast_to(loc, shape)
    inverses = np.ones((shape[0], 1)) / scale
    return np.require(means.T, float, ["C", "W"]), np.ascontiguousarray(inverses.T)


@_compiled
def _student_log_densities(loc: np.ndarray, inverse: np.ndarray, y: np.ndarray) -> np.ndarray:
    found = np.empty(len(loc))
    for i in range(len(loc)):
        density = _cdf_and_pdf(y[i], loc[i], inverse[min(i, len(inverse) - 1)], True)[1]
        found[i] = np.log(density)
    return found


@_compiled
def _normal_log_densities(loc: np.ndarray, inverse: np.ndarray, y: np.ndarray) -> np.ndarray:
    found, n = np.empty(len(loc)), loc.shape[1]
    for i in range(len(loc)):
        means, inverses, point = loc[i], inverse[min(i, len(inverse) - 1)], y[i]
        least, total = 0.0, _scaled_total(point, means, inverses, 0.0)
        if total < _FAINT:
            least = (((point - means) * inverses) ** 2).min()
            total = _scaled_total(point, means, inverses, least) if least < np.inf else 0.0
        found[i] = np.log(total / (n * np.sqrt(2 * np.pi))) - least / 2
    return found


@inlined
def _scaled_total(point: float, means: np.ndarray, inverses: np.ndarray, least: float) -> float:
    """The sum of the densities at a point, times √(2π) exp(least / 2)."""
    total = 0.0
    for j in range(len(means)):
        z = (point - means[j]) * inverses[j]
        total += inverses[j] * exp((least - z * z) / 2)
    return total


@_compiled
def _quantiles(
    loc: np.ndarray, inverse: np.ndarray, levels: np.ndarray, z: np.ndarray, heavy: bool
) -> np.ndarray:
    found, n = np.empty((len(loc), len(levels))), loc.shape[1]
    for i in range(len(loc)):
        means, inverses = loc[i], inverse[min(i, len(inverse) - 1)]
        # Scales that serve for all rows are summed only once.
        if i < len(inverse):
            noise = 0.0
            for j in range(n):
                noise += 1 / inverses[j] ** 2
        mean = scatter = 0.0
        for j in range(n):
            mean += means[j]
        mean /= n
        for j in range(n):
            scatter += (means[j] - mean) ** 2
        sd = np.sqrt((scatter + noise * (DEGREES / (DEGREES - 2) if heavy else 1)) / n)
        for k, level in enumerate(levels):
            # Cantelli's inequality gives the bracket.
            odds = np.sqrt(level / (1 - level))
            low, first, high = mean - sd / odds, mean + z[k] * sd, mean + sd * odds
            found[i, k] = _root(means, inverses, heavy, level, low, first, high)
    return found


@inlined
def _root(
    means: np.ndarray, inverses: np.ndarray, heavy: bool, level: float, low: float, point: float,
    high: float,
) -> float:  # fmt: skip
    """Where the mixture's cdf is `level`, by Newton's method from a point, kept in a bracket."""
    for _ in range(100):
        below, slope = _cdf_and_pdf(point, means, inverses, heavy)
        excess = below - level
        low, high = (point, high) if excess < 0 else (low, point)
        point -= excess / slope
        if not low <= point <= high:
            point = (low + high) / 2
        elif abs(excess) < _CLOSE * min(level, 1 - level):
            break
    return point


@_compiled
def _cdf_and_pdf(
    point: float, means: np.ndarray, inverses: np.ndarray, heavy: bool
) -> tuple[float, float]:
    below = slope = 0.0
    for j in range(len(means)):
        z = (point - means[j]) * inverses[j]
        cdf, pdf = _standard_student(z) if heavy else _standard_normal(z)
        below, slope = below + cdf, slope + pdf * inverses[j]
    return below / len(means), slope / len(means)


@inlined
def _standard_student(z: float) -> tuple[float, float]:
    cosine = 1 / np.sqrt(1 + z * z / 4)
    sine = z * cosine / 2
    return 0.5 + sine * (3 - sine * sine) / 4, 0.375 * cosine**5


@inlined
def _standard_normal(z: float) -> tuple[float, float]:
    """The cdf and pdf in plain arithmetic, which LLVM can vectorise, as it cannot erf."""
    value = slope = 0.0
    for coefficient in _TAIL:
        value, slope = value * abs(z) + coefficient, slope * abs(z) + value
    inverse = 1 / value
    tail = (((inverse**2) ** 2) ** 2) ** 2 / 2
    return tail if z < 0 else 1 - tail, 16 * tail * slope * inverse
