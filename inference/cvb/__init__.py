"""Collapsed variational Bayes for count models, with its updates read from the PyMC graph.

At a point x of a Dirichlet variable, N = x · ∂L/∂x are its expected counts, and its approximate
posterior is Dirichlet(prior + N). The next point is that mean, less the share of each count that
tokens gave to themselves. Variables of other families take gradient steps between sweeps.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np
import pymc as pm

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.graph import Arrays
from bayes_transfer.inference.cvb.merges import Merger
from bayes_transfer.inference.cvb.posterior import as_group, draw, mean_of, means, parameters
from bayes_transfer.inference.cvb.sweeps import REFRESH_EVERY, Sweeper
from bayes_transfer.inference.cvb.teams import InProcess, OnWorkers, Team
from bayes_transfer.inference.draws import Draws
from bayes_transfer.inference.progress import progress_bar
from bayes_transfer.inference.settings import CVB
from bayes_transfer.inference.structure import Structure

__all__ = ["fold_in", "means", "run"]

FOLD_IN_SWEEPS, FOLD_IN_SWEEPS_WITH_POINTS = 13, 60


def run(
    model: pm.Model, settings: CVB, structure: Structure, rng: np.random.Generator, progress: bool
) -> Draws:
    """Fit the model. The "variational" group holds the parameters of each variable's posterior."""
    with _threads() as mapper, progress_bar("cvb", settings.sweeps, progress) as report:
        team = _team(model, settings, structure, rng, mapper)
        merger = Merger(team, model, structure.mergeable) if structure.mergeable else None
        converged = _iterate(team, merger, settings, report)
        families, retired, notes = team.ask(_outcome)
        variational = as_group(model, team.parameters(), families).assign_attrs(merged_away=retired)
        del team, merger  # Their arrays make room for the draws.
        posterior = draw(model, variational, settings.draws, rng, mapper)
    return Draws(posterior, converged, {"variational": variational}, notes)


def fold_in(model: pm.Model, known: Arrays, sweeps: int | None = None) -> dict[str, np.ndarray]:
    """Posterior means of a model's other variables, with the `known` ones held at given values.

    Nothing is random and the number of sweeps is fixed, so that no row's result depends on
    which rows come with it.
    """
    sweeper = Sweeper(model, start={}, rng=None, known=known)
    usual = FOLD_IN_SWEEPS_WITH_POINTS if sweeper.estimates else FOLD_IN_SWEEPS
    with _threads() as mapper:
        for _ in range(sweeps or usual):
            sweeper.sweep(mapper)
    found, variables = parameters(sweeper), sweeper.variables
    del sweeper
    return {name: mean_of(values, variables[name].family) for name, values in found.items()}


def _team(
    model: pm.Model, settings: CVB, structure: Structure, rng: np.random.Generator, mapper: Mapper
) -> Team:
    if settings.batch_size and (structure.partition or settings.backend == "jax"):
        raise ValueError("With Dask or JAX a sweep takes all rows at once: leave batch_size unset.")
    start = structure.start(rng) if structure.start else {}
    if structure.partition:
        partition, per_row = structure.partition, structure.per_row
        return OnWorkers(model, partition, per_row, start, rng, settings.backend)
    sweeper = Sweeper(model, start, rng, backend=settings.backend)
    if settings.batch_size:
        sweeper.use_minibatches(settings.batch_size, rng)
    return InProcess(sweeper, mapper)


def _iterate(
    team: Team, merger: Merger | None, settings: CVB, report: Callable[[int], None]
) -> bool:
    """Sweep until merging is over and the counts have settled; False if sweeps run out first."""
    moved: list[float] = []
    for done in range(1, settings.sweeps + 1):
        share = team.sweep()
        report(done)
        if merger and not merger.finished:
            merger.after_sweep(done)
            continue
        moved.append(share)
        if _settled(moved, settings.tolerance):
            return True
    return False


def _outcome(sweeper: Sweeper) -> tuple[dict[str, str], list[int], tuple[str, ...]]:
    """Each variable's family, the topics that were merged away, and notes for the user."""
    families = {name: variable.family for name, variable in sweeper.variables.items()}
    return families, sorted(sweeper.likelihood.retired), tuple(_notes(sweeper))


def _notes(sweeper: Sweeper) -> Iterator[str]:
    for name in sweeper.likelihood.unfused:
        yield (
            f"The likelihood {name!r} is not an admixture, so it ran without the fused kernel and "
            "without the correction for tokens' own counts."
        )
    if sweeper.estimates:
        yield (
            f"{list(sweeper.estimates)} are point estimates: every draw repeats them, so they show "
            "no uncertainty. Use inference='nuts' for that."
        )


def _settled(moved: list[float], tolerance: float) -> bool:
    """Few tokens moved in two whole cycles, and no more in the second: a saddle's are growing."""
    if len(moved) < 2 * REFRESH_EVERY:
        return False
    earlier, later = np.reshape(moved[-2 * REFRESH_EVERY :], (2, -1)).mean(axis=1)
    return bool(earlier < tolerance and later <= max(earlier, tolerance / 100))


@contextmanager
def _threads() -> Iterator[Mapper]:
    cores = numba.config.NUMBA_NUM_THREADS
    with ThreadPoolExecutor(cores) as pool:
        yield pool.map if cores > 1 else map
