"""Where communication starts to dominate a table's fit on a cluster.

    python -m benchmarks.large.tables_on_cluster [--rows 2000000] [--partitions 2 8 32 128]

The data are those of `tables.py`. Only the passes over the rows are timed, since sampling is the
same either way and stays in the calling process. The cluster has two one-thread worker processes on
this machine, which already hold the partitions and have run a small fit. CPU seconds are those of
the workers, the scheduler and the caller together, and MB sent is all that left a worker.
"""

import argparse
import time
from typing import Any

import dask.dataframe as dd
import pandas as pd
from distributed import Client, wait

import bayes_transfer as bt
from benchmarks.large.tables import MODELS, simulate


def measure(client: Client, name: str, n_rows: int, partitions: list[int]) -> list[dict[str, Any]]:
    model, rows = getattr(bt, name)(target="target"), []

    def cost(frame: Any) -> pd.Series:
        before = _spent(client)
        model._encoded_copy(frame.drop(columns="y"), frame["y"], None)
        return _spent(client) - before

    small, large = (X.assign(y=y) for X, y, _ in (simulate(name, 20_000), simulate(name, n_rows)))
    cost(small)
    cost(dd.from_pandas(small, npartitions=4))
    rows.append({"model": name, "rows a partition": "one process", **cost(large)})
    for count in partitions:
        wait(held := dd.from_pandas(large, npartitions=count).persist())
        rows.append({"model": name, "rows a partition": f"{n_rows // count:,}", **cost(held)})
    return rows


def _spent(client: Client) -> pd.Series:
    def on_worker(dask_worker: Any) -> tuple[float, float]:
        return time.process_time(), dask_worker.transfer_outgoing_bytes_total / 2**20

    cpu, sent = map(sum, zip(*client.run(on_worker).values(), strict=True))
    return pd.Series(
        {"seconds": time.perf_counter(), "CPU seconds": cpu + time.process_time(), "MB sent": sent}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--partitions", type=int, nargs="+", default=[2, 8, 32, 128])
    options = parser.parse_args()
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        for name in MODELS[:2]:
            rows = measure(client, name, options.rows, options.partitions)
            print(pd.DataFrame(rows).round(1).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
