"""Run one side of a comparison in a process of its own, on a given number of cores. Linux only."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
from joblib.externals.loky import get_reusable_executor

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
    # getrusage would report the parent's peak, which a new process inherits.
    (line,) = (
        each for each in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in each
    )
    return int(line.split()[1]) / 1024


def reset_peak() -> None:
    """Make `peak_megabytes` start again from the memory now held."""
    Path("/proc/self/clear_refs").write_text("5")


def _pinned(job: Callable[..., Any], args: tuple[Any, ...], cores: int) -> Any:
    idlest_first = np.argsort(psutil.cpu_percent(0.1, percpu=True)).tolist()
    os.sched_setaffinity(0, [k for k in idlest_first if k in os.sched_getaffinity(0)][:cores])
    try:
        return job(*args)
    finally:
        # A peer's idle joblib workers would keep this process alive for five minutes.
        get_reusable_executor().shutdown()
