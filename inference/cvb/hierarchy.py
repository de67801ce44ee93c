"""Variables that set other variables' concentrations learn from their children's tables."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayes_transfer.inference.cvb.factors import Gamma, Simplex
from bayes_transfer.inference.cvb.form import refuse
from bayes_transfer.inference.cvb.functions import Functions, used_by
from bayes_transfer.inference.cvb.graph import SIMPLEXES, Arrays, Variable
from bayes_transfer.inference.cvb.places import Exchange
from bayes_transfer.inference.cvb.rebuilding import shape_of
from bayes_transfer.inference.cvb.terms import fixed_index


class Hierarchy:
    """The priors of the `own` variables that depend on other variables.

    Attributes
    ----------
    children, parents
        The names of the variables that have such priors, and of those that they depend on.
    squares
        Each parent simplex's summed squared gradients, with its tables as tokens.
    values
        The parents' values from which the priors now in force were made.
    rows
        For each child whose prior is `table[rows]`, those rows. Only the table is ever computed.
    """

    def __init__(self, variables: Mapping[str, Variable], own: Collection[str]) -> None:
        priors = {
            name: each.prior
            for name, each in variables.items()
            if name in own and each.family in SIMPLEXES and used_by([each.prior], variables)
        }
        self.children, self.rows = list(priors), {}
        for name, prior in priors.items():
            shape = variables[name].stand_in.type.shape
            rows, *others = fixed_index(prior) or [np.array(0)]
            if prior.ndim == len(shape) > 1 and np.shape(rows) == shape[:1] and not others:
                priors[name] = table = prior.owner.inputs[0]
                self.rows[name] = np.arange(shape_of(table)[0])[rows]
        self._priors = Functions(list(priors.values()), variables)
        self.parents = self._priors.names
        self._totals_vary = any(variables[name].family not in SIMPLEXES for name in self.parents)
        self.squares: dict[str, np.ndarray] = {}
        self._tables: dict[str, np.ndarray] = {}
        self._slopes: dict[str, np.ndarray] = {}

    def set_priors(self, factors: Mapping[str, Any], values: Arrays) -> None:
        self.values = {name: values[name].copy(order="K") for name in self.parents}
        for name, prior in zip(self.children, self._priors(self.values), strict=True):
            factors[name].set_prior(prior)

    def update(self, factors: Mapping[str, Any], points: Arrays, exchange: Exchange) -> None:
        """Count the children's tables. Gammas move at once; the others through `gradients`."""
        children = [factors[name] for name in self.children]
        slopes = zip(*(each.gains() for each in children), strict=True)
        gains, owns = map(exchange, ("gains", "owns"), map(self._pulled_back, slopes))
        if self._totals_vary:
            rates = map(Simplex.loss, children, self._priors(points))
            losses = exchange("losses", self._pulled_back(list(rates), points))
        self.squares, self._tables, self._slopes = {}, {}, {}
        for name, gain in gains.items():
            value = self.values[name]
            if isinstance(factors[name], Simplex):
                self._tables[name] = value * gain
                self.squares[name] = value * owns[name] / np.square(points[name])
            elif isinstance(factors[name], Gamma):
                factors[name].update(value * gain, losses[name])
            else:
                self._slopes[name] = gain - losses[name]

    def gradients(self, points: Arrays, resting: Collection[str]) -> dict[str, np.ndarray]:
        """Those that give each parent its tables as counts, and those of the points."""
        due = [name for name in self._tables if name not in resting]
        return {name: self._tables[name] / points[name] for name in due} | self._slopes

    def require_fixed_totals(self, factors: Mapping[str, Any], points: Arrays) -> None:
        """A simplex may share out its children's total concentration, but not change it."""
        ones = [np.ones(shape, np.float32) for shape in self._priors.shapes]
        for name, slope in self._priors.gradients(points, ones).items():
            if isinstance(factors[name], Simplex) and not np.allclose(
                slope, slope[..., :1], rtol=1e-2, atol=1e-3 * slope.max(initial=0)
            ):
                refuse(f"the total concentration of a child of {name!r} changes with {name!r}")

    def _pulled_back(self, slopes: Any, values: Arrays | None = None) -> dict[str, np.ndarray]:
        cotangents = list(map(np.reshape, slopes, self._priors.shapes))
        return self._priors.gradients(values or self.values, cotangents)
