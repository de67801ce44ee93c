"""The family of outcomes with more than two classes."""

from typing import Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax, softmax

from bayes_transfer.blocks.linear.families import Array, Family


class Softmax(Family):
    """`y` is a class's position. There is one output fewer than classes: logits sum to zero."""

    @classmethod
    def learn(cls, y: Array, size: Array) -> Self:
        return cls(unit=2.0)

    @property
    def contrasts(self) -> Array:
        """From outputs to logits. Two classes' logits differ as much as one output does."""
        return helmert(self.outputs + 1) / np.sqrt(2)

    def level(self, total: Array, size: Array) -> Array:
        return np.zeros_like(total)

    def mean_chances(self, eta: Array) -> Array:
        return softmax(self.contrasts.T @ eta.mT, axis=1).mean(axis=0).T

    def log_chances(self, eta: Array) -> Array:
        return log_softmax(eta @ self.contrasts, axis=-1)

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        return (self.log_chances(eta) * self._one_hot(y)).sum(axis=-1, keepdims=True)

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        chances, classes = np.exp(self.log_chances(eta)), self.contrasts.T
        mean = chances @ classes
        square = np.tensordot(chances, classes[:, :, None] * classes[:, None, :], axes=1)
        curvature = square - mean[..., :, None] * mean[..., None, :] + 1e-9 * np.eye(self.outputs)
        return self._one_hot(y) @ classes - mean, curvature

    def information(self, size: Array, eta: Array, sigma: Array) -> Array:
        return self.derivatives(size, size, eta, sigma)[1]

    def draw(self, size: Array, eta: Array, sigma: Array, rng: np.random.Generator) -> Array:
        logits = eta @ self.contrasts
        return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1, keepdims=True)

    def _one_hot(self, y: Array) -> Array:
        return y == np.arange(self.outputs + 1)
