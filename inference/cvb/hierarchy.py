"""Variables that set other variables' concentrations learn from their children's tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import digamma

from bayes_transfer.inference.cvb.factors import Gamma, Simplex
from bayes_transfer.inference.cvb.form import refuse
from bayes_transfer.inference.cvb.graph import Arrays, Functions, Variable, used_by


class Hierarchy:
    """The priors that depend on other variables.

    Attributes
    ----------
    children, parents
        The names of the variables that have such priors, and of those that they depend on.
    tables
        The counts that each simplex among them inherits from its children.
    """

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        simplexes = {name: each for name, each in variables.items() if each.family != "gamma"}
        self.children = [
            name for name, each in simplexes.items() if used_by([each.prior], variables)
        ]
        self._priors = Functions([simplexes[name].prior for name in self.children], variables)
        self.parents = self._priors.names
        self.tables: dict[str, np.ndarray] = {}

    def set_priors(self, factors: Mapping[str, Any], points: Arrays) -> None:
        for name, prior in zip(self.children, self._priors(points), strict=True):
            factors[name].set_prior(prior)

    def update(self, factors: Mapping[str, Any], points: Arrays) -> None:
        children = [factors[name] for name in self.children]
        tables = [_summed_like(tables_per_weight(c.prior, c.counts), c.prior) for c in children]
        for name, gradient in self._priors.gradients(points, tables).items():
            self.tables[name] = points[name] * gradient
        if any(isinstance(factors[name], Gamma) for name in self.parents):
            exposures = [_summed_like(_exposure(child), child.prior) for child in children]
            for name, gradient in self._priors.gradients(points, exposures).items():
                if isinstance(factors[name], Gamma):
                    factors[name].update(self.tables.pop(name), gradient)

    def require_fixed_totals(self, factors: Mapping[str, Any], points: Arrays) -> None:
        """A simplex may share out its children's total concentration, but not change it."""
        ones = [np.ones_like(factors[name].prior) for name in self.children]
        for name, slope in self._priors.gradients(points, ones).items():
            if isinstance(factors[name], Simplex) and not np.allclose(
                slope, slope[..., :1], rtol=1e-2, atol=1e-3 * slope.max()
            ):
                refuse(f"the total concentration of a child of {name!r} changes with {name!r}")


def tables_per_weight(prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The expected tables of a Chinese restaurant, divided by the prior weight of their dish.

    An expected count is taken to be 0, or else `counts / present`. For such a count n the tables
    per weight a are ψ(a + n) − ψ(a): the first term of that sum is exact, the rest an integral.
    """
    present = -np.expm1(-counts)
    later = counts / (present + np.float32(1e-30)) - 1
    return present * (1 / prior + np.log1p(later.clip(min=0) / (prior + np.float32(0.5))))


def _exposure(child: Simplex) -> np.ndarray:
    """How fast the child's counts lose probability as its total concentration grows."""
    total = np.broadcast_to(child.prior, child.shape).sum(axis=-1, keepdims=True)
    exposure = digamma(total + child.counts.sum(axis=-1, keepdims=True)) - digamma(total)
    return np.broadcast_to(exposure, child.shape)


def _summed_like(array: np.ndarray, broadcast: np.ndarray) -> np.ndarray:
    """The array summed over the axes along which `broadcast` was stretched to match it."""
    padded = (1,) * (array.ndim - broadcast.ndim) + broadcast.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != array.shape[axis])
    return array.sum(axis=axes).reshape(broadcast.shape) if axes else array
