"""Run one side of a comparison in a process of its own, on a given number of cores."""

import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any
from unittest import mock

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Comparison:
    """One row of the table: a measure of ours beside a peer's, as medians over seeds.

    `ratio` is how many times better we are, and `goal` the ratio aimed for. The memory figures
    are peak megabytes beyond the cost of imports.
    """

    work: str
    peer: str
    measure: str
    ours: float
    theirs: float
    ratio: float
    goal: float | None = None
    our_memory: float | None = None
    their_memory: float | None = None


def isolated(job: Callable[..., Any], *args: Any, cores: int, cold: bool = False) -> Any:
    """The result of `job(*args)` in a new process. With `cold`, it starts with no compiled code."""
    settings = dict.fromkeys(_THREAD_SETTINGS, str(cores))
    with tempfile.TemporaryDirectory() as empty:
        if cold:
            settings |= {"PYTENSOR_FLAGS": f"base_compiledir={empty}", "NUMBA_CACHE_DIR": empty}
        context = multiprocessing.get_context("spawn")
        with mock.patch.dict(os.environ, settings), ProcessPoolExecutor(1, context) as pool:
            return pool.submit(_pinned, job, args, cores).result()


def peak_megabytes() -> float:
    """This process's peak memory so far. Subtract a reading taken after imports."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _pinned(job: Callable[..., Any], args: tuple[Any, ...], cores: int) -> Any:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    return job(*args)
