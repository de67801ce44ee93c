"""What an engine hands back to the runner."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_transfer.inference.limits import require_memory

# A model's variables by name: one draw of each, or many along a first axis.
type Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class Draws:
    """An engine's output.

    Attributes
    ----------
    posterior
        Draws of the model's variables, with dims (chain, draw, ...).
    converged
        Whether an optimiser met its stopping rule; None for a sampler.
    groups
        Further groups for the DataTree, such as "sample_stats". An engine that thins its draws
        gives the identified quantities of every step as "identified", and is judged on those.
    notes
        What the user should know about this run, one sentence each.
    """

    posterior: xr.Dataset
    converged: bool | None = None
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def as_dataset(
    model: pm.Model, values: Mapping[str, np.ndarray], leading: tuple[str, ...] = ("chain", "draw")
) -> xr.Dataset:
    """Arrays named after the model's variables, with its dims and coords after `leading`."""
    variables = {}
    for name, array in values.items():
        named = model.named_vars_to_dims.get(name, (None,) * (array.ndim - len(leading)))
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
        variables[name] = ((*leading, *dims), array)
    dataset = xr.Dataset(variables)
    labels = {
        str(dim): pd.Index(known, tupleize_cols=False)
        if (known := model.coords.get(dim)) is not None
        else np.arange(size)
        for dim, size in dataset.sizes.items()
    }
    return dataset.assign_coords({dim: (dim, index) for dim, index in labels.items()})


def flat_draws(variable: xr.DataArray, at_most: int | None = None) -> np.ndarray:
    """All chains' draws along one first axis, evenly thinned to `at_most`."""
    values = variable.transpose("chain", "draw", ...).to_numpy()
    values = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
    if at_most is None or at_most >= len(values):
        return values
    return values[np.arange(at_most) * len(values) // at_most]


def flat_values(draws: xr.Dataset, at_most: int | None = None) -> Values:
    """`flat_draws` of every variable, by name."""
    return {str(name): flat_draws(variable, at_most) for name, variable in draws.items()}


def each_draw(draws: xr.Dataset, at_most: int | None = None) -> Iterator[Values]:
    """One float64 value of every variable at a time, evenly thinned to `at_most` draws."""
    stacks = flat_values(draws, at_most)
    for values in zip(*stacks.values(), strict=True):
        yield {name: np.asarray(value, float) for name, value in zip(stacks, values, strict=True)}


def for_each_draw(
    draws: xr.Dataset, answer: Callable[[Values], np.ndarray], size: float = 0
) -> np.ndarray:
    """Every draw's answer, as chain × draw × ...; `size` is one answer's, if it may be large."""
    shape = draws.sizes["chain"], draws.sizes["draw"]
    what = f"{size:,.0f} values for each draw"
    require_memory(16.0 * size * np.prod(shape), what, "Ask for fewer draws.")
    answers = [answer(values) for values in each_draw(draws)]
    return np.reshape(answers, (*shape, *np.shape(answers[0])))


def log_mean_exp(by_draw: Iterable[np.ndarray]) -> np.ndarray:
    """The log of the mean of exp(each), holding one draw's answer at a time."""
    top: Any = np.finfo(float).min
    total, n_draws = 0.0, 0
    for each in by_draw:
        earlier, top = top, np.maximum(top, each)
        total = total * np.exp(earlier - top) + np.exp(each - top)
        n_draws += 1
    with np.errstate(divide="ignore"):
        return top + np.log(total / n_draws)
