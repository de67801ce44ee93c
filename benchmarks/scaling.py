"""How the fast engines scale, and how near they come to one core's limits.

    python -m benchmarks.scaling

Data are simulated with Zipf-distributed words, users and items, at two sizes. Time and allocated
memory are those of a whole `fit` of 30 sweeps. Rates count useful arithmetic only: 6K operations
for each nonzero in a pass of the topic kernel, and the dot products, slopes and curvatures of each
rating in a Gibbs sweep. The limits are measured by a loop of fused multiply-adds in registers, and
by adding one table's rows to another's in the topic kernel's order.
"""

import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import pandas as pd
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.blocks import lanes
from bayes_transfer.blocks.admixture_passes import Passes
from benchmarks.speed.harness import isolated

SWEEPS, N_WORDS, N_FACTORS = 30, 10_000, 10
TOKENS, RATINGS = 300_000, 100_000
_REGISTERS = 128


def zipf(n_values: int, size: int, skew: float, rng: np.random.Generator) -> np.ndarray:
    weights = np.arange(1.0, n_values + 1) ** -skew
    return rng.choice(n_values, size, p=weights / weights.sum())


def corpus(n_tokens: int, length: int) -> sparse.csr_matrix:
    words = zipf(N_WORDS, n_tokens, 1, np.random.default_rng(0))
    cells = (np.arange(n_tokens) // length, words)
    return sparse.csr_matrix((np.ones(n_tokens), cells), (n_tokens // length, N_WORDS))


def ratings(size: int, skew: float) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    ids = {"user": zipf(size // 50, size, skew, rng), "item": zipf(size // 20, size, skew, rng)}
    X = pd.DataFrame(ids).drop_duplicates()
    return X, np.sin(X["user"]).to_numpy() * np.sin(X["item"]).to_numpy() + rng.normal(size=len(X))


def best_seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=3, timer=time.process_time))


def growth(
    model: Any, small: tuple[Any, ...], large: tuple[Any, ...], ratio: float
) -> dict[str, float]:
    """Cost at the large size, and its growth over the small one, for `ratio` times the nonzeros."""
    costs = []
    for data in (small, large):
        seconds = best_seconds(partial(model.fit, *data))
        tracemalloc.start()
        model.fit(*data)
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
    times, memory = np.divide(costs[1], costs[0])
    return {
        "seconds": costs[1][0],
        "MB": costs[1][1],
        "× nonzeros": ratio,
        "× time": times,
        "× memory": memory,
    }


@numba.njit
def multiply_adds(table: np.ndarray, steps: int) -> None:
    total, row = lanes.load(table, 0, _REGISTERS), lanes.load(table, 1, _REGISTERS)
    for _ in range(steps):
        total = lanes.add_scaled(row, total, table[2, 0])
    lanes.store(table, 0, total)


def row_traffic(counts: sparse.csr_matrix, n_topics: int) -> float:
    """Seconds to move the memory that a pass moves, with next to no arithmetic."""

    @numba.njit
    def move(source: np.ndarray, sink: np.ndarray, words: np.ndarray) -> None:
        for word in words:
            old, new = lanes.load(sink, word, n_topics), lanes.load(source, word, n_topics)
            lanes.store(sink, word, lanes.add_scaled(old, new, np.float32(1)))

    return best_seconds(partial(move, *np.ones((2, N_WORDS, n_topics), np.float32), counts.indices))


def topic_row(length: int, n_topics: int, peak: float) -> dict[str, float]:
    small, large = corpus(TOKENS, length), corpus(10 * TOKENS, length)
    model = bt.LDAFeatures(n_topics=n_topics, inference=bt.CVB(sweeps=SWEEPS, tolerance=1e-9))
    theta, phi = (np.ones((size, n_topics), np.float32) for size in large.shape)
    passes = Passes(large.astype(np.float32), n_topics)
    seconds = best_seconds(partial(passes.run, theta, phi, np.arange(len(theta))))
    return growth(model, (small,), (large,), large.nnz / small.nnz) | {
        "of arithmetic limit": 6 * n_topics * large.nnz / seconds / peak,
        "of memory limit": row_traffic(large, n_topics) / seconds,
    }


def ratings_row(skew: float, peak: float) -> dict[str, float]:
    small, large = ratings(RATINGS, skew), ratings(10 * RATINGS, skew)
    short, long = (
        bt.SharedPMF(n_factors=N_FACTORS, inference=bt.Gibbs(sweeps, 1))
        for sweeps in (SWEEPS, 3 * SWEEPS)
    )
    row = growth(short, small, large, len(large[1]) / len(small[1]))
    sweep = (best_seconds(partial(long.fit, *large)) - row["seconds"]) / (2 * SWEEPS)
    operations = 2 * (N_FACTORS + 1) * (N_FACTORS + 7) * len(large[1])
    return row | {"of arithmetic limit": operations / sweep / peak}


def measure() -> tuple[float, pd.DataFrame]:
    warnings.simplefilter("ignore", bt.InferenceWarning)
    steps, table = 10**8, np.full((3, _REGISTERS), 0.5, np.float32)
    peak = 2 * _REGISTERS * steps / best_seconds(partial(multiply_adds, table, steps))
    rows = {
        f"LDA, {n_topics} topics, {length} tokens a document": topic_row(length, n_topics, peak)
        for n_topics in (20, 100)
        for length in (8, 100, 5000)
    }
    rows |= {f"Ratings, skew {skew}": ratings_row(skew, peak) for skew in (0, 1)}
    return peak, pd.DataFrame(rows).T


if __name__ == "__main__":
    limit, results = isolated(measure, cores=1)
    print(f"Arithmetic limit: {limit / 1e9:.0f} GFLOP/s\n{results.round(2).to_string()}")
