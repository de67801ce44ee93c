"""The collapsed update, applied to every variable of a model until the counts settle."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.factors import Point, Simplex
from bayes_transfer.inference.cvb.graph import Arrays, added, read_model
from bayes_transfer.inference.cvb.hierarchy import Hierarchy
from bayes_transfer.inference.cvb.likelihood import Likelihood
from bayes_transfer.inference.cvb.places import Exchange, Place, alone
from bayes_transfer.inference.cvb.starts import first_factors
from bayes_transfer.inference.limits import require_memory

MOMENTUM = 0.75
# Self-shares and tables change slowly, and each costs about as much as a sweep.
REFRESH_EVERY = 3
# Tiny corpora can cycle for ever, so from this sweep momentum ends and self-shares stay fixed.
_CALM_FROM = 300
# Float32 copies of the variables: point, counts, own, gradient, and two for operands or results.
_COPIES = 6


class Sweeper:
    """A model's approximate posterior, improved by one pass over the data at a time.

    Attributes
    ----------
    factors
        The shares of the posterior that it moves, by variable.
    lent
        On a shard, the values of the variables that all shards share.
    """

    def __init__(
        self,
        model: pm.Model,
        start: Arrays,
        rng: np.random.Generator | None,
        known: Arrays | None = None,
        backend: str = "numba",
        place: Place | None = None,
    ) -> None:
        self.rng, self.place, self.sweeps = rng, place or Place(), 0
        self.variables, terms = read_model(model, known or {}, start)
        size = sum(np.prod(each.stand_in.type.shape) for each in self.variables.values())
        require_memory(4.0 * _COPIES * size, "This fit", "Use fewer topics, words or rows.")
        own = self.variables
        if self.place.is_shard:
            own = {name: each for name, each in own.items() if name in self.place.per_row}
            # The other terms are the priors of points, which must count only once.
            terms = {name: term for name, term in terms.items() if name not in self.variables}
        self.likelihood = Likelihood(terms, self.variables, backend)
        # A shard starts every variable, so that it uses up random numbers as the others do.
        self.hierarchy = Hierarchy(self.variables, self.variables)
        self.lent: Arrays = {}
        self.factors = first_factors(
            self.variables, self.likelihood, self.hierarchy, start, rng, self.place
        )
        self.hierarchy.set_priors(self.factors, self.points)
        self.hierarchy.require_fixed_totals(self.factors, self.points)
        if not all(each.prior.min() > 0 for each in self.simplexes.values()):
            raise ValueError("Every Dirichlet and Beta parameter must be positive.")
        self._only_parents = set(self.hierarchy.parents) - self.likelihood.names
        if self.place.is_shard:
            values, self.hierarchy = self.hierarchy.values, Hierarchy(self.variables, own)
            self.factors = {name: self.factors[name] for name in own}
            self.hierarchy.set_priors(self.factors, values)
        self._fixed_phis = [] if self.likelihood.phis.names else self.likelihood.phis_at({})
        self._rows = [np.arange(each.counts.shape[0]) for each in self.likelihood.passes]
        self._batches = [self._rows]

    @property
    def simplexes(self) -> dict[str, Simplex]:
        return {name: each for name, each in self.factors.items() if isinstance(each, Simplex)}

    @property
    def estimates(self) -> dict[str, Point]:
        return {name: each for name, each in self.factors.items() if isinstance(each, Point)}

    @property
    def points(self) -> dict[str, np.ndarray]:
        """Where the next sweep looks."""
        return {**self.lent, **{name: factor.point for name, factor in self.factors.items()}}

    def means(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        """The points, with those of these variables that are simplexes at their posterior means."""
        simplexes = self.simplexes.keys() & names
        return self.points | {name: self.factors[name].mean() for name in simplexes}

    def copy(self) -> Self:
        """One that can be changed without changing this one."""
        other = copy.copy(self)
        other.factors, other.rng = copy.deepcopy((self.factors, self.rng))
        other.likelihood, other.hierarchy = self.likelihood.copy(), copy.copy(self.hierarchy)
        return other

    def use_minibatches(self, batch_size: int, rng: np.random.Generator) -> None:
        """From now on, move phi's variables after every `batch_size` rows."""
        n_batches = max(1, -(-sum(map(len, self._rows)) // batch_size))
        parts = [np.array_split(rng.permutation(rows), n_batches) for rows in self._rows]
        self._batches = [[np.sort(each[batch]) for each in parts] for batch in range(n_batches)]

    def sweep(self, mapper: Mapper = map, exchange: Exchange = alone) -> float:
        """Update every variable, and return how much changed.

        That is the share of tokens that changed their assignment, or a point's step if larger.
        """
        refresh = self.sweeps % REFRESH_EVERY == 1
        probed = refresh and self.sweeps < _CALM_FROM
        momentum = MOMENTUM if 1 < self.sweeps < _CALM_FROM else 0.0
        if refresh and self.hierarchy.parents:
            self.hierarchy.update(self.factors, self.points, exchange)
        from_rows = exchange("gradients", added(self._gradients(probed, mapper, exchange)))
        resting = () if refresh else self._only_parents
        gradients = added([from_rows, self.hierarchy.gradients(self.points, resting)])
        jobs = [
            job
            for name, each in self.simplexes.items()
            if name in gradients
            for job in each.steps(
                gradients[name], momentum * (name not in self._only_parents), probed
            )
        ]
        own = np.reshape(list(mapper(operator.call, jobs)), (-1, 2)).sum(axis=0)
        moved, total = exchange("moved", {"": own}).get("", own)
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
        self.likelihood.passes, self.likelihood.set_aside = [], []
        self._set_priors(Simplex.mean)

    def _set_priors(self, value_of: Callable[[Simplex], np.ndarray]) -> None:
        """Give each child the prior that follows from this value of its parent simplexes."""
        parents = self.simplexes.keys() & self.hierarchy.parents
        values = {name: value_of(self.factors[name]) for name in parents}
        self.hierarchy.set_priors(self.factors, self.points | values)

    def _gradients(self, probed: bool, mapper: Mapper, exchange: Exchange) -> Iterator[Arrays]:
        likelihood, points = self.likelihood, self.points
        thetas, phis = likelihood.thetas_at(points), self._fixed_phis or likelihood.phis_at(points)
        if probed:
            likelihood.run(thetas, phis, self._rows, mapper, squared=True)
            self._keep_squares(exchange)
        if len(self._batches) > 1 and self.sweeps:
            yield self._over_batches(thetas, mapper)
        else:
            likelihood.run(thetas, phis, self._rows, mapper)
            yield likelihood.through_phis(points)
        yield likelihood.through_thetas(points)
        yield likelihood.through_others(points)

    def _keep_squares(self, exchange: Exchange) -> None:
        """The tokens' squared gradients say how much of a count they owe themselves."""
        sides = (self.likelihood.through_thetas, self.likelihood.through_phis)
        from_rows = exchange("squares", added(each(self.points, squared=True) for each in sides))
        squares = added([from_rows, self.hierarchy.squares])
        for name in squares.keys() & self.simplexes.keys():
            self.factors[name].own[...] = squares[name]

    def _over_batches(self, thetas: list[np.ndarray], mapper: Mapper) -> Arrays:
        """Pass over all rows, moving phi's simplexes as it goes, and return phi's gradients."""
        likelihood, points = self.likelihood, self.points
        movable = self.simplexes.keys() - {*likelihood.thetas.names, *self.hierarchy.parents}
        movable &= set(likelihood.phis.names)
        # Counts for the variables that move, and gradients for the others.
        sums: dict[str, Any] = dict.fromkeys(likelihood.phis.names, np.float32(0))
        for done, rows in enumerate(self._batches):
            for name in movable if done else ():
                # Last sweep's counts stand in for the rows still to come.
                factor, to_come = self.factors[name], 1 - done / len(self._batches)
                factor.look_at(sums[name] + to_come * factor.counts)
            likelihood.run(thetas, likelihood.phis_at(points), rows, mapper)
            for name, gradient in likelihood.through_phis(points).items():
                sums[name] = sums[name] + (points[name] * gradient if name in movable else gradient)
        return sums | {name: sums[name] / points[name] for name in movable}

    def __sizeof__(self) -> int:
        """Dask moves the smaller inputs of a task to the larger, so it must know this is large."""
        cells = sum(each.counts.nnz for each in self.likelihood.passes)
        return 8 * cells + 3 * sum(each.point.nbytes for each in self.factors.values())
