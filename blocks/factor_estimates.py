"""Quick point estimates of factor loadings, from scatter matrices."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg, special

_MAX_ROUNDS = 200
_LEAST_ROWS = 3
# The chance that sampling noise alone turns any pair of factors.
_FALSE_TURNS = 0.01


@dataclass(frozen=True)
class Pilot:
    """A point estimate for several groups, strongest factor first.

    Attributes
    ----------
    direction
        Factors × features, with a mean square of 1; zero for factors that were not found.
    scale
        Each factor's sd in each group.
    noise
        Each feature's noise variance.
    noise_spread
        The sd, between groups, of a feature's log noise, beyond each group's overall level.
    information
        The rows' worth of evidence on each factor: about the precision of its angle to another.
    """

    direction: np.ndarray
    scale: np.ndarray
    noise: np.ndarray
    noise_spread: float
    information: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return self.information > 0

    @property
    def signal_to_noise(self) -> float:
        """The variance along the strongest factor, over that of the noise."""
        return float((self.scale**2 * (self.direction**2 / self.noise).sum(axis=1)).max())


def fit_pilot(scatter: np.ndarray, count: np.ndarray, n_factors: int) -> Pilot:
    """Pooled factor analysis, rotated to suit the groups, plus what single groups plainly add."""
    pooled, noise = fit_factors(scatter.sum(axis=0) / count.sum(), count.sum(), n_factors)
    pooled, pooled_variance = separate_factors(varimax(pooled), noise, scatter, count)
    found, variances = [pooled], [pooled_variance]
    for group in np.flatnonzero(count >= _LEAST_ROWS):
        expected = pooled.T * pooled_variance[group] @ pooled + np.diag(noise)
        found.append(_overlooked(expected, scatter[group], count[group] - 1)[:n_factors])
        variances.append(np.outer(np.arange(len(count)) == group, np.ones(len(found[-1]))))
    loadings, variance = np.vstack(found), np.hstack(variances)

    signal = variance * (loadings**2 / noise).sum(axis=1)
    likelihood_gain = count @ (signal - np.log1p(signal))
    kept = np.argsort(-likelihood_gain)[:n_factors]
    loadings, variance, signal = loadings[kept], variance[:, kept], signal[:, kept]
    size, spare = np.sqrt((loadings**2).mean(axis=1)), (0, n_factors - len(kept))
    # Signs are free: make each factor's loadings mostly positive.
    direction = loadings / np.copysign(size, (loadings**3).sum(axis=1))[:, None]
    return Pilot(
        direction=np.pad(direction, (spare, (0, 0))),
        scale=np.pad(size * np.sqrt(variance), ((0, 0), spare)),
        noise=noise,
        noise_spread=_noise_spread(pooled.T @ pooled + np.diag(noise), scatter, count),
        information=np.pad(count @ (signal / (1 + signal)) ** 2, spare),
    )


def fit_factors(
    covariance: np.ndarray, n_rows: float, max_factors: int
) -> tuple[np.ndarray, np.ndarray]:
    """Loadings (factors × features) and noise variances, near maximum likelihood.

    Only factors that stand clear of sampling noise are kept.
    """
    variance = noise = np.diag(covariance)
    n_features = len(variance)
    rank = np.arange(min(max_factors, n_features))
    edge = _noise_edge(n_features - rank, np.maximum(n_rows - 1 - rank, 1))
    for _ in range(_MAX_ROUNDS):
        sd = np.sqrt(noise)
        values, vectors = linalg.eigh(
            covariance / np.outer(sd, sd), subset_by_index=(n_features - len(rank), n_features - 1)
        )
        clear = np.logical_and.accumulate(values[::-1] > edge)[::-1]
        loadings = (vectors[:, clear] * np.sqrt(values[clear] - 1)).T * sd
        left = variance - (loadings**2).sum(axis=0)
        # Without a floor one factor may copy one feature, and take all its noise.
        floor = (0.1 * np.mean(left / variance) + 1e-4) * variance
        previous, noise = noise, np.maximum(left, floor)
        if np.abs(noise / previous - 1).max() < 0.1 / np.sqrt(n_rows):
            break
    return loadings, noise


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The rotation of the loadings in which each factor has a few large ones (Kaiser 1958)."""
    rotated = loadings
    for _ in range(_MAX_ROUNDS):
        slope = rotated**3 - rotated * (rotated**2).mean(axis=1, keepdims=True)
        left, _, right = np.linalg.svd(slope @ loadings.T)
        previous, rotated = rotated, left @ right @ loadings
        if np.allclose(rotated, previous, atol=1e-4):
            break
    return rotated


