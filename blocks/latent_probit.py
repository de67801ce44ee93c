"""Rows from probabilistic PCA, with a probit on their factors, which are summed out.

For loadings F (columns × factors), noise variance v and A = F / v, a row's factors have the
covariance C = (I + FᵀA)⁻¹ and the mean xAC. So an output with weights b on the factors is
Gaussian, and is positive with probability Φ((xACb + bias) / √(1 + bᵀCb)).
"""

from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel, store
from bayes_transfer.blocks.low_rank_gaussian import invert_plus_identity
from bayes_transfer.blocks.probit import group_logp


def latent_probit_logp(
    loadings: Any,
    variance: Any,
    weights: Any,
    bias: Any,
    *,
    statistics: tuple[Any, Any, Any, Any],
    labelled: tuple[Any, Any, Any],
) -> Any:
    """The log density of several groups' rows, less a constant, and of their labels.

    Parameters
    ----------
    loadings, variance, weights, bias
        F, v, b and the bias of each group. Narrow groups are padded with loadings of zero.
    statistics
        Each group's rows, columns and scatter about zero; and a matrix that multiplies `weights`.
    labelled
        Rows, labels and bounds, as for `probit_logp`.
    """
    return LatentProbitLogp()(loadings, variance, weights, bias, *statistics, *labelled)[0]


def rotation_penalty(loadings: Any, pilot: Any, stiffness: Any) -> Any:
    """For each group, Σ stiffness · (FᵀP − PᵀF)², with P the `pilot`'s loadings.

    Any loadings can be rotated to make it zero, so it leaves their covariance free.
    """
    return RotationPenalty()(loadings, pilot, stiffness)[0]


def factors_given_rows(loadings: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AC and C, for a stack of loadings."""
    weighted = loadings / variance[:, None, None]
    covariance = np.linalg.inv(np.eye(loadings.shape[2]) + loadings.mT @ weighted)
    return weighted @ covariance, covariance


@kernel
def _logp_and_gradients(
    loadings: Any, variance: Any, weights: Any, bias: Any,
    count: Any, width: Any, scatter: Any, strength: Any, rows: Any, label: Any, bounds: Any,
) -> Any:  # fmt: skip
    logp, by_loading, by_variance = 0.0, np.empty(loadings.shape), np.empty(len(variance))
    by_weight, by_bias = np.empty(weights.shape), np.empty(bias.shape)
    for g in range(len(count)):
        F, v, n, S = contiguous(loadings[g]), variance[g], count[g], contiguous(scatter[g])
        A, b = F / v, contiguous(strength[g]) @ contiguous(weights[g])
        gram = F.T @ A
        C = gram.copy()
        log_det = width[g] * np.log(v) + invert_plus_identity(C)
        SA, squares = S @ A, np.trace(S) / v
        ASA = A.T @ SA
        logp -= (n * log_det + squares - _inner(C, ASA)) / 2

        Cb = C @ b
        shrink, intercept = np.empty(b.shape[1]), np.empty(b.shape[1])
        for c in range(len(shrink)):
            shrink[c] = (1 + _inner(b[:, c], Cb[:, c])) ** -0.5
            intercept[c] = bias[g, c] * shrink[c]
        own, slopes = slice(bounds[g], bounds[g + 1]), A @ Cb
        labels, by_slope, by_intercept = group_logp(
            slopes * shrink, intercept, contiguous(rows[own]), contiguous(label[own])
        )
        logp += labels

        by_spread = np.empty(len(shrink))
        for c in range(len(shrink)):
            by_bias[g, c] = by_intercept[c] * shrink[c]
            by_shrink = _inner(by_slope[:, c], slopes[:, c]) + by_intercept[c] * bias[g, c]
            by_spread[c] = -by_shrink * shrink[c] ** 3 / 2
        by_slope = by_slope * shrink
        by_Cb = A.T @ by_slope + b * by_spread
        store(by_weight[g], contiguous(strength[g]).T @ (C @ by_Cb + Cb * by_spread))
        # This is the gradient for FᵀA, plus its transpose.
        by_gram = -(C @ (by_Cb @ b.T + b @ by_Cb.T + ASA) @ C) - n * C
        by_A = by_slope @ Cb.T + SA @ C
        store(by_loading[g], A @ by_gram + by_A / v)
        by_variance[g] = (
            (squares - n * width[g] - _inner(by_gram, gram)) / 2 - _inner(by_A, A)
        ) / v
    return np.array(logp), by_loading, by_variance, by_weight, by_bias


@kernel
def _penalty_and_gradient(loadings: Any, pilot: Any, stiffness: Any) -> Any:
    penalty, gradient = 0.0, np.empty(loadings.shape)
    for g in range(len(loadings)):
        overlap = contiguous(loadings[g]).T @ contiguous(pilot[g])
        force = np.empty(overlap.shape)
        for k in range(len(overlap)):
            for m in range(len(overlap)):
                twist = overlap[m, k] - overlap[k, m]
                force[k, m] = 4 * stiffness[g, k, m] * twist
                penalty += stiffness[g, k, m] * twist**2
        store(gradient[g], contiguous(pilot[g]) @ force)
    return np.array(penalty), gradient


@kernel
def _inner(first: Any, second: Any) -> float:
    total = 0.0
    for i in range(first.size):
        total += first.flat[i] * second.flat[i]
    return total


class LatentProbitLogp(FusedOp):
    kernel, n_varying = _logp_and_gradients, 4


class RotationPenalty(FusedOp):
    kernel, n_varying = _penalty_and_gradient, 1
