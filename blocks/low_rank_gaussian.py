"""The Gaussian with covariance Σ = WᵀW + diag(noise), for loadings W of factors × features.

With A = W / noise and M = I + AWᵀ, both |Σ| = |M|·Π noise and Σ⁻¹ = diag(1 / noise) − AᵀM⁻¹A need
only a factors × factors inverse. M is also the precision of a row's factor scores.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel

_LOG_TWO_PI = np.log(2 * np.pi)


def low_rank_logp(
    directions: Any, scales: Any, noise: Any, shift: Any, scatter: Any, count: Any
) -> Any:
    """The log likelihood of several groups of rows, at a cost that is free of their number.

    Parameters
    ----------
    directions, scales
        Factors × features, and groups × factors. Group g has W = scales[g, :, None] * directions.
    noise
        Variances, as groups × features.
    shift, scatter, count
        Group g's `count[g]` rows have scatter `scatter[g] + outer(shift[g], shift[g])` about the
        model's mean. `scatter` and `count` are data, and have no gradient.
    """
    return LowRankGaussianLogp()(directions, scales, noise, shift, scatter, count)[0]


@kernel
def _logp_and_gradients(
    directions: Any, scales: Any, noise: Any, shift: Any, scatter: Any, count: Any
) -> Any:
    """With S the scatter and B = M⁻¹A, the gradient for Σ is ½(Σ⁻¹SΣ⁻¹ − nΣ⁻¹), and WΣ⁻¹ = B."""
    n_factors, n_features = directions.shape
    logp = 0.0
    by_direction, by_scale = np.zeros(directions.shape), np.zeros(scales.shape)
    by_noise, by_shift = np.zeros(noise.shape), np.zeros(shift.shape)
    wide, square = directions.shape, (n_factors, n_factors)
    W, A, B = np.empty(wide), np.empty(wide), np.empty(wide)
    M, BS, BSB, BSBA = np.empty(square), np.empty(wide), np.empty(square), np.empty(wide)
    for g in range(len(count)):
        n, u, precision = count[g], shift[g], 1 / noise[g]
        for k in range(n_factors):
            for j in range(n_features):
                W[k, j] = scales[g, k] * directions[k, j]
                A[k, j] = W[k, j] * precision[j]
        np.dot(A, W.T, M)
        logp -= n / 2 * invert_plus_identity(M)
        np.dot(M, A, B)
        np.dot(B, np.ascontiguousarray(scatter[g]), BS)
        for k in range(n_factors):
            score = 0.0
            for j in range(n_features):
                score += B[k, j] * u[j]
            for j in range(n_features):
                BS[k, j] += score * u[j]
                by_shift[g, j] += score * A[k, j]
        np.dot(BS, B.T, BSB)
        np.dot(BSB, A, BSBA)
        for k in range(n_factors):
            explained = along = 0.0
            for j in range(n_features):
                by_loading = BS[k, j] * precision[j] - BSBA[k, j] - n * B[k, j]
                by_direction[k, j] += by_loading * scales[g, k]
                by_noise[g, j] -= A[k, j] * (by_loading + BS[k, j] * precision[j]) / 2
                along += by_loading * directions[k, j]
                explained += A[k, j] * BS[k, j]
            by_scale[g, k] = along
            logp += explained / 2
        for j in range(n_features):
            squares = (scatter[g, j, j] + u[j] * u[j]) * precision[j]
            logp -= (n * (_LOG_TWO_PI + np.log(noise[g, j])) + squares) / 2
            by_noise[g, j] += (squares - n) * precision[j] / 2
            by_shift[g, j] -= u[j] * precision[j]
    return np.array(logp), by_direction, by_scale, by_noise, by_shift


class LowRankGaussianLogp(FusedOp):
    kernel, n_varying = _logp_and_gradients, 4


class Conditional(NamedTuple):
    """What each row's observed cells imply. `variance` is each cell's, so 0 where observed."""

    log_density: np.ndarray
    scores: np.ndarray
    variance: np.ndarray


def condition(loadings: np.ndarray, noise: np.ndarray, centred: np.ndarray) -> Conditional:
    """Each row's log density and expected factor scores, with its NaN cells summed out."""
    whitened = np.ascontiguousarray((loadings / np.sqrt(noise)).T)
    rows = np.ascontiguousarray(centred)
    return Conditional(*_condition(whitened, whitened.T @ whitened, noise.copy(), rows))


@kernel
def _condition(whitened: Any, gram: Any, noise: Any, rows: Any) -> Any:
    """`whitened` is Wᵀ / √noise. A row's M leaves out the features that it lacks."""
    n_features, n_factors = whitened.shape
    weight, constant = noise**-0.5, _LOG_TWO_PI + np.log(noise)
    cells, log_density = np.zeros(rows.shape), np.empty(len(rows))
    has_gaps, variance = np.zeros(len(rows), np.bool_), np.zeros(rows.shape)
    for i in range(len(rows)):
        deviance = 0.0
        for j in range(n_features):
            if np.isnan(rows[i, j]):
                has_gaps[i] = True
            else:
                cells[i, j] = rows[i, j] * weight[j]
                deviance += constant[j] + cells[i, j] ** 2
        log_density[i] = -deviance / 2
    M, projected = gram.copy(), cells @ whitened
    complete_log_det = invert_plus_identity(M)
    scores = projected @ M
    for i in range(len(rows)):
        log_det, explained = complete_log_det, 0.0
        if has_gaps[i]:
            M, gaps = gram.copy(), np.flatnonzero(np.isnan(rows[i]))
            for gap in gaps:
                for k in range(n_factors):
                    for m in range(n_factors):
                        M[k, m] -= whitened[gap, k] * whitened[gap, m]
            log_det = invert_plus_identity(M)
            np.dot(M, projected[i], scores[i])
            for gap in gaps:
                variance[i, gap] = noise[gap] * (1 + _quadratic(M, whitened[gap]))
        for k in range(n_factors):
            explained += scores[i, k] * projected[i, k]
        log_density[i] += (explained - log_det) / 2
    return log_density, scores, variance


@kernel
def _quadratic(matrix: Any, vector: Any) -> float:
    total = 0.0
    for k in range(len(vector)):
        for m in range(len(vector)):
            total += vector[k] * matrix[k, m] * vector[m]
    return total


@kernel
def invert_plus_identity(M: Any) -> float:
    """Overwrite M with (I + M)⁻¹ and return log |I + M|, by Gauss-Jordan elimination.

    At these sizes it is faster than LAPACK, and it gives NaN where LAPACK would raise.
    """
    size, log_det = len(M), 0.0
    for k in range(size):
        M[k, k] += 1
    for k in range(size):
        log_det += np.log(M[k, k])
        reciprocal, M[k, k] = 1 / M[k, k], 1.0
        for j in range(size):
            M[k, j] *= reciprocal
        for i in range(size):
            if i != k:
                multiple, M[i, k] = M[i, k], 0.0
                for j in range(size):
                    M[i, j] -= multiple * M[k, j]
    return log_det
