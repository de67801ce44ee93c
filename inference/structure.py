"""What an engine needs to know about a model and cannot read from its graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Exchangeable:
    """A dim whose labels can be permuted without changing the posterior.

    Attributes
    ----------
    dim
        The dim, such as "topic". Every variable that has it is permuted together.
    by
        The variable whose slices along `dim` tell the components apart.
    signed
        Variables whose slices may also change sign, together.
    rotated
        Variables that may also be rotated along `dim`, together. They must include `by`.
    groups
        A label for each component; only components with equal labels may swap.
    """

    dim: str
    by: str
    signed: tuple[str, ...] = ()
    rotated: tuple[str, ...] = ()
    groups: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Partition:
    """A model's rows in shards on Dask's workers. Its likelihood must be a sum over them.

    Attributes
    ----------
    build
        From a shard's data to the `pm.Model` of its rows alone.
    parts, n_rows, n_cells
        Each shard's data as a `dask.delayed` value, and its numbers of rows and nonzero counts.
    empty
        Data of one row that has no counts.
    """

    build: Callable[[Any], Any]
    parts: Sequence[Any]
    n_rows: Sequence[int]
    n_cells: Sequence[int]
    empty: Any


@dataclass(frozen=True)
class Structure:
    """The optional record beside a `pm.Model`.

    Attributes
    ----------
    exchangeable
        The symmetries to undo before chains are pooled or compared.
    identified
        From aligned draws to the quantities that the data identify, with dims (chain, draw, ...).
        Diagnostics judge these; without it they judge every free variable.
    start
        From a random generator to start values of some free variables, on their own scale.
    per_row
        Variables with one entry per training row. They are left out of a saved model.
    truncation
        From draws to a sentence saying that a truncation binds and what to change, or None.
    mergeable
        A dim of topics that cvb may merge, to switch off those that the data do not need.
    partition
        Where cvb finds the rows, if the model that it is given only stands for them.
    roles
        The part that each variable plays in an engine's updates, by variable name.
    minibatches
        From a random generator to endless values of some `pm.Data`, by name, under which the log
        density is right on average and cheaper. ADVI takes the next for each step.
    """

    exchangeable: tuple[Exchangeable, ...] = ()
    identified: Callable[[xr.Dataset], xr.Dataset] | None = None
    start: Callable[[np.random.Generator], Mapping[str, np.ndarray]] | None = None
    per_row: tuple[str, ...] = ()
    truncation: Callable[[xr.Dataset], str | None] | None = None
    mergeable: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    minibatches: Callable[[np.random.Generator], Iterator[Mapping[str, np.ndarray]]] | None = None
    partition: Partition | None = None
