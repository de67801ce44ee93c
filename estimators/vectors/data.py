"""Labelled vectors, the basis in which they are modelled, and each class's statistics there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.storage import storable

# The least share of the within-class covariance that is replaced by a sphere.
MIN_SHRINKAGE = 0.03


@dataclass(frozen=True)
class Vectors:
    """Labelled rows. Indexing picks some of them.

    Attributes
    ----------
    x
        Rows × features, in the user's units.
    label, domain
        Positions in `classes_` and in `domains_`.
    weight
        The power to which each row's likelihood is raised.
    """

    x: np.ndarray
    label: np.ndarray
    domain: np.ndarray
    weight: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.x[rows], self.label[rows], self.domain[rows], self.weight[rows])

    def by_weight(self) -> Self:
        """The rows with new labels, which split any class that has tempered rows and whole ones."""
        pairs = 2 * self.label + (self.weight < 1)
        return replace(self, label=np.unique(pairs, return_inverse=True)[1])


@storable
@dataclass(frozen=True)
class ClassBasis:
    """Coordinates in which a row scatters about its class's mean with unit covariance, roughly."""

    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.matrix

    @classmethod
    def whitening(cls, rows: Vectors, decorrelate: bool = True) -> Self:
        """One coordinate for each feature that varies, as close to that feature as can be."""
        rows = rows[rows.weight > 0]
        centre = np.average(rows.x, axis=0, weights=rows.weight)
        varies = np.ptp(rows.x, axis=0) > 0
        variance = np.average((rows.x - centre) ** 2, axis=0, weights=rows.weight)
        scale = np.sqrt(np.where(varies, variance, 1))
        standard = (rows.x - centre) / scale
        kept = varies if varies.any() else ~varies
        within = _within_covariance(standard[:, kept], rows)
        spread = np.sqrt(np.diag(within))
        matrix = np.diag(1 / scale)[:, kept] / spread
        if decorrelate:
            values, vectors = np.linalg.eigh(within / np.outer(spread, spread))
            matrix = matrix @ (vectors / np.sqrt(values)) @ vectors.T
        return cls(centre, matrix)

    @classmethod
    def discriminant(cls, rows: Vectors, n_directions: int) -> Self:
        """At most so many whitened directions: those in which the classes differ most."""
        white = cls.whitening(rows)
        x = white(rows.x)
        # Rows count, not classes: the direction of a lone example is mostly its noise.
        vectors = np.linalg.eigh((x.T * rows.weight) @ x)[1][:, ::-1]
        return cls(white.centre, white.matrix @ vectors[:, :n_directions])


@storable
@dataclass(frozen=True)
class ClassSummary:
    """Each class's count, mean and sum of squared deviations, in a basis; and its rows' weight."""

    basis: ClassBasis
    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, rows: Vectors, basis: ClassBasis, n_classes: int) -> Self:
        x = basis(rows.x)
        count, mean = class_means(x, rows.label, n_classes)
        squares = class_means((x - mean[rows.label]) ** 2, rows.label, n_classes)[1]
        weight = np.bincount(rows.label, rows.weight, n_classes) / np.maximum(count, 1)
        return cls(basis, count, mean, count[:, None] * squares, weight)


@dataclass(frozen=True)
class Encoded:
    """The training rows, and their summary."""

    rows: Vectors
    summary: ClassSummary

    @cached_property
    def x(self) -> np.ndarray:
        return self.summary.basis(self.rows.x)


def class_means(
    x: np.ndarray, label: np.ndarray, n_classes: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's number of rows and their mean, which is 0 if it has none."""
    count = np.bincount(label, minlength=n_classes).astype(float)
    share = sparse.coo_array((1 / count[label], (label, np.arange(len(x)))), (len(count), len(x)))
    return count, share.tocsr() @ x


def _within_covariance(x: np.ndarray, rows: Vectors) -> np.ndarray:
    """Pooled over classes, and nearer a sphere the fewer rows there are for each column."""
    count, mean = class_means(x, rows.label)
    residual, size = x - mean[rows.label], x.shape[1]
    freedom = rows.weight @ (1 - 1 / count[rows.label])
    scatter = (residual.T * rows.weight) @ residual
    # One imaginary row of unit variance keeps this finite when no class has two different rows.
    sphere = np.eye(size) * (np.trace(scatter) / size + 1) / (freedom + 1)
    imagined = size + MIN_SHRINKAGE * freedom
    return (scatter + imagined * sphere) / (freedom + imagined)
