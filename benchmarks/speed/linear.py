"""The hierarchical regressor beside Bambi with nutpie, on the exam schools.

Both fit every coefficient as varying by school, with 4 chains of 1,000 draws. Ours also has a noise
for each school and lets schools be outliers; Bambi's has neither. Least bulk ESS is over the
population's coefficients and scales. Our time is always a whole `fit` call that samples afresh.
Bambi's is given both as its sampling alone and as a whole repeated `fit`, which compiles again.

Start-up runs from before the imports to the first prediction, in a new process whose disk cache is
first empty and then as that process left it.

A learning curve is 100 fits and predictions on new samples of the target's rows. With the same
sources and seed, ours samples the sources' hierarchy once and reuses it. A second row changes the
sources at every fit, so that nothing is reused. That row is scaled up from 5 fits, and Bambi's
time, which is the same either way, from 1.
"""

import os
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import pandas as pd

import bayes_transfer as bt
from benchmarks.speed.harness import Comparison, isolated, peak_megabytes

FORMULA = "normexam ~ standLRT + sex + intake + (standLRT + sex + intake | school)"
REFITS, SIZES = 100, (2, 4, 8, 16, 32)


def least_ess(tree: Any, names: list[str]) -> float:
    import arviz as az

    return min(float(each.min()) for each in az.ess(tree, var_names=names).data_vars.values())


def fit_ours(seed: int, target: int = 14, size: int = 8, sample: int = 0) -> Any:
    split = bt.datasets.load_exam(target, size, random_state=sample)
    model = bt.HierarchicalRegressor(**split.arguments, random_state=seed, progress=False)
    model.fit(split.X, split.y).predict(split.X_test)
    return model


def fit_bambi(seed: int, cores: int) -> Any:
    import bambi

    split = bt.datasets.load_exam(14, 8, random_state=0)
    model = bambi.Model(FORMULA, split.X.assign(normexam=split.y), categorical="school")
    tree = model.fit(
        inference_method="nutpie", chains=4, cores=cores, random_seed=seed, progressbar=False
    )
    model.predict(tree, data=split.X_test, inplace=False)
    return tree


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def ours(seed: int, cores: int, start_only: bool) -> dict[str, float]:
    _, importing = timed(lambda: bt.HierarchicalRegressor)
    imported = peak_megabytes()
    figures = {"start": importing + timed(lambda: fit_ours(seed))[1]}
    if start_only:
        return figures
    model, seconds = timed(lambda: fit_ours(seed + 1000))
    rate = least_ess(model.idata_, ["w0", "tau_intercept", "tau_slope", "sigma"]) / seconds
    _, curve = timed(
        lambda: [fit_ours(seed + 2000, 14, SIZES[i % 5], i).n_features_in_ for i in range(REFITS)]
    )
    _, afresh = timed(lambda: [fit_ours(seed, target) for target in range(1, 6)])
    return figures | {
        "sampling": rate,
        "fitting": rate,
        "curve": curve,
        "changing curve": afresh * REFITS / 5,
        "memory": peak_megabytes() - imported,
    }


def theirs(seed: int, cores: int, start_only: bool) -> dict[str, float]:
    _, importing = timed(lambda: __import__("bambi"))
    imported = peak_megabytes()
    figures = {"start": importing + timed(lambda: fit_bambi(seed, cores))[1]}
    if start_only:
        return figures
    tree, seconds = timed(lambda: fit_bambi(seed + 1000, cores))
    posterior = tree["posterior"]
    names = [name for name in posterior.data_vars if "|" not in name or name.endswith("_sigma")]
    ess = least_ess(tree, names)
    return figures | {
        "sampling": ess / posterior.attrs["sampling_time"],
        "fitting": ess / seconds,
        "curve": seconds * REFITS,
        "changing curve": seconds * REFITS,
        "memory": peak_megabytes() - imported,
    }


def measure(side: Callable[..., dict[str, float]], seed: int, cores: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        folders = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        with mock.patch.dict(os.environ, folders):
            cold = isolated(side, seed, cores, True, cores=cores)
            return isolated(side, seed, cores, False, cores=cores) | {"cold": cold["start"]}


def run(cores: int, seeds: int) -> list[Comparison]:
    us, them = (
        pd.DataFrame([measure(side, seed, cores) for seed in range(seeds)]).median()
        for side in (ours, theirs)
    )
    rows = {
        "sampling": ("Regression, against sampling alone", "ESS per second", 30),
        "fitting": ("Regression, against a whole fit", "ESS per second", 30),
        "cold": ("Regression, cold start", "seconds", 2),
        "start": ("Regression, warm start", "seconds", 2),
        "curve": ("100 refits, reusing the sources' fit", "seconds", 50),
        "changing curve": ("100 refits, sources changing", "seconds", 50),
    }
    return [
        Comparison(
            work,
            "Bambi",
            unit,
            us[key],
            them[key],
            them[key] / us[key] if unit == "seconds" else us[key] / them[key],
            goal,
            us["memory"],
            them["memory"],
        )
        for key, (work, unit, goal) in rows.items()
    ]
