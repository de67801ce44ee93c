"""Likelihoods that are Gaussian in the weights, and the Gaussian priors that they update.

Both come in stacks, with one entry for each domain or for each component of a mixture.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

type Array = np.ndarray

_NULL_EIGENVALUE = 1e-12


class Stack:
    """A record of arrays that share their first axis."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda array: array[index])

    def __add__(self, other: Self) -> Self:
        return self.map(np.add, other)

    def __sub__(self, other: Self) -> Self:
        return self.map(np.subtract, other)

    def add_at(self, entries: list[int], other: Self) -> None:
        """Add to some distinct entries, in place."""
        for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            ours[entries] += theirs

    def map(self, function: Callable[..., Array], *others: Self) -> Self:
        """A record of `function` applied to each array, and to its fellows in `others`."""
        fields = (vars(each).values() for each in (self, *others))
        return type(self)(*map(function, *fields))

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        return stacks[0].map(lambda *arrays: np.concatenate(arrays), *stacks[1:])

    def padded(self, n: int) -> Self:
        """These entries, then zeros up to n."""
        return self.map(
            lambda array: np.pad(array, [(0, n - len(array))] + [(0, 0)] * (array.ndim - 1))
        )

    def where(self, chosen: Array, other: Self) -> Self:
        """These entries where `chosen`, and those of `other` elsewhere."""
        return self.map(lambda ours, theirs: np.where(chosen, ours.T, theirs.T).T, other)


@dataclass(frozen=True)
class Gaussians(Stack):
    """Beliefs about a domain: its weights are N(mean, cov), and its log sigma is normal too."""

    mean: Array
    cov: Array
    log_sigma: Array
    log_sigma_sd: Array

    def draw(self, entry: int, n: int, rng: np.random.Generator) -> Array:
        """n × weights from one entry."""
        variances, axes = np.linalg.eigh(self.cov[entry])
        # The symmetric root, unlike the axes, changes little when the covariance changes little.
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        return self.mean[entry] + rng.normal(size=(n, len(root))) @ root

    def overwritten(self, weights: Array, other: Self) -> Self:
        """These beliefs, but those of `other` about the masked weights, and independently so."""
        kept, taken = np.outer(~weights, ~weights), np.outer(weights, weights)
        mean, cov = np.where(weights, other.mean, self.mean), kept * self.cov + taken * other.cov
        return type(self)(mean, cov, self.log_sigma, self.log_sigma_sd)


@dataclass(frozen=True)
class Sites(Stack):
    """Each is log p(rows | w, u), the sum of

        constant + shift·w - w·precision·w / 2    and    sigma_shift u - sigma_precision u² / 2.

    Here u is log sigma. For normal outcomes the first three are instead the sufficient statistics
    -y'y/2, X'y and X'X of `count` rows, and `given` turns them into the form above.
    """

    precision: Array
    shift: Array
    constant: Array
    count: Array
    sigma_precision: Array
    sigma_shift: Array

    @classmethod
    def empty(cls, n: int, weights: int) -> Self:
        return cls(np.zeros((n, weights, weights)), np.zeros((n, weights)), *np.zeros((4, n)))

    def times(self, powers: Array) -> Self:
        """Each likelihood raised to a power."""
        return self.map(lambda array: (array.T * powers).T)

    def given(self, log_sigma: Array) -> Self:
        """Sites in the weights alone."""
        scale = np.exp(-2 * log_sigma * (self.count > 0))
        rest = log_sigma * (self.sigma_shift - self.sigma_precision * log_sigma / 2)
        rest -= self.count * (log_sigma + np.log(2 * np.pi) / 2)
        return type(self)(
            self.precision * scale[:, None, None],
            self.shift * scale[:, None],
            self.constant * scale + rest,
            *np.zeros((3, len(scale))),
        )

    def log_value(self, entry: int, weights: Array, log_sigma: Array) -> Array:
        """One site of outcomes that are not normal, at each of many draws."""
        site = self[entry]
        in_weights = np.vecdot(site.shift - weights @ site.precision / 2, weights)
        in_sigma = log_sigma * (site.sigma_shift - site.sigma_precision * log_sigma / 2)
        return site.constant + in_weights + in_sigma

    def expected(self, mean: Array, cov: Array) -> Array:
        """The mean of the log site over weights with these moments."""
        pull = self.shift - np.matvec(self.precision, mean) / 2
        return self.constant + np.vecdot(pull, mean) - (self.precision * cov).sum((-2, -1)) / 2

    def update(self, prior: Gaussians) -> "Update":
        """Bayes' rule for the weights. A prior may have no variance in some directions."""
        gain = np.eye(prior.mean.shape[-1]) + prior.cov @ self.precision
        inverse = np.linalg.inv(gain)
        cov = inverse @ prior.cov
        surprise = self.shift - np.matvec(self.precision, prior.mean)
        step = np.matvec(cov, surprise)
        fit = self.expected(prior.mean, np.zeros(1)) + np.vecdot(surprise, step) / 2
        return Update(
            mean=prior.mean + step,
            cov=(cov + cov.mT) / 2,
            log_evidence=fit - np.linalg.slogdet(gain).logabsdet / 2,
            gradient=np.vecmat(surprise, inverse),
            curvature=self.precision @ inverse,
        )

    def as_rows(self, entry: int) -> "ReducedRows":
        values, vectors = np.linalg.eigh(self.precision[entry])
        kept = values > _NULL_EIGENVALUE * values[-1]
        roots, directions = np.sqrt(values[kept]), vectors[:, kept].T
        y = directions @ self.shift[entry] / roots
        return ReducedRows(roots[:, None] * directions, y, self.constant[entry] + y @ y / 2)


@dataclass(frozen=True)
class Update(Stack):
    """The posterior, and the log evidence with its gradient and curvature in the prior's mean."""

    mean: Array
    cov: Array
    log_evidence: Array
    gradient: Array
    curvature: Array


@dataclass(frozen=True)
class ReducedRows:
    """One site as a regression on the fewest rows: its log is leftover - |y - X w|²/2."""

    X: Array
    y: Array
    leftover: float

    def decorrelated(self, cov: Array) -> tuple[Self, Array]:
        """The rows rotated so that X w is uncorrelated if w has covariance `cov`; its variances."""
        variances, rotation = np.linalg.eigh(self.X @ cov @ self.X.T)
        rows = type(self)(rotation.T @ self.X, rotation.T @ self.y, self.leftover)
        return rows, np.maximum(variances, 0)
