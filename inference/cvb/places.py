"""Where a sweeper's rows lie among all of a fit's rows, if they are only some of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_transfer.inference.cvb.graph import Arrays

# A sweeper hands over each kind of sum over its rows, by variable, and gets back the sums over all
# rows for the variables that it moves.
type Exchange = Callable[[str, Arrays], Arrays]


def alone(kind: str, sums: Arrays) -> Arrays:
    """The exchange of a sweeper that has all the rows."""
    return sums


@dataclass(frozen=True)
class Place:
    """By default, that of a sweeper with all the rows.

    Attributes
    ----------
    per_row
        The variables whose first axis is the rows.
    rows, cells
        How many rows, and how many nonzero counts, come before its own and how many after.
    is_shard
        Whether it moves only the `per_row` variables, and is lent the values of the others.
    """

    per_row: tuple[str, ...] = ()
    rows: tuple[int, int] = (0, 0)
    cells: tuple[int, int] = (0, 0)
    is_shard: bool = False


def uniforms(rng: np.random.Generator, size: int, dtype: Any, around: Any) -> np.ndarray:
    """The middle of a longer stream: `around` says how many to pass over before and after it."""
    _pass_over(rng, int(around[0]), dtype)
    values = rng.random(size, dtype)
    _pass_over(rng, int(around[1]), dtype)
    return values


def _pass_over(rng: Any, n: int, dtype: Any) -> None:
    # One step of the generator gives one float64, or two float32 of which the second waits.
    per_step = 8 // np.dtype(dtype).itemsize
    if n and per_step == 2 and rng.bit_generator.state["has_uint32"]:
        rng.random(dtype=dtype)
        n -= 1
    if n:
        rng.bit_generator.advance(n // per_step)
        rng.random(n % per_step, dtype)
