"""Factor analysis of several groups against mofapy2: time to equal held-out error.

A tenth of the cells of the personality survey (5 groups) and of the digit images (2 groups) are
hidden. Each side fits 10 factors to the rest and fills the gaps; the error is the RMSE of the
hidden cells in units of their column's sd. mofapy2 runs in float32, with its recommended priors
for several groups, on standardised columns.

Each side is run to its own stopping rule, and then on a ladder of shorter budgets. The
mark is the worse of the two final errors plus 0.5%, and a side's time is that of its first run to
reach the mark, from the data frame to the filled frame. We use ADVI with 4 draws. The ladders run
in processes that have fitted once; the first fit of a process is reported apart.

A first fit also loads code: for us LLVM, numba's tables and the compiled graph. So peak memory is
given twice: beyond the imports, and beyond a first fit to 100 rows of 12 columns.
"""

import contextlib
import io
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayes_transfer as bt
from benchmarks.speed.harness import Comparison, isolated, peak_megabytes

N_FACTORS = 10
MARGIN = 1.005
# None is a side's own stopping rule.
OUR_STEPS = (10, 20, 40, 80, 160, 320, 640, 1280, None)
THEIR_ITERATIONS = (2, 4, 6, 8, 11, 16, 23, 32, 45, 64, None)


class Run(NamedTuple):
    seconds: float
    error: float


class Side(NamedTuple):
    first: Run
    ladder: list[Run]
    megabytes: float

    def seconds_to(self, mark: float) -> float:
        return next(run.seconds for run in self.ladder if run.error <= mark)


def run(cores: int, seeds: int) -> list[Comparison]:
    survey, images = _frame(bt.datasets.load_personality), _frame(bt.datasets.load_digits)
    cold = isolated(_ours, images, 0, (), cores=cores, cold=True)
    # That run had a disk cache of its own. This one fills the usual one.
    isolated(_ours, survey, 0, (), cores=cores)
    rows = []
    for name, frame in {"personality survey": survey, "digit images": images}.items():
        work = f"Factor analysis, {name}"
        ours = [isolated(_ours, frame, seed, OUR_STEPS, cores=cores) for seed in range(seeds)]
        theirs = [
            isolated(_mofa, frame, seed, THEIR_ITERATIONS, cores=cores) for seed in range(seeds)
        ]
        by_seed = [_measures(we, they) for we, they in zip(ours, theirs, strict=True)]
        first, *others = (
            _row(work, measure, [each[measure] for each in by_seed]) for measure in by_seed[0]
        )
        our_memory, their_memory = (
            statistics.median(side.megabytes for side in sides) for sides in (ours, theirs)
        )
        rows += [replace(first, goal=2, our_memory=our_memory, their_memory=their_memory), *others]
        loaded = [
            isolated(_memory_once_loaded, side, frame, cores=cores) for side in (_ours, _mofa)
        ]
        rows.append(_row(work, "peak memory once code is loaded (MB)", [tuple(loaded)]))
    cold_start = [(cold.first.seconds, side.first.seconds) for side in theirs]
    return [*rows, _row(work, "first fit of a process, cold cache (s)", cold_start)]


def _frame(load: Callable[..., bt.TransferSplit]) -> pd.DataFrame:
    split = load(random_state=0)
    return pd.concat([split.X, split.X_test], ignore_index=True).rename(
        columns={split.domain: "domain"}
    )


def _memory_once_loaded(side: Callable[..., Side], frame: pd.DataFrame) -> float:
    few = frame.sample(100, random_state=0)
    side(few.drop(columns="domain").iloc[:, 9:21].assign(domain=np.arange(100) % 2), 0, ())
    # Allocators take memory a megabyte or so at a time.
    return max(side(frame, 0, ()).megabytes, 1.0)


def _measures(we: Side, they: Side) -> dict[str, tuple[float, float]]:
    our_last, their_last = we.ladder[-1], they.ladder[-1]
    mark = MARGIN * max(our_last.error, their_last.error)
    return {
        "time to equal held-out error (s)": (we.seconds_to(mark), they.seconds_to(mark)),
        "the same, the peer stopping by itself (s)": (we.seconds_to(mark), their_last.seconds),
        "final held-out RMSE": (our_last.error, their_last.error),
        "first fit of a process, warm cache (s)": (we.first.seconds, they.first.seconds),
    }


def _row(work: str, measure: str, pairs: list[tuple[float, float]]) -> Comparison:
    ours, theirs = np.median(pairs, axis=0).tolist()
    return Comparison(work, "mofapy2", measure, ours, theirs, theirs / ours)


def _ours(frame: pd.DataFrame, seed: int, budgets: tuple[int | None, ...]) -> Side:
    estimator = partial(bt.BetaProcessFactorAnalysis, n_factors=N_FACTORS, random_state=seed)

    def fill(gappy: pd.DataFrame, steps: int | None) -> pd.DataFrame:
        settings = bt.ADVI(steps=steps or bt.ADVI.steps, draws=4)
        return estimator(inference=settings).fit(gappy).impute(gappy)

    return _measure(fill, frame, seed, budgets)


def _mofa(frame: pd.DataFrame, seed: int, budgets: tuple[int | None, ...]) -> Side:
    from mofapy2.run.entry_point import entry_point

    def fill(gappy: pd.DataFrame, iterations: int | None) -> pd.DataFrame:
        values = gappy.drop(columns="domain")
        groups = [group for _, group in values.groupby(gappy["domain"])]
        sd = values.std()
        model = entry_point()
        model.set_data_options(use_float32=True)
        model.set_data_matrix(
            [[(group / sd).to_numpy(copy=True) for group in groups]], ["gaussian"]
        )
        model.set_model_options(factors=N_FACTORS, ard_factors=True)
        model.set_train_options(iter=iterations or 1000, seed=seed + 1, quiet=True)
        model.build()
        model.run()
        nodes = model.model.nodes
        signal = nodes["Z"].getExpectation() @ nodes["W"].getExpectation()[0].T
        centred = pd.DataFrame(signal, pd.concat(groups).index, values.columns) * sd
        return values.fillna(centred + values.groupby(gappy["domain"]).transform("mean"))

    return _measure(fill, frame, seed, budgets)


def _measure(
    fill: Callable[[pd.DataFrame, int | None], pd.DataFrame],
    frame: pd.DataFrame,
    seed: int,
    budgets: tuple[int | None, ...],
) -> Side:
    truth = frame.drop(columns="domain")
    hidden = np.random.default_rng(seed).random(truth.shape) < 0.1
    gappy = truth.mask(hidden).assign(domain=frame["domain"])

    def timed(budget: int | None) -> Run:
        # Short runs warn that they have not converged, and mofapy2 prints as it goes.
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            start = time.perf_counter()
            filled = fill(gappy, budget)
            seconds = time.perf_counter() - start
        errors = ((filled[truth.columns] - truth) / truth.std()).to_numpy()[hidden]
        return Run(seconds, float(np.sqrt(np.mean(errors**2))))

    imports = peak_megabytes()
    first = timed(None)
    megabytes = peak_megabytes() - imports
    return Side(first, [timed(budget) for budget in budgets], megabytes)
