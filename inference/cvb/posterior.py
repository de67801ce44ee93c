"""The approximate posterior: its parameters, its means, and draws from it."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayes_transfer.blocks.admixture_passes import Mapper
from bayes_transfer.inference.cvb.evaluation import as_function
from bayes_transfer.inference.cvb.functions import Functions
from bayes_transfer.inference.cvb.graph import BETA, DIRICHLET, GAMMA, POINT, Arrays
from bayes_transfer.inference.cvb.sweeps import Sweeper
from bayes_transfer.inference.draws import as_dataset
from bayes_transfer.inference.limits import require_memory

# By default there are as many draws as hold this many numbers, within these bounds.
_DRAWN_NUMBERS, _FEWEST_DRAWS, _MOST_DRAWS = 500_000, 1, 500
_NUMBERS_AT_ONCE = 100_000
_LEAST_LOG = -60


def parameters(sweeper: Sweeper) -> dict[str, np.ndarray]:
    """The points' values and the other factors' parameters, after the last sweep."""
    sweeper.finish()
    return {
        name: Functions([sweeper.variables[name].value], sweeper.variables)(sweeper.points)[0]
        if name in sweeper.estimates
        else factor.parameters()
        for name, factor in sweeper.factors.items()
    }


def as_group(model: pm.Model, values: Arrays, families: Mapping[str, str]) -> xr.Dataset:
    """Concentrations and points; a Beta's or a Gamma's alpha and beta along the dim "parameter"."""
    pairs = {
        name: np.moveaxis(values[name], -1, 0) for name in values if families[name] in (BETA, GAMMA)
    }
    dataset = as_dataset(model, {name: values[name] for name in values if name not in pairs}, ())
    dataset.update(as_dataset(model, pairs, leading=("parameter",)))
    for name, variable in dataset.items():
        variable.attrs["family"] = families[str(name)]
    return dataset


def means(variational: xr.Dataset) -> dict[str, np.ndarray]:
    """Each variable's posterior mean."""
    return {
        str(name): mean_of(_parameters_last(variable), variable.attrs["family"])
        for name, variable in variational.items()
    }


def mean_of(values: np.ndarray, family: str) -> np.ndarray:
    values = values.astype(float)
    if family == DIRICHLET:
        values /= values.sum(axis=-1, keepdims=True)
    elif family != POINT:
        values = values[..., 0] / (values.sum(axis=-1) if family == BETA else values[..., 1])
    return values


def _parameters_last(variable: xr.DataArray) -> np.ndarray:
    paired = variable.attrs["family"] in (BETA, GAMMA)
    return np.moveaxis(variable.to_numpy(), 0, -1) if paired else variable.to_numpy()


def draw(
    model: pm.Model,
    variational: xr.Dataset,
    draws: int | None,
    rng: np.random.Generator,
    mapper: Mapper,
) -> xr.Dataset:
    """One chain of independent float32 draws of the free and deterministic variables."""
    size = sum(variable.size for variable in variational.values())
    draws = draws or int(np.clip(_DRAWN_NUMBERS // size, _FEWEST_DRAWS, _MOST_DRAWS))
    require_memory(4.0 * draws * size, f"{draws:,} draws", "Lower bt.CVB(draws=...).")
    drawn = {}
    for name, variable in variational.items():
        values, family = _parameters_last(variable), variable.attrs["family"]
        if family == POINT:
            values = np.repeat(values[None], draws, axis=0)
        elif family == GAMMA:
            values = rng.gamma(values[..., 0], 1 / values[..., 1], (draws, *values.shape[:-1]))
        elif family == BETA:
            values = _dirichlet(values, draws, rng, mapper)[..., 0]
        else:
            values = _dirichlet(values, draws, rng, mapper)
        drawn[str(name)] = values.astype(np.float32, copy=False)
    drawn |= _deterministics(model, drawn)
    return as_dataset(model, {name: values[None] for name, values in drawn.items()})


def _dirichlet(
    concentration: np.ndarray, draws: int, rng: np.random.Generator, mapper: Mapper
) -> np.ndarray:
    rows = concentration.reshape(-1, concentration.shape[-1])
    values = np.empty((draws, *rows.shape), np.float32)
    step = max(1, _NUMBERS_AT_ONCE // (draws * rows.shape[1]))
    pieces = [slice(start, start + step) for start in range(0, len(rows), step)]

    def fill(piece: slice, rng: np.random.Generator) -> None:
        # Gamma(a) is Gamma(a + 1) · Uniform^(1/a); in logs, a small `a` cannot underflow.
        a, shape = np.ascontiguousarray(rows[piece]), values[:, piece].shape
        gammas = rng.standard_gamma(a + 1, shape, np.float32).clip(min=np.finfo(np.float32).tiny)
        logs = np.log(gammas) - rng.standard_exponential(shape, np.float32) / a
        weights = np.exp((logs - logs.max(axis=-1, keepdims=True)).clip(min=_LEAST_LOG))
        values[:, piece] = weights / weights.sum(axis=-1, keepdims=True)

    list(mapper(fill, pieces, map(np.random.default_rng, rng.integers(2**63, size=len(pieces)))))
    return values.reshape(draws, *concentration.shape)


def _deterministics(model: pm.Model, draws: Arrays) -> dict[str, np.ndarray]:
    """The model's Deterministics for each draw of its free variables, draws first."""
    if not model.deterministics:
        return {}
    needed = set(ancestors(model.deterministics, model.free_RVs))
    inputs = [rv for rv in model.free_RVs if rv in needed] or model.free_RVs[:1]
    evaluate = as_function(inputs, model.deterministics)
    rows = [
        [value.astype(np.float32) for value in evaluate(*(np.array(each, float) for each in draw))]
        for draw in zip(*(draws[rv.name] for rv in inputs), strict=True)
    ]
    names = [each.name for each in model.deterministics]
    return dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))
