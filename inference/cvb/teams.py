"""Who does a fit's work: one sweeper in this process, or one for each shard on Dask's workers.

A shard's sweeper keeps its tokens and moves its rows' own variables. One more, the centre, has a
single empty row and moves the shared variables. In a sweep the centre lends their values to the
shards, and gets back the sums over the shards' rows.

Every step is a Dask task that leaves its inputs as they were, so Dask can repeat those whose
results were lost with a worker.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import accumulate, batched, pairwise, starmap
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.graph import Arrays, added
from bayes_transfer.inference.cvb.places import Place
from bayes_transfer.inference.cvb.posterior import parameters
from bayes_transfer.inference.cvb.sweeps import Sweeper
from bayes_transfer.inference.structure import Partition
from bayes_transfer.inference.turns import BUILDING

# How many shards' sums one task adds up.
_FAN_IN = 4

type Sums = dict[str, Arrays]


class InProcess:
    """The work of one sweeper that has all the rows."""

    def __init__(self, sweeper: Sweeper, mapper: Mapper) -> None:
        self._sweeper, self._mapper = sweeper, mapper

    def sweep(self) -> float:
        return self._sweeper.sweep(self._mapper)

    def ask(self, question: Callable[..., Any], *args: Any) -> Any:
        """`question(sweeper, *args)`, whose answer does not depend on the rows."""
        return question(self._sweeper, *args)

    def total(self, of_rows: Callable[..., Any], *args: Any) -> Any:
        """`of_rows(sweeper, *args)`, which is a sum over the rows."""
        return of_rows(self._sweeper, *args)

    def change(self, how: Callable[..., None], *args: Any) -> None:
        """Let `how(sweeper, *args)` change every sweeper."""
        how(self._sweeper, *args)

    def parameters(self) -> dict[str, np.ndarray]:
        return parameters(self._sweeper)


class OnWorkers:
    """The same as `InProcess`, for rows in shards."""

    def __init__(
        self,
        model: pm.Model,
        partition: Partition,
        per_row: tuple[str, ...],
        start: Arrays,
        rng: np.random.Generator,
        backend: str,
    ) -> None:
        import dask

        self._task, self._persist, self._compute = dask.delayed, dask.persist, dask.compute
        n_rows, n_cells = sum(partition.n_rows), sum(partition.n_cells)
        # A start with fewer axes than its variable is the same for all rows.
        by_row = {
            name: value
            for name, value in start.items()
            if name in per_row and np.ndim(value) == model[name].ndim and len(value) == n_rows
        }
        shared = {name: value for name, value in start.items() if name not in by_row}
        common = self._task((partition.build, shared, deepcopy(rng), backend), traverse=False)

        def begun(part: Any, rows: range, cells: range, is_shard: bool = True) -> Any:
            around = (rows.start, n_rows - rows.stop), (cells.start, n_cells - cells.stop)
            own = {name: np.float32(value[rows]) for name, value in by_row.items()}
            given = self._task((own, Place(per_row, *around, is_shard)), traverse=False)
            return self._task(_begun)(common, part, given)

        spans = (_spans(each) for each in (partition.n_rows, partition.n_cells))
        shards = [begun(*each) for each in zip(partition.parts, *spans, strict=True)]
        empty = self._task(partition.empty, traverse=False)
        self._rng = rng
        self._keep(begun(empty, range(1), range(0), is_shard=False), shards)

    def sweep(self) -> float:
        loan = self._task(_loan)(self._centre)
        results = [self._task(_shard_swept, nout=2)(each, loan) for each in self._shards]
        sums = [each[1] for each in results]
        while len(sums) > _FAN_IN:
            sums = [self._task(_summed)(*each) for each in batched(sums, _FAN_IN)]
        centre, moved = self._task(_centre_swept, nout=2)(self._centre, *sums)
        (moved,) = self._keep(centre, [each[0] for each in results], moved)
        return moved.compute()

    def ask(self, question: Callable[..., Any], *args: Any) -> Any:
        return self._task(question)(self._centre, *args).compute()

    def total(self, of_rows: Callable[..., Any], *args: Any) -> Any:
        return sum(self._from_shards(of_rows, *args))

    def change(self, how: Callable[..., None], *args: Any) -> None:
        centre, *shards = (
            self._task(_changed)(each, how, *args) for each in (self._centre, *self._shards)
        )
        self._keep(centre, shards)

    def parameters(self) -> dict[str, np.ndarray]:
        found = self._from_shards(parameters)
        centre, self._rng.bit_generator.state = self.ask(_ending)
        return centre | {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    def _from_shards(self, of_rows: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        means = self._task(_shared_means)(self._centre)
        return self._compute(
            *(self._task(_at_means)(each, means, of_rows, *args) for each in self._shards)
        )

    def _keep(self, centre: Any, shards: list[Any], *others: Any) -> list[Any]:
        self._centre, *kept = self._persist(centre, *shards, *others)
        self._shards = kept[: len(shards)]
        return kept[len(shards) :]


type Team = InProcess | OnWorkers


def _spans(sizes: Sequence[int]) -> Iterator[range]:
    return starmap(range, pairwise(accumulate(sizes, initial=0)))


def _begun(common: tuple[Any, ...], part: Any, own: tuple[Arrays, Place]) -> Sweeper:
    (build, shared, rng, backend), (start, place) = common, own
    with BUILDING:
        sweeper = Sweeper(build(part), {**shared, **start}, deepcopy(rng), None, backend, place)
    if others := sorted((sweeper.factors.keys() - sweeper.simplexes) & {*place.per_row}):
        raise ValueError(f"On shards, each row's {others[0]!r} needs a Dirichlet or Beta prior.")
    return sweeper


def _loan(centre: Sweeper) -> tuple[Arrays, Arrays]:
    """The shared variables' points, and the values of them that make the priors."""
    return _shared(centre, centre.points), _shared(centre, centre.hierarchy.values)