def separate_factors(
    loadings: np.ndarray, noise: np.ndarray, scatter: np.ndarray, count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pooled loadings rotated to suit every group, and each factor's variance in each group.

    Two factors are turned if their scores are significantly correlated within groups, by the angle
    of Cardoso and Souloumiac's joint diagonalisation. That tells private factors from shared ones,
    and leaves the rotation alone where the groups do not differ.
    """
    weighted = loadings / noise
    error = np.linalg.inv(weighted @ loadings.T)
    scoring = error @ weighted
    # One pseudo-row of the pooled fit keeps a group with no rows at variances of one.
    identity, rows = np.eye(len(error)), count[:, None, None]
    signal = (scoring @ scatter @ scoring.T - rows * error + identity) / (rows + 1)
    pairs = list(combinations(range(len(error)), 2))
    critical = special.chdtri(max((count > 1).sum() - 1, 1), _FALSE_TURNS / max(len(pairs), 1))
    rotation, turning = identity.copy(), set()
    for _ in range(_MAX_ROUNDS):
        previous = rotation.copy()
        for pair in pairs:
            axes = rotation[list(pair)]
            (first, overlap), (_, second) = np.moveaxis(axes @ signal @ axes.T, 0, -1)
            errors = np.diag(axes @ error @ axes.T)
            squared = overlap**2 / ((first + errors[0]) * (second + errors[1]))
            if -count @ np.log1p(-squared.clip(max=0.999)) > critical:
                turning.add(pair)
            if pair in turning:
                gap, twice = np.sqrt(count) * (first - second), np.sqrt(count) * 2 * overlap
                angle = np.arctan2(2 * gap @ twice, gap @ gap - twice @ twice) / 4
                cos, sin = np.cos(angle), np.sin(angle)
                rotation[list(pair)] = np.array([[cos, sin], [-sin, cos]]) @ axes
        if np.allclose(rotation, previous, atol=5e-3):
            break
    return rotation @ loadings, np.einsum("ik,gkl,il->gi", rotation, signal, rotation).clip(min=0)


def _noise_edge(n_features: Any, n_rows: Any) -> Any:
    """The greatest eigenvalue of the covariance of pure noise, by Marchenko and Pastur's law."""
    return (1 + np.sqrt(n_features / n_rows)) ** 2


def _overlooked(expected: np.ndarray, scatter: np.ndarray, n_rows: float) -> np.ndarray:
    """Loadings, strongest first, along which rows vary far more than their expected covariance."""
    values, vectors = linalg.eigh(scatter / n_rows, expected)
    # Noise that is higher all round lifts every eigenvalue, and is no factor.
    level = max(1, np.median(values[-int(n_rows) :]) * min(1, n_rows / len(values)))
    # Real rows have heavier tails than Gaussian ones, hence the wide margin.
    clear = values > 2 * level * _noise_edge(len(values), n_rows)
    return (expected @ vectors[:, clear] * np.sqrt(values[clear] - level)).T[::-1]


def _noise_spread(covariance: np.ndarray, scatter: np.ndarray, count: np.ndarray) -> float:
    """DerSimonian and Laird's estimate, less three standard errors, from regression residuals."""
    enough = count >= _LEAST_ROWS
    freedom = (enough.sum() - 1) * (len(covariance) - 1)
    if freedom <= 0:
        return 0.0
    precision = np.linalg.inv(covariance)
    residual = ((precision @ scatter[enough]) * precision).sum(axis=2) / np.diag(precision)
    log_sd = np.log(np.maximum(residual / count[enough, None], 1e-4)) / 2
    weight = 4 / special.polygamma(1, (count[enough] - 1) / 2)
    log_sd -= log_sd.mean(axis=1, keepdims=True)
    log_sd -= weight @ log_sd / weight.sum()
    excess = weight @ (log_sd**2).sum(axis=1) - freedom - 3 * np.sqrt(2 * freedom)
    reach = (len(covariance) - 1) * (weight.sum() - weight @ weight / weight.sum())
    return float(np.sqrt(max(excess, 0) / reach))
