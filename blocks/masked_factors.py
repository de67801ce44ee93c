"""Factor analysis in which each row switches each factor on or off, with all 2^K masks summed out.

For loadings W and A = W / noise, the factors that a mask keeps have the covariance
C = (I + AWᵀ)⁻¹, over those factors alone, and the mean Cu, where u = Ax. The mask multiplies the
density that noise alone gives the row by √|C| · exp(uᵀCu / 2).
"""

from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.hidden_states import normalise
from bayes_transfer.blocks.kernels import kernel
from bayes_transfer.blocks.low_rank_gaussian import Conditional


def masked_logp(loadings: Any, rate: Any, mean: Any, noise: Any, rows: Any, bounds: Any) -> Any:
    """The log likelihood of several groups of rows, whose NaN cells are summed out.

    Group g has the rows from `bounds[g]` to `bounds[g + 1]`, and its own `rate` of each factor,
    `mean` and `noise` variances. Rows with the same gaps are faster side by side.
    """
    return MaskedFactorsLogp()(loadings, rate, mean, noise, rows, bounds)[0]


def condition_masked(
    loadings: np.ndarray, rate: np.ndarray, noise: np.ndarray, centred: np.ndarray
) -> Conditional:
    """Each row's log density, its expected masked scores, and the variance of its NaN cells."""
    arrays = (np.array(each, order="C") for each in (loadings, rate, noise, centred))
    log_density, scores, products, _ = _given_rows(*arrays)
    gaps, variance = np.isnan(centred), np.zeros(centred.shape)
    if gaps.any():
        pairs = (loadings[:, None] * loadings).reshape(-1, len(noise))
        variance = gaps * (noise + products @ pairs - (scores @ loadings) ** 2)
    return Conditional(log_density, scores, variance)


@kernel
def _tabulate(gram: Any, rate: Any, covariance: Any, log_weight: Any) -> None:
    """Each mask's C, and the log of its prior times √|C|. A mask extends one with a factor less."""
    n_factors, step = len(rate), np.empty(len(rate))
    log_weight[0] = 0.0
    for k in range(n_factors):
        for old in range(2**k):
            new, pivot = old + 2**k, 1 + gram[k, k]
            for a in range(k):
                step[a] = 0.0
                for b in range(k):
                    step[a] -= covariance[a, b, old] * gram[b, k]
                pivot += step[a] * gram[a, k]
            step[k] = 1.0
            for a in range(k + 1):
                for b in range(k + 1):
                    covariance[a, b, new] = covariance[a, b, old] + step[a] * step[b] / pivot
            log_weight[new] = log_weight[old] + np.log(rate[k] / np.sqrt(pivot))
            log_weight[old] += np.log1p(-rate[k])


@kernel
def _given_rows(W: Any, rate: Any, noise: Any, rows: Any) -> Any:
    """Each row's log density; and its expected scores, products of scores, and mask."""
    (n_factors, n_features), n_masks = W.shape, 2 ** len(W)
    log_density, products = np.empty(len(rows)), np.empty((len(rows), n_factors**2))
    scores, on = np.empty((len(rows), n_factors)), np.empty((len(rows), n_factors))
    covariance, log_weight = np.zeros((n_factors, n_factors, n_masks)), np.empty(n_masks)
    means, weighted = np.empty((n_factors, n_masks)), np.empty((n_factors, n_masks))
    A, x, u, share = np.empty(W.shape), np.empty(n_features), np.empty(n_factors), np.empty(n_masks)
    has, constant = np.empty((n_factors, n_masks)), np.empty(n_features)
    for k in range(n_factors):
        for s in range(n_masks):
            has[k, s] = s >> k & 1
    for j in range(n_features):
        constant[j] = np.log(2 * np.pi * noise[j])
    for i in range(len(rows)):
        deviance, other_gaps = 0.0, i == 0
        for j in range(n_features):
            gap = np.isnan(rows[i, j])
            other_gaps |= gap != np.isnan(rows[i - 1, j])
            x[j] = 0.0 if gap else rows[i, j]
            deviance += 0.0 if gap else constant[j] + x[j] ** 2 / noise[j]
        if other_gaps:
            for k in range(n_factors):
                for j in range(n_features):
                    A[k, j] = 0.0 if np.isnan(rows[i, j]) else W[k, j] / noise[j]
            _tabulate(A @ W.T, rate, covariance, log_weight)
        np.dot(A, x, u)
        np.dot(covariance.reshape(n_factors, -1).T, u, means.reshape(-1))
        np.dot(means.T, u, share)
        for s in range(n_masks):
            share[s] = log_weight[s] + share[s] / 2
        log_density[i] = normalise(share) - deviance / 2
        for k in range(n_factors):
            for s in range(n_masks):
                weighted[k, s] = means[k, s] * share[s]
        np.dot(means, share, scores[i])
        np.dot(has, share, on[i])
        np.dot(covariance.reshape(-1, n_masks), share, products[i])
        between = (weighted @ means.T).reshape(-1)
        for pair in range(len(between)):
            products[i, pair] += between[pair]
    return log_density, scores, products, on


@kernel
def _logp_and_gradients(
    loadings: Any, rate: Any, mean: Any, noise: Any, rows: Any, bounds: Any
) -> Any:
    """By Fisher's identity, each gradient is its expectation were masks and scores known."""
    W, (n_factors, n_features) = contiguous(loadings), loadings.shape
    logp, by_loading, by_rate = 0.0, np.zeros(W.shape), np.zeros(rate.shape)
    by_mean, by_noise = np.zeros(mean.shape), np.zeros(noise.shape)
    for g in range(len(rate)):
        x, variance = rows[bounds[g] : bounds[g + 1]] - mean[g], contiguous(noise[g])
        log_density, scores, products, on = _given_rows(W, contiguous(rate[g]), variance, x)
        seen, fitted = np.empty(x.shape), scores @ W
        for i in range(len(x)):
            logp += log_density[i]
            for k in range(n_factors):
                by_rate[g, k] += on[i, k] - rate[g, k]
            for j in range(n_features):
                seen[i, j] = not np.isnan(x[i, j])
                x[i, j] = x[i, j] if seen[i, j] else 0.0
                by_mean[g, j] += x[i, j] - seen[i, j] * fitted[i, j]
                by_noise[g, j] += x[i, j] * (x[i, j] - 2 * fitted[i, j]) - seen[i, j] * variance[j]
        with_cells, summed = scores.T @ x, seen.T @ products
        for j in range(n_features):
            for k in range(n_factors):
                expected = 0.0
                for m in range(n_factors):
                    expected += summed[j, k * n_factors + m] * W[m, j]
                by_loading[k, j] += (with_cells[k, j] - expected) / variance[j]
                by_noise[g, j] += W[k, j] * expected
            by_mean[g, j] /= variance[j]
            by_noise[g, j] /= 2 * variance[j] ** 2
        for k in range(n_factors):
            by_rate[g, k] /= rate[g, k] * (1 - rate[g, k])
    return np.array(logp), by_loading, by_rate, by_mean, by_noise


class MaskedFactorsLogp(FusedOp):
    kernel, n_varying = _logp_and_gradients, 4