def _shared_means(centre: Sweeper) -> Arrays:
    return _shared(centre, centre.means(centre.factors))


def _shared(sweeper: Sweeper, values: Arrays) -> Arrays:
    return {name: value for name, value in values.items() if name not in sweeper.place.per_row}


def _shard_swept(shard: Sweeper, loan: tuple[Arrays, Arrays]) -> tuple[Sweeper, Sums]:
    shard = shard.copy()
    handed: Sums = {}

    def hand_over(kind: str, sums: Arrays) -> Arrays:
        # The next pass would overwrite some of these.
        handed[kind] = {name: np.copy(each) for name, each in _shared(shard, sums).items()}
        return {name: each for name, each in sums.items() if name not in handed[kind]}

    shard.lent = loan[0]
    shard.hierarchy.set_priors(shard.factors, {**shard.hierarchy.values, **loan[1]})
    shard.sweep(exchange=hand_over)
    shard.lent, shard.likelihood = {}, shard.likelihood.copy()
    return shard, handed


def _centre_swept(centre: Sweeper, *from_shards: Sums) -> tuple[Sweeper, float]:
    centre, received = centre.copy(), _summed(*from_shards)
    moved = centre.sweep(exchange=lambda kind, sums: added([received.get(kind, {}), sums]))
    centre.likelihood = centre.likelihood.copy()
    return centre, moved


def _summed(*parts: Sums) -> Sums:
    return {kind: added(each[kind] for each in parts) for kind in parts[0]}


def _changed(sweeper: Sweeper, how: Callable[..., None], *args: Any) -> Sweeper:
    sweeper = sweeper.copy()
    how(sweeper, *args)
    return sweeper


def _at_means(shard: Sweeper, means: Arrays, of_rows: Callable[..., Any], *args: Any) -> Any:
    shard = shard.copy()
    shard.lent = means
    return of_rows(shard, *args)


def _ending(centre: Sweeper) -> tuple[dict[str, np.ndarray], Any]:
    return parameters(centre.copy()), centre.rng and centre.rng.bit_generator.state
