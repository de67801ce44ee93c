"""What a sweep of LDA costs on a cluster, beyond its cost in one process.

    python -m benchmarks.large.topics_on_workers

The corpus is that of topics.py, with 50,000 words, in two shards on two local one-thread workers.
A figure is CPU seconds a sweep over six sweeps, after three to warm up, summed over the client, the
scheduler and the workers. So it does not depend on free cores, and has no network's delay in it.
"""

import time
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.inference.cvb.sweeps import Sweeper
from bayes_transfer.inference.cvb.teams import OnWorkers
from benchmarks.large.topics import documents, planted_topics

DOCUMENTS_PER_SHARD, N_TOPICS = (500, 50_000, 200_000), (20, 100)
WARM_UP, SWEEPS = 3, 6


def per_sweep(sweep: Callable[[], float], meter: Callable[[], Any]) -> Any:
    for done in range(WARM_UP + SWEEPS):
        if done == WARM_UP:
            start = meter()
        sweep()
    return (meter() - start) / SWEEPS


def on_worker(dask_worker: Any) -> np.ndarray:
    return np.array([time.process_time(), dask_worker.transfer_outgoing_bytes_total / 2**20])


def row(counts: sparse.csr_matrix, n_topics: int, client: Client) -> dict[str, float]:
    lda, rng = bt.LDAFeatures(n_topics=n_topics), np.random.default_rng(0)
    model, shards = (
        lda.build(counts),
        da.from_array(counts, (counts.shape[0] // 2, -1), asarray=False),
    )
    estimator, corpus = lda._encoded_copy(shards, None, None)
    team = OnWorkers(model, estimator._partition(corpus), ("theta",), {}, rng, "numba")

    def everywhere() -> np.ndarray:
        return sum(client.run(on_worker).values()) + np.array([time.process_time(), 0])

    seconds, megabytes = per_sweep(team.sweep, everywhere)
    return {
        "topics": n_topics,
        "nonzeros a shard": counts.nnz // 2,
        "one process": per_sweep(Sweeper(model, {}, rng).sweep, time.process_time),
        "cluster": seconds,
        "MB sent": megabytes,
    }


def main() -> None:
    rng = np.random.default_rng(0)
    blocks = documents(planted_topics(rng), 2 * max(DOCUMENTS_PER_SHARD), rng)[1]
    counts = sparse.vstack(list(blocks), format="csr")
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        rows = [row(counts[: 2 * n], k, client) for k in N_TOPICS for n in DOCUMENTS_PER_SHARD]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
