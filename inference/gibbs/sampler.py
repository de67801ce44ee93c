"""Run the chains in threads, keep a bounded number of their draws, and stop once they mix."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pymc as pm
import xarray as xr

from bayes_transfer.inference.diagnostics import mixed
from bayes_transfer.inference.draws import Draws, as_dataset
from bayes_transfer.inference.gibbs.chain import Chain
from bayes_transfer.inference.gibbs.correlated import CorrelatedChain
from bayes_transfer.inference.gibbs.reading import LEAST_NOISE, Factorisation
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.progress import progress_bar
from bayes_transfer.inference.settings import Gibbs
from bayes_transfer.inference.structure import Structure

# Left to themselves, chains warm up, run a first round, and grow by a quarter until they mix.
# Binary outcomes and correlated domains take longer to settle.
WARM_UP, LONG_WARM_UP, FIRST_ROUND = 100, 400, 300
_DAMPED_AFTER = (50, 65)
# The most sweeps, by the number of ratings (times that of domains, if they are correlated).
# Between these points it follows a power law.
_MOST_SWEEPS = {30_000: 32_000, 10**6: 2_000, 2 * 10**7: 800}
# Draws kept per chain: many of a small model, few of a large one, and fewer if they would make
# more than so many numbers.
MANY_DRAWS, FEW_DRAWS, _FEWEST_DRAWS = 500, 100, 20
_LARGE_DRAW, _MOST_NUMBERS_KEPT = 20_000, 10**8
_NUMBERS_PER_BATCH = 4_000_000


def run(
    model: pm.Model, settings: Gibbs, structure: Structure, rng: np.random.Generator, progress: bool
) -> Draws:
    problem = Factorisation.read(model, structure.roles)
    if settings.sweeps is None:
        is_slow = problem.is_correlated or problem.is_binary.any()
        warm_up, goal = LONG_WARM_UP if is_slow else WARM_UP, FIRST_ROUND
    else:
        warm_up = math.ceil((settings.sweeps - 1) / 4)
        goal = settings.sweeps - warm_up
    work = problem.n_ratings * (len(problem.is_binary) if problem.is_correlated else 1)
    sizes, limits = np.log([*_MOST_SWEEPS.items()]).T
    most = round(np.exp(np.interp(np.log(work), sizes, limits)))

    workers = min(settings.chains, joblib.cpu_count())
    with ThreadPoolExecutor(workers) as pool:
        sampler = Sampler(model, problem, structure, rng.spawn(settings.chains), goal, pool)
        sampler.warm_up(warm_up, progress)
        sampler.advance(goal, "Gibbs", progress)
        may_grow = settings.sweeps is None and settings.chains > 1
        while may_grow and goal < most and not sampler.has_mixed():
            more = min(goal // 4, most - goal)
            goal += more
            sampler.advance(more, f"Gibbs, on to {goal:,} sweeps", progress)
    draws = sampler.kept.draws()
    notes = [
        f"Each chain ran {warm_up + goal:,} sweeps, {warm_up:,} of them warm-up, and keeps "
        f"{sampler.kept.count} evenly spaced draws."
    ]
    if draws[problem.names["noise"]].min() < 1.1 * LEAST_NOISE:
        notes.append(f"The data have almost no noise; Gibbs holds its sd above {LEAST_NOISE}.")
    groups = {"identified": sampler.identified()}
    return Draws(as_dataset(model, draws), groups=groups, notes=tuple(notes))


class Sampler:
    """The chains, their thinned draws, and the identified quantities at every sweep."""

    def __init__(
        self,
        model: pm.Model,
        problem: Factorisation,
        structure: Structure,
        rngs: list[np.random.Generator],
        planned: int,
        pool: Executor,
    ) -> None:
        self._model, self._names = model, problem.names
        self._structure, self._pool = structure, pool
        shapes = {name: problem.shapes[role] for role, name in problem.names.items()}
        size = sum(map(math.prod, shapes.values()))
        room = FEW_DRAWS if size > _LARGE_DRAW else MANY_DRAWS
        room = min(room, max(_FEWEST_DRAWS, _MOST_NUMBERS_KEPT // size))
        width = problem.shapes["factor_scale"][0] + 1
        require_memory(
            4 * size * len(rngs) * (2 * room + width),
            f"Gibbs sampling of {size:,} parameters",
            "Use fewer factors or chains, or drop users and items with few ratings.",
        )
        self.kept = Thinned(shapes, len(rngs), room, stride=math.ceil(planned / room))
        self._batch_size = int(np.clip(_NUMBERS_PER_BATCH // size, 1, min(planned, FIRST_ROUND)))
        self._batch = {
            name: _members_last(len(rngs), self._batch_size, shape)
            for name, shape in shapes.items()
        }
        self._identified: list[xr.Dataset] = []
        kind = CorrelatedChain if problem.is_correlated else Chain
        self._chains = [
            kind(problem, structure.start(rng) if structure.start else {}, rng) for rng in rngs
        ]

    def warm_up(self, sweeps: int, progress: bool) -> None:
        pauses = _DAMPED_AFTER if sweeps >= WARM_UP else ()
        for number, count in enumerate(np.diff([0, *pauses, sweeps])):
            for chain in self._chains if number else ():
                chain.damp_weak_factors()
            self.advance(count, "Gibbs warm-up", progress, record=False)

    def advance(self, sweeps: int, label: str, progress: bool, record: bool = True) -> None:
        """Sweep every chain. Short batches let Ctrl-C through, and bound the memory."""
        with progress_bar(label, sweeps, progress) as show:
            for done in range(0, sweeps, self._batch_size):
                count = min(self._batch_size, sweeps - done)
                fill = partial(self._fill, count=count, record=record)
                list(self._pool.map(fill, range(len(self._chains))))
                if record:
                    batch = {name: values[:, :count] for name, values in self._batch.items()}
                    self.kept.extend(batch, count)
                    self._identified.append(self._identify(batch))
                show(done + count)

    def identified(self) -> xr.Dataset:
        joined = (
            xr.concat(self._identified, "draw") if self._identified[1:] else self._identified[0]
        )
        self._identified = [joined]
        return joined.assign_coords({dim: range(joined.sizes[dim]) for dim in ("chain", "draw")})

    def has_mixed(self) -> bool:
        # One at a time, since the first that fails settles it.
        found = self.identified()
        return all(mixed(found[[name]]) for name in found if found[name].size)

    def _fill(self, chain: int, count: int, record: bool) -> None:
        for draw in range(count):
            self._chains[chain].sweep()
            for role, value in self._chains[chain].values().items() if record else ():
                self._batch[self._names[role]][chain, draw] = value

    def _identify(self, batch: dict[str, np.ndarray]) -> xr.Dataset:
        dims = self._model.named_vars_to_dims
        draws = xr.Dataset(
            {name: (("chain", "draw", *dims.get(name, ())), each) for name, each in batch.items()}
        )
        if self._structure.identified:
            return self._structure.identified(draws).copy(deep=True)
        # Whatever the model, these scales are the same under every relabelling of the factors.
        roles = ("user_bias_scale", "item_bias_scale", "noise", "log_shape")
        return draws[[self._names[role] for role in roles]].copy(deep=True)


class Thinned:
    """Evenly spaced draws in fixed room. When it is full, every other draw makes way."""

    def __init__(
        self, shapes: dict[str, tuple[int, ...]], chains: int, room: int, stride: int
    ) -> None:
        self._values = {
            name: np.empty((chains, room, *shape), np.float32) for name, shape in shapes.items()
        }
        self._room, self._stride, self._seen, self.count = room, stride, 0, 0

    def extend(self, batch: dict[str, np.ndarray], count: int) -> None:
        for draw in range(count):
            self._seen += 1
            if self._seen % self._stride == 0 and self.count == self._room:
                self._halve()
            if self._seen % self._stride == 0:
                for name, values in self._values.items():
                    values[:, self.count] = batch[name][:, draw]
                self.count += 1

    def draws(self) -> dict[str, np.ndarray]:
        return {name: values[:, : self.count] for name, values in self._values.items()}

    def _halve(self) -> None:
        self._stride, self.count = 2 * self._stride, self.count // 2
        for values in self._values.values():
            for draw in range(self.count):
                values[:, draw] = values[:, 2 * draw + 1]


def _members_last(chains: int, draws: int, shape: tuple[int, ...]) -> np.ndarray:
    """Room for draws, each laid out in memory as in a chain, so that it is quickly copied."""
    room = np.empty((chains, draws, *shape[::-1]), np.float32)
    return room.transpose(0, 1, *range(room.ndim - 1, 1, -1))
