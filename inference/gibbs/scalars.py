"""Updates of one number, and the priors of those that are not Gaussian.

Kernels draw from numba's own stream, of which each thread has one: handing a NumPy generator to a
kernel takes longer than most of them run.
"""

# ruff: noqa: NPY002

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bayes_transfer.blocks.kernels import inlined, kernel

# Adler's overrelaxation: a Gaussian draw lands on the far side of its conditional mean, with this
# correlation. The chain then travels along ridges instead of diffusing.
RELAXATION = -0.8

# A prior is tabulated at these values of a scale's logarithm, so any distribution will do.
GRID_START, GRID_STEP, GRID_SIZE = -14.0, 0.004, 5501
GRID = GRID_START + GRID_STEP * np.arange(GRID_SIZE)

WIDEST_SLICE = 3.0
_SLICE_TRIES = 60
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}

fast_kernel = kernel(fastmath=_FAST_MATH)
helper = numba.njit(
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    forceinline=True,
    error_model="numpy",
    fastmath=_FAST_MATH,
)


@helper
def tabulated(table: np.ndarray, point: float) -> float:
    """The log density at `point`, interpolated from its values on `GRID`."""
    position = (point - GRID_START) / GRID_STEP
    if not 0 <= position < GRID_SIZE - 1:
        return -np.inf
    below = int(position)
    if table[below] == -np.inf or table[below + 1] == -np.inf:
        return -np.inf
    return table[below] + (position - below) * (table[below + 1] - table[below])


@fast_kernel
def seed_thread(seed: int) -> None:
    np.random.seed(seed)


@helper
def gaussian_step(precision: float, slope: float, relaxation: float = RELAXATION) -> float:
    """A step t from the current value, where the log density is slope·t − precision·t²/2."""
    noise = np.random.standard_normal() * math.sqrt((1 - relaxation**2) / precision)
    return (1 - relaxation) * slope / precision + noise


@helper
def log_chance_of_step(step: float, precision: float, slope: float, relaxation: float) -> float:
    """The log density of `gaussian_step`, but for a constant."""
    miss = step - (1 - relaxation) * slope / precision
    return (math.log(precision) - precision * miss**2 / (1 - relaxation**2)) / 2


@helper
def accepts(log_ratio: float) -> bool:
    return log_ratio > -np.random.standard_exponential()


@helper
def gamma(shape: float) -> float:
    return np.random.standard_gamma(shape)


@fast_kernel
def slice_width(reach: float, n_members: int) -> float:
    """Many members pin a scale down, and a narrow slice then finds it in fewer tries."""
    return min(WIDEST_SLICE, reach / math.sqrt(n_members))


@inlined
def slice_step(log_density: Callable[[float, Any], float], given: Any, width: float) -> float:
    """A step t from the current value, by Neal's slice sampler with shrinkage alone."""
    level = log_density(0.0, given) - np.random.standard_exponential()
    low = -width * np.random.random()
    high = low + width
    for _ in range(_SLICE_TRIES):
        step = low + (high - low) * np.random.random()
        if log_density(step, given) > level:
            return step
        low, high = (step, high) if step < 0 else (low, step)
    return 0.0
