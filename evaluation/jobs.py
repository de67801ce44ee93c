"""Run independent fits through joblib: in turn, in processes, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Sequence

from joblib import Parallel, delayed

from bayes_transfer.inference.progress import progress_bar


def run_jobs[T](
    label: str, jobs: Sequence[Callable[[], T]], n_jobs: int | None, progress: bool
) -> list[T]:
    """Each job's result, in order.

    A job carries its own data. joblib would scatter large arguments to one Dask worker, and
    nothing could compute them again if that worker died.
    """
    results = []
    # Jobs in threads restore each other's warning filters out of order.
    with warnings.catch_warnings(), progress_bar(label, len(jobs), progress) as advance:
        for result in Parallel(n_jobs, return_as="generator")(delayed(job)() for job in jobs):
            results.append(result)
            advance(len(results))
    return results
