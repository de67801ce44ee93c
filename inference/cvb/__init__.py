"""Collapsed variational Bayes for count models, with its updates read from the PyMC graph.

At a point x of a Dirichlet variable, N = x · ∂L/∂x are its expected counts, and its approximate
posterior is Dirichlet(prior + N). The next point is that mean, less the share of each count that
tokens gave to themselves.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np
import pymc as pm
import xarray as xr

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.graph import BETA, DIRICHLET, Arrays, deterministics
from bayes_transfer.inference.cvb.merges import Merger
from bayes_transfer.inference.cvb.sweeps import REFRESH_EVERY, Sweeper
from bayes_transfer.inference.draws import Draws, as_dataset
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.progress import progress_bar
from bayes_transfer.inference.settings import CVB
from bayes_transfer.inference.structure import Structure

FOLD_IN_SWEEPS = 24
# By default there are as many draws as hold this many numbers, within these bounds.
_DRAWN_NUMBERS, _FEWEST_DRAWS, _MOST_DRAWS = 500_000, 2, 500


def run(
    model: pm.Model, settings: CVB, structure: Structure, rng: np.random.Generator, progress: bool
) -> Draws:
    """Fit the model. The "variational" group holds the parameters of each variable's posterior."""
    with _threads() as mapper, progress_bar("cvb", settings.sweeps, progress) as report:
        start = structure.start(rng) if structure.start else {}
        sweeper = Sweeper(model, mapper, start, rng, known={})
        if settings.batch_size:
            sweeper.use_minibatches(settings.batch_size, rng)
        merger = structure.mergeable and Merger(sweeper, model, structure.mergeable, rng)
        moved: list[float] = []
        while not (converged := _settled(moved, settings.tolerance)):
            if sweeper.sweeps == settings.sweeps:
                break
            share = sweeper.sweep()
            if merger and not merger.finished:
                merger.after_sweep()
            else:
                moved.append(share)
            report(sweeper.sweeps)
    notes = tuple(
        f"The likelihood {name!r} is not an admixture, so it ran without the fused kernel and "
        "without the correction for tokens' own counts."
        for name in sweeper.likelihood.unfused
    )
    sweeper.likelihood.passes.clear()
    return Draws(
        _draws(model, sweeper, settings.draws, rng),
        converged,
        {"variational": _parameters(model, sweeper)},
        notes,
    )


def fold_in(model: pm.Model, known: Arrays, sweeps: int = FOLD_IN_SWEEPS) -> dict[str, np.ndarray]:
    """Posterior means of a model's other variables, with the `known` ones held at given values.

    Nothing is random and the number of sweeps is fixed, so that no row's result depends on
    which rows come with it.
    """
    with _threads() as mapper:
        sweeper = Sweeper(model, mapper, start={}, rng=None, known=known)
        for _ in range(sweeps):
            sweeper.sweep()
    return means(_parameters(model, sweeper))


def means(variational: xr.Dataset) -> dict[str, np.ndarray]:
    """Each variable's posterior mean, from the "variational" group."""
    found = {}
    for name, variable in variational.items():
        parameters = variable.to_numpy().astype(float)
        if variable.attrs["family"] == DIRICHLET:
            found[str(name)] = parameters / parameters.sum(axis=-1, keepdims=True)
        else:
            first, second = parameters
            found[str(name)] = first / (
                first + second if variable.attrs["family"] == BETA else second
            )
    return found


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


def _parameters(model: pm.Model, sweeper: Sweeper) -> xr.Dataset:
    """Concentrations; for a Beta or a Gamma, alpha and beta along the dim "parameter"."""
    dirichlets, pairs = {}, {}
    for name, factor in sweeper.factors.items():
        if sweeper.variables[name].family == DIRICHLET:
            dirichlets[name] = factor.parameters()
        else:
            pairs[name] = np.moveaxis(factor.parameters(), -1, 0)
    dataset = as_dataset(model, dirichlets, leading=())
    dataset.update(as_dataset(model, pairs, leading=("parameter",)))
    for name, variable in dataset.items():
        variable.attrs["family"] = sweeper.variables[str(name)].family
    return dataset.assign_attrs(merged_away=sorted(map(int, sweeper.likelihood.retired)))


def _draws(
    model: pm.Model, sweeper: Sweeper, draws: int | None, rng: np.random.Generator
) -> xr.Dataset:
    size = sum(point.size for point in sweeper.points.values())
    draws = draws or int(np.clip(_DRAWN_NUMBERS // size, _FEWEST_DRAWS, _MOST_DRAWS))
    require_memory(4.0 * draws * size, f"{draws:,} draws", "Lower bt.CVB(draws=...).")
    values = {}
    for name, factor in sweeper.factors.items():
        drawn = factor.draw(draws, rng)
        values[name] = drawn[..., 0] if sweeper.variables[name].family == BETA else drawn
    values |= deterministics(model, values)
    return as_dataset(model, {name: drawn[None] for name, drawn in values.items()})
