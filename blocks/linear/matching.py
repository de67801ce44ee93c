"""Gaussian sites that match the likelihood of some rows whose outcomes are not normal.

A matched site has the true log likelihood's value, gradient and curvature, each averaged over the
domain's posterior. That is the fixed point of Gaussian variational inference, which biases small
domains far less than an expansion at the mode.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites, Stack

# No row's site may peak further than this from its predictor.
_FARTHEST_PULL = 200
_PREDICTORS_PER_BLOCK = 8192
_POINTS, _MASSES = hermegauss(5)


@dataclass(frozen=True)
class Sample(Stack):
    """Labelled rows. `y` and `size` (trials, exposure or 1) are columns of shape (rows, 1)."""

    X: Array
    y: Array
    size: Array

    @classmethod
    def empty(cls, features: int) -> Self:
        return cls(np.zeros((0, features)), *np.zeros((2, 0, 1)))

    def predictors(self, weights: Array) -> Array:
        """Draws × rows × outputs, from draws × weights."""
        if weights.shape[1] == self.X.shape[1]:
            # Each row's draws lie together, as is quickest for sums over them.
            return (self.X @ weights.T).T[..., None]
        by_output = weights.reshape(len(weights), self.X.shape[1], -1)
        return np.tensordot(by_output, self.X, (1, 1)).mT

    def log_likelihood(self, family: Family, weights: Array, log_sigma: Array) -> Array:
        """Draws × rows."""
        sigma = np.exp(log_sigma)[:, None, None]
        return family.log_likelihood(self.y, self.size, self.predictors(weights), sigma)[..., 0]


def in_blocks(family: Family, samples: Sequence[Sample]) -> Iterator[tuple[list[int], "Block"]]:
    """Small domains together and large ones in pieces, with each block's domains. None repeats."""
    size, filled = 1 + _PREDICTORS_PER_BLOCK // family.outputs, 0
    pieces: dict[int, Sample] = {}
    for domain, sample in enumerate(samples):
        for start in range(0, len(sample), size):
            pieces[domain] = sample[start : start + size]
            if (filled := filled + len(pieces[domain])) >= size:
                yield list(pieces), Block(family, list(pieces.values()))
                pieces, filled = {}, 0
    if pieces:
        yield list(pieces), Block(family, list(pieces.values()))


class Block:
    """Rows of some domains, few enough to stay in the processor's cache."""

    def __init__(self, family: Family, samples: list[Sample]) -> None:
        self._family, self._features = family, [each.X for each in samples]
        self._y = np.concatenate([each.y for each in samples])
        self._size = np.concatenate([each.size for each in samples])
        self._lengths = np.array([len(each) for each in samples])
        self._starts = np.cumsum([0, *self._lengths])

    def sites(self, at: Gaussians) -> Sites:
        """Sites in the weights that match the likelihood where `at` has its mass."""
        family, (mean, cov) = self._family, self._predictors(at)
        nodes, masses = _quadrature(mean, cov)
        arguments = self._y, self._size, nodes, np.exp(at.log_sigma).repeat(self._lengths)[:, None]
        value = np.tensordot(masses, family.log_likelihood(*arguments), 1)
        scores, curvatures = family.derivatives(*arguments)
        score = np.tensordot(masses, scores, 1)
        if family.identity_link:
            curvature = np.tensordot(masses, curvatures, 1)
        else:
            curvature = _steady_curvature(score, scores, nodes - mean, masses)
        precision, shift = self._in_weights(score + np.matvec(curvature, mean), curvature)
        sites = Sites(precision, shift, *np.zeros((4, len(at))))
        return replace(sites, constant=self._totals(value) - sites.expected(at.mean, at.cov))

    def expected(self, at: Gaussians, log_sigmas: Array) -> Array:
        """The rows' log likelihood averaged over the weights, for several log sigmas of each."""
        nodes, masses = _quadrature(*self._predictors(at))
        sigmas = np.exp(log_sigmas).repeat(self._lengths, axis=1)[:, None, :, None]
        values = self._family.log_likelihood(self._y, self._size, nodes, sigmas)
        return np.array([self._totals(np.tensordot(masses, each, 1)) for each in values])

    def _predictors(self, at: Gaussians) -> tuple[Array, Array]:
        """The mean and covariance of every row's linear predictor."""
        outputs, means, covs = self._family.outputs, [], []
        for X, mean, cov in zip(self._features, at.mean, at.cov, strict=True):
            rows, features = X.shape
            means.append(X @ mean.reshape(features, outputs))
            half = (X @ cov.reshape(features, -1)).reshape(rows, outputs, features, outputs)
            covs.append(np.einsum("nafb,nf->nab", half, X))
        return np.concatenate(means), np.concatenate(covs)

    def _in_weights(self, shift: Array, curvature: Array) -> tuple[Array, Array]:
        """From each row's shift and curvature in its predictor to each domain's in its weights."""
        precisions, shifts = [], []
        for X, (first, last) in zip(self._features, pairwise(self._starts), strict=True):
            weighted = X[:, None, :, None] * curvature[first:last, :, None, :]
            shifts.append((X.T @ shift[first:last]).ravel())
            precisions.append((X.T @ weighted.reshape(len(X), -1)).reshape(len(shifts[-1]), -1))
        return np.array(precisions), np.array(shifts)

    def _totals(self, column: Array) -> Array:
        return np.add.reduceat(column[:, 0], self._starts[:-1])


def _quadrature(mean: Array, cov: Array) -> tuple[Array, Array]:
    """Nodes × rows × outputs, and the nodes' masses, for averages over normal predictors."""
    outputs = mean.shape[1]
    if outputs == 1:
        sd = np.sqrt(cov[:, 0].clip(1e-8))
        return mean + _POINTS[:, None, None] * sd, _MASSES / _MASSES.sum()
    axes = np.moveaxis(np.linalg.cholesky(outputs * cov + 1e-9 * np.eye(outputs)), -1, 0)
    return mean + np.concatenate([axes, -axes]), np.full(2 * outputs, 1 / (2 * outputs))


def _steady_curvature(score: Array, scores: Array, offsets: Array, masses: Array) -> Array:
    """The score's slope across the nodes, which is the mean curvature by Stein's identity.

    A row with extreme features has nodes far apart, and its curvature at each of them is zero.
    """
    change, spread = (
        np.einsum("k,kna,knb->nab", masses, offsets, each) for each in (scores, offsets)
    )
    if score.shape[1] == 1:
        curvature = np.maximum(-change / spread, 1e-12)
    else:
        slope = np.linalg.solve(spread, change)
        sizes, axes = np.linalg.eigh(-(slope + slope.mT) / 2)
        curvature = axes * sizes.clip(1e-12)[:, None] @ axes.mT
    size = np.linalg.norm(score, axis=1)[:, None, None] + 1e-300
    return curvature + score[:, :, None] * score[:, None, :] / (size * _FARTHEST_PULL)
