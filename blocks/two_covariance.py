"""Vectors that scatter about their identity's mean, which scatters about a common one."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel

_EM_STEPS = 30


class Identities(NamedTuple):
    """Each identity's number of vectors, their mean and its weight; and the weighted scatter."""

    n_vectors: np.ndarray
    mean: np.ndarray
    weight: np.ndarray
    scatter: np.ndarray

    def condensed(self) -> "Identities":
        """Fewer, imaginary identities with the same likelihood.

        Of those with equally many vectors, it needs only the total weight, mean and covariance. Two
        points on each principal axis have the same.
        """
        parts, size = [], len(self.scatter)
        for n_vectors in np.unique(self.n_vectors):
            mean, weight = (each[self.n_vectors == n_vectors] for each in (self.mean, self.weight))
            if np.count_nonzero(weight) > 2 * size:
                centre = np.average(mean, axis=0, weights=weight)
                variance, axes = eigh(np.atleast_2d(np.cov(mean.T, aweights=weight, ddof=0)))
                reach = (axes * np.sqrt(size * variance.clip(min=0))).T
                mean = centre + np.vstack([reach, -reach])
                weight = np.full(2 * size, weight.sum() / (2 * size))
            parts.append((np.full(len(mean), n_vectors), mean, weight))
        n_vectors, mean, weight = map(np.concatenate, zip(*parts, strict=True))
        return Identities(n_vectors, mean, weight, self.scatter)


@kernel
def _logp_and_gradients(
    centre: np.ndarray,
    between: np.ndarray,
    within: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    weight: np.ndarray,
    scatter: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    # In the coordinates x @ forward, the within precision is I and the between one is diagonal.
    try:
        root = np.linalg.cholesky(within)
        inverse = np.ascontiguousarray(np.linalg.inv(root))
        precision, turn = np.linalg.eigh(inverse @ np.ascontiguousarray(between) @ inverse.T)
    except Exception:
        return np.array(np.nan), centre * np.nan, between * np.nan, within * np.nan
    forward, back = root @ turn, turn.T @ inverse
    (n_identities, size), spread = mean.shape, 1 / precision

    offset = np.empty((n_identities, size))
    for s, j in np.ndindex(offset.shape):
        offset[s, j] = mean[s, j] - centre[j]
    offset = offset @ forward
    logp, d_centre = 0.0, np.zeros(size)
    pull_between, pull_within = np.empty_like(offset), np.empty_like(offset)
    diagonal_between, diagonal_within = np.zeros(size), np.zeros(size)
    for s, j in np.ndindex(offset.shape):
        variance = spread[j] + 1 / count[s]
        pull = offset[s, j] / variance
        logp -= weight[s] * (np.log(variance) + pull * offset[s, j]) / 2
        d_centre[j] += weight[s] * pull
        pull_between[s, j] = np.sqrt(weight[s]) * pull * spread[j]
        pull_within[s, j] = np.sqrt(weight[s] / count[s]) * pull
        diagonal_between[j] += weight[s] * spread[j] ** 2 / variance
        diagonal_within[j] += weight[s] * (1 / (count[s] * variance) + count[s] - 1)
    d_between, d_within = pull_between.T @ pull_between, pull_within.T @ pull_within
    n_vectors = weight @ count
    for j in range(size):
        d_between[j, j] -= diagonal_between[j]
        d_within[j, j] -= diagonal_within[j]
        logp += n_vectors * np.log(root[j, j])
    d_between, d_within = back.T @ d_between @ back, back.T @ d_within @ back
    for i, j in np.ndindex(size, size):
        logp -= within[i, j] * scatter[i, j] / 2
        d_between[i, j] /= -2
        d_within[i, j] = -(d_within[i, j] + scatter[i, j]) / 2
    return np.array(logp), forward @ d_centre, d_between, d_within


class TwoCovarianceLogp(FusedOp):
    """The weighted log likelihood, but for a constant, with the identities' means summed out.

    It takes the centre, the between and within precisions, and then the parts of `Identities`.
    """

    kernel = _logp_and_gradients
    n_varying = 3


def diagonalised(between: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From precisions: a map that makes the within covariance I, and the between variances."""
    precision, vectors = eigh(between, within)
    return within @ vectors, 1 / precision


def identity_posterior(
    offset: np.ndarray, count: np.ndarray | int, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of an identity, in diagonal coordinates, from `count` vectors' mean."""
    variance = 1 / (1 / spread + count)
    return variance * count * offset, variance


def estimate(
    identities: Identities, freedom: float, between_guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The between and within precisions by EM, about a centre of 0, under Wishart priors."""
    count, mean, weight, scatter = identities
    prior_between, prior_within = freedom * np.diag(between_guess), freedom * np.eye(len(scatter))
    between, within = np.diag(1 / between_guess), np.eye(len(scatter))
    for _ in range(_EM_STEPS):
        forward, spread = diagonalised(between, within)
        back, offset = np.linalg.inv(forward), mean @ forward
        own, doubt = identity_posterior(offset, count[:, None], spread)
        among = (own.T * weight) @ own + np.diag(weight @ doubt)
        miss, rows = offset - own, weight * count
        inside = (miss.T * rows) @ miss + np.diag(rows @ doubt)
        between = np.linalg.inv(prior_between + back.T @ among @ back) * (freedom + weight.sum())
        within = np.linalg.inv(prior_within + scatter + back.T @ inside @ back)
        within *= freedom + rows.sum()
    return between, within
