"""The collapsed update, applied to every variable of a model until the counts settle."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.factors import Gamma, Point, Simplex
from bayes_transfer.inference.cvb.graph import BETA, GAMMA, POINT, Arrays, read_model
from bayes_transfer.inference.cvb.hierarchy import Hierarchy
from bayes_transfer.inference.cvb.likelihood import Likelihood, added
from bayes_transfer.inference.cvb.rebuilding import ones_like
from bayes_transfer.inference.limits import require_memory

MOMENTUM = 0.75
# Self-shares and tables change slowly, and each costs about as much as a sweep.
REFRESH_EVERY = 3
# Tiny corpora can cycle for ever, so from this sweep momentum ends and self-shares stay fixed.
_CALM_FROM = 300
# Float32 copies of the variables: point, counts, own, gradient, and two for operands or results.
_COPIES = 6
_JITTER = 0.1


class Sweeper:
    """A model's approximate posterior, improved by one pass over the data at a time.

    Variables without a `start` begin at random, or without `rng` at the centre.
    """

    def __init__(
        self,
        model: pm.Model,
        mapper: Mapper,
        start: Arrays,
        rng: np.random.Generator | None,
        known: Arrays,
    ) -> None:
        self.variables, terms = read_model(model, known, start)
        size = sum(np.prod(each.stand_in.type.shape) for each in self.variables.values())
        require_memory(4.0 * _COPIES * size, "This fit", "Use fewer topics, words or rows.")
        self.likelihood = Likelihood(terms, self.variables)
        self.hierarchy = Hierarchy(self.variables)
        orders = self._orders()
        self.factors = {
            name: self._factor(name, start.get(name), rng, orders.get(name))
            for name in self.variables
        }
        self.simplexes = {
            name: each for name, each in self.factors.items() if isinstance(each, Simplex)
        }
        self.estimates = {
            name: each for name, each in self.factors.items() if isinstance(each, Point)
        }
        self.points = {name: factor.point for name, factor in self.factors.items()}
        self.hierarchy.set_priors(self.factors, self.points)
        self.hierarchy.require_fixed_totals(self.factors, self.points)
        if not all(each.prior.min() > 0 for each in self.simplexes.values()):
            raise ValueError("Every Dirichlet and Beta parameter must be positive.")
        self._only_parents = set(self.hierarchy.parents) - self.likelihood.names
        self._phis = self.likelihood.phis_at(self.points)
        self._rows = [np.arange(each.counts.shape[0]) for each in self.likelihood.passes]
        self._batches = [self._rows]
        self._mapper, self.sweeps = mapper, 0

    def use_minibatches(self, batch_size: int, rng: np.random.Generator) -> None:
        """From now on, move phi's variables after every `batch_size` rows."""
        n_batches = max(1, -(-sum(map(len, self._rows)) // batch_size))
        parts = [np.array_split(rng.permutation(rows), n_batches) for rows in self._rows]
        self._batches = [[np.sort(each[batch]) for each in parts] for batch in range(n_batches)]

    def sweep(self) -> float:
        """Update every variable, and return how much changed.

        That is the share of tokens that changed their assignment, or a point's step if larger.
        """
        refresh = self.sweeps % REFRESH_EVERY == 1
        momentum = MOMENTUM if 1 < self.sweeps < _CALM_FROM else 0.0
        if refresh and self.hierarchy.parents:
            self.hierarchy.update(self.factors, self.points)
        probed = refresh and self.sweeps < _CALM_FROM
        resting = () if refresh else self._only_parents
        gradients = added(
            [*self._gradients(probed), self.hierarchy.gradients(self.points, resting)]
        )

        def step(name: str) -> tuple[float, float]:
            ahead = 0.0 if name in self._only_parents else momentum
            return self.simplexes[name].step(gradients[name], ahead, probed)

        stepped = self._mapper(step, [name for name in gradients if name in self.simplexes])
        moved, total = np.reshape(list(stepped), (-1, 2)).sum(axis=0)
        changes = [moved / total if total else 0.0]
        # A point's gradient from its children is known only when their tables are counted.
        if refresh or self.estimates.keys().isdisjoint(self.hierarchy.parents):
            changes += [
                each.step(gradients.get(name, np.zeros(())))
                for name, each in self.estimates.items()
            ]
        if not np.isfinite([total, *changes]).all():
            raise ValueError("The model gives probability zero to some of its observations.")
        if refresh:
            self._set_priors(Simplex.cavity)
        self.sweeps += 1
        return max(changes)

    def finish(self) -> None:
        """Free the kernel's arrays, and give each child the prior that its posterior adds to."""
        self.likelihood.passes.clear()
        self._set_priors(Simplex.mean)

    def _set_priors(self, value_of: Callable[[Simplex], np.ndarray]) -> None:
        """Give each child the prior that follows from this value of its parent simplexes."""
        parents = [name for name in self.hierarchy.parents if name in self.simplexes]
        values = {name: value_of(self.simplexes[name]) for name in parents}
        self.hierarchy.set_priors(self.factors, self.points | values)

    def _gradients(self, probed: bool) -> Iterator[Arrays]:
        likelihood, points = self.likelihood, self.points
        thetas = likelihood.thetas_at(points)
        if likelihood.phis.names:
            self._phis = likelihood.phis_at(points)
        if probed:
            self._probe(thetas)
        if len(self._batches) > 1 and self.sweeps:
            yield self._over_batches(thetas)
        else:
            likelihood.run(thetas, self._phis, self._rows, self._mapper)
            yield likelihood.through_phis(points)
        yield likelihood.through_thetas(points)
        yield likelihood.through_others(points)

    def _probe(self, thetas: list[np.ndarray]) -> None:
        """Sum the tokens' squared gradients, which say how much of a count they owe themselves."""
        likelihood = self.likelihood
        likelihood.run(thetas, self._phis, self._rows, self._mapper, squared=True)
        sides = (likelihood.through_thetas, likelihood.through_phis)
        squares = added(
            [*(each(self.points, squared=True) for each in sides), self.hierarchy.squares]
        )
        for name in squares.keys() & self.simplexes.keys():
            self.simplexes[name].own[...] = squares[name]

    def _over_batches(self, thetas: list[np.ndarray]) -> Arrays:
        """Pass over all rows, moving phi's simplexes as it goes, and return phi's gradients."""
        likelihood, points = self.likelihood, self.points
        movable = self.simplexes.keys() - {*likelihood.thetas.names, *self.hierarchy.parents}
        movable &= set(likelihood.phis.names)
        # Counts for the variables that move, and gradients for the others.
        sums: dict[str, Any] = dict.fromkeys(likelihood.phis.names, np.float32(0))
        for done, rows in enumerate(self._batches):
            for name in movable if done else ():
                # Last sweep's counts stand in for the rows still to come.
                factor, to_come = self.simplexes[name], 1 - done / len(self._batches)
                factor.look_at(sums[name] + to_come * factor.counts)
            likelihood.run(thetas, likelihood.phis_at(points), rows, self._mapper)
            for name, gradient in likelihood.through_phis(points).items():
                sums[name] = sums[name] + (points[name] * gradient if name in movable else gradient)
        return sums | {name: sums[name] / points[name] for name in movable}

    def _orders(self) -> dict[str, np.ndarray]:
        """Phi's variables are laid out in memory as their gradients arrive from the kernel."""
        ones = {name: ones_like(each.stand_in) for name, each in self.variables.items()}
        return {
            name: np.argsort(np.negative(gradient.strides), kind="stable")
            for name, gradient in self.likelihood.through_phis(ones).items()
            if name not in (*self.likelihood.thetas.names, *self.hierarchy.rows)
        }

    def _factor(
        self, name: str, start: Any, rng: np.random.Generator | None, order: np.ndarray | None
    ) -> Any:
        variable = self.variables[name]
        shape = variable.stand_in.type.shape
        if variable.family == GAMMA:
            return Gamma(variable.prior.data, shape)
        if variable.family == POINT:
            jitter = rng.uniform(-_JITTER, _JITTER, shape) if rng and start is None else 0
            return Point(variable.start + jitter)
        if start is not None:
            point = np.stack([start, 1 - start], axis=-1) if variable.family == BETA else start
        elif rng is None or name in self.hierarchy.parents:
            point = np.float32(1)
        else:
            point = rng.random(shape, np.float32) + np.float32(0.01)
        order = np.arange(len(shape)) if order is None else order
        factor = Simplex(np.broadcast_to(point, shape), order, self.hierarchy.rows.get(name))
        if name not in self.hierarchy.children:
            prior = variable.prior.data
            factor.set_prior(prior.min() if prior.min() == prior.max() else prior)
        return factor
