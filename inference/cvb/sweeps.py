"""The collapsed update, applied to every variable of a model until the counts settle."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.factors import Gamma, Simplex
from bayes_transfer.inference.cvb.graph import BETA, GAMMA, Arrays, read_model
from bayes_transfer.inference.cvb.hierarchy import Hierarchy
from bayes_transfer.inference.cvb.likelihood import Likelihood, added
from bayes_transfer.inference.limits import require_memory

MOMENTUM = 0.75
# Self-shares and tables change slowly, and each costs about as much as a sweep.
REFRESH_EVERY = 3
# Tiny corpora can cycle for ever, so from this sweep momentum ends and self-shares stay fixed.
_CALM_FROM = 300
# Float32 copies of the variables: point, counts, own, parameters, and gradients by chunk.
_COPIES = 10


class Sweeper:
    """A model's approximate posterior, improved by one pass over the data at a time.

    Variables without a `start` begin at random, or without `rng` at the simplex's centre.
    """

    def __init__(
        self,
        model: pm.Model,
        mapper: Mapper,
        start: Arrays,
        rng: np.random.Generator | None,
        known: Arrays,
    ) -> None:
        self.variables, terms = read_model(model, known)
        size = sum(np.prod(each.stand_in.type.shape) for each in self.variables.values())
        require_memory(4.0 * _COPIES * size, "This fit", "Use fewer topics, words or rows.")
        self.likelihood = Likelihood(terms, self.variables)
        self.hierarchy = Hierarchy(self.variables)
        self.factors = {name: self._factor(name, start.get(name), rng) for name in self.variables}
        self.simplexes = {
            name: each for name, each in self.factors.items() if isinstance(each, Simplex)
        }
        self.points = {name: factor.point for name, factor in self.factors.items()}
        self.hierarchy.set_priors(self.factors, self.points)
        self.hierarchy.require_fixed_totals(self.factors, self.points)
        if not all(each.prior.min() > 0 for each in self.simplexes.values()):
            raise ValueError("Every Dirichlet and Beta parameter must be positive.")
        self.likelihood.allocate(self.points)
        self._rows = [np.arange(each.counts.shape[0]) for each in self.likelihood.passes]
        self._batches = [self._rows]
        self._mapper, self.sweeps = mapper, 0

    def use_minibatches(self, batch_size: int, rng: np.random.Generator) -> None:
        """From now on, move phi's variables after every `batch_size` rows."""
        n_batches = max(1, -(-sum(map(len, self._rows)) // batch_size))
        parts = [np.array_split(rng.permutation(rows), n_batches) for rows in self._rows]
        self._batches = [[np.sort(each[batch]) for each in parts] for batch in range(n_batches)]

    def sweep(self) -> float:
        """Update every variable, and return the share of tokens that changed their assignment."""
        refresh = self.sweeps % REFRESH_EVERY == 1
        momentum = MOMENTUM if 1 < self.sweeps < _CALM_FROM else 0.0
        if refresh and self.hierarchy.parents:
            self.hierarchy.update(self.factors, self.points)
            self.hierarchy.set_priors(self.factors, self.points)
        thetas = self.likelihood.thetas(self.points)
        probed = refresh and self.sweeps < _CALM_FROM
        if probed:
            self._probe(thetas)
        gradients = added(self._gradients(thetas))

        def step(name: str) -> tuple[float, float]:
            return self.simplexes[name].step(gradients[name], momentum, probed)

        moved, total = np.reshape(list(self._mapper(step, gradients)), (-1, 2)).sum(axis=0)
        if not np.isfinite(total):
            raise ValueError("The model gives probability zero to some of its observations.")
        self.sweeps += 1
        return moved / total if total else 0.0

    def _probe(self, thetas: list[np.ndarray]) -> None:
        """Measure how much of each count its tokens owe to themselves."""
        likelihood = self.likelihood
        likelihood.run(thetas, self.points, self._rows, self._mapper, squared=True)
        roots = added(
            [likelihood.through_thetas(self.points), likelihood.through_phis(self.points)]
        )
        for name, root in roots.items():
            np.multiply(self.points[name], root, out=self.simplexes[name].own)

    def _gradients(self, thetas: list[np.ndarray]) -> Iterator[Arrays]:
        yield self._over_batches(thetas)
        yield self.likelihood.through_thetas(self.points)
        yield self.likelihood.through_others(self.points)
        yield {name: tables / self.points[name] for name, tables in self.hierarchy.tables.items()}

    def _over_batches(self, thetas: list[np.ndarray]) -> Arrays:
        """Pass over all rows, and return the gradients through phi."""
        likelihood, points = self.likelihood, self.points
        if len(self._batches) == 1 or not self.sweeps:
            likelihood.run(thetas, points, self._rows, self._mapper)
            return likelihood.through_phis(points)
        movable = set(likelihood.phis.names) - {*likelihood.thetas.names, *self.hierarchy.parents}
        counts = dict.fromkeys(likelihood.phis.names, np.float32(0))
        for done, rows in enumerate(self._batches):
            for name in movable if done else ():
                # Last sweep's counts stand in for the rows still to come.
                factor, to_come = self.simplexes[name], 1 - done / len(self._batches)
                factor.look_at(counts[name] + to_come * factor.counts)
            likelihood.run(thetas, points, rows, self._mapper)
            for name, gradient in likelihood.through_phis(points).items():
                counts[name] = counts[name] + points[name] * gradient
        return {name: total / points[name] for name, total in counts.items()}

    def _factor(self, name: str, start: Any, rng: np.random.Generator | None) -> Any:
        variable = self.variables[name]
        shape = variable.stand_in.type.shape
        if variable.family == GAMMA:
            return Gamma(variable.prior.data, shape)
        if start is not None:
            point = np.stack([start, 1 - start], axis=-1) if variable.family == BETA else start
        elif rng is None or name in self.hierarchy.parents:
            point = np.float32(1)
        else:
            point = rng.random(shape, np.float32) + np.float32(0.01)
        only_phi = name in self.likelihood.phis.names and name not in self.likelihood.thetas.names
        factor = Simplex(np.broadcast_to(point, shape), column_major=only_phi)
        if name not in self.hierarchy.children:
            factor.set_prior(variable.prior.data)
        return factor
