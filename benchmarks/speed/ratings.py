"""SharedPMF against myfm and surprise on MovieLens: time to the peer's held-out RMSE.

A random tenth of ml-latest-small's 100,836 ratings is held out. Each time runs from the data frame
to the predictions, with the encoding of ids. myfm has rank 10, a prior each for users and items,
and 200 iterations of which it averages 190. surprise's SVD has 100 factors and 100 epochs, with
a rate of 0.005 and a penalty of 0.1, which beat its defaults. Both peers use one core.

We run one chain of 10 factors on a ladder of sweeps, and our time is that of the first run to reach
the peer's RMSE. So short a run gives good predictions and cannot pass diagnostics; the default fit,
which does, is timed too. Ladders run in a process that has fitted once, and first fits are apart.
The final RMSE and the peak memory are those of 200 sweeps.
"""

import contextlib
import io
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import bayes_transfer as bt
from benchmarks.speed.harness import Comparison, isolated, peak_megabytes

WORK = "MovieLens"
LADDER = (4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 200)
IDS = ["user", "item"]

type Method = Callable[[pd.DataFrame, pd.DataFrame, int], np.ndarray]


class Run(NamedTuple):
    seconds: float
    rmse: float
    megabytes: float


def run(cores: int, seeds: int) -> list[Comparison]:
    ratings = bt.datasets.movielens_table()[[*IDS, "rating"]]
    ladder = [partial(_ours, bt.Gibbs(sweeps, chains=1)) for sweeps in LADDER]
    short = ladder[LADDER.index(10)]
    (cold,) = isolated(_measure, [short], ratings, 0, cores=cores, cold=True)
    # That run had a disk cache of its own. This one fills the usual one.
    isolated(_measure, [short], ratings, 0, cores=cores)
    (default,) = isolated(_measure, [partial(_ours, "auto")], ratings, 0, cores=cores)
    by_seed = []
    for seed in range(seeds):
        first, *runs = isolated(_measure, [short, *ladder], ratings, seed, cores=cores)
        (myfm,), (surprise,) = (
            isolated(_measure, [peer], ratings, seed, cores=cores) for peer in (_myfm, _surprise)
        )
        by_seed.append(
            {
                ("myfm", "time to the peer's RMSE (s)"): (_time_to(runs, myfm), myfm.seconds),
                ("myfm", "final RMSE"): (runs[-1].rmse, myfm.rmse),
                ("myfm", "200 iterations (s)"): (runs[-1].seconds, myfm.seconds),
                ("myfm", "first fit of a process, warm cache (s)"): (first.seconds, myfm.seconds),
                ("myfm", "first fit of a process, cold cache (s)"): (cold.seconds, myfm.seconds),
                ("myfm", "default fit, with diagnostics (s)"): (default.seconds, myfm.seconds),
                ("surprise", "time to the peer's RMSE (s)"): (
                    _time_to(runs, surprise),
                    surprise.seconds,
                ),
                ("surprise", "final RMSE"): (runs[-1].rmse, surprise.rmse),
            }
        )
    rows = []
    for key in by_seed[0]:
        ours, theirs = np.median([each[key] for each in by_seed], axis=0).tolist()
        rows.append(Comparison(WORK, *key, ours, theirs, theirs / ours))
    rows[0] = replace(rows[0], goal=25, our_memory=runs[-1].megabytes, their_memory=myfm.megabytes)
    rows[1] = replace(rows[1], goal=1)
    rows[5] = replace(rows[5], our_memory=default.megabytes, their_memory=myfm.megabytes)
    return rows


def _time_to(ladder: list[Run], peer: Run) -> float:
    return next((run.seconds for run in ladder if run.rmse <= peer.rmse), np.inf)


def _ours(inference: Any, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    model = bt.SharedPMF(inference=inference, random_state=seed)
    return model.fit(train[IDS], train["rating"]).predict(test[IDS])


def _myfm(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    from myfm import MyFMRegressor
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(handle_unknown="ignore")
    model = MyFMRegressor(rank=10, random_seed=seed).fit(
        encoder.fit_transform(train[IDS]),
        train["rating"].to_numpy(),
        n_iter=200,
        n_kept_samples=190,
        group_shapes=[len(ids) for ids in encoder.categories_],
    )
    return model.predict(encoder.transform(test[IDS]))


def _surprise(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    from surprise import SVD, Dataset, Reader

    ratings = Dataset.load_from_df(train, Reader(rating_scale=(0.5, 5))).build_full_trainset()
    model = SVD(n_epochs=100, lr_all=0.005, reg_all=0.1, random_state=seed).fit(ratings)
    return np.array([each.est for each in model.test(test.itertuples(index=False))])


def _measure(methods: list[Method], ratings: pd.DataFrame, seed: int) -> list[Run]:
    # Imports are no part of anyone's time or memory.
    import myfm  # noqa: F401
    import surprise  # noqa: F401

    bt.SharedPMF()
    held_out = np.random.default_rng(seed).random(len(ratings)) < 0.1
    train, test = ratings[~held_out], ratings[held_out]
    imports, runs = peak_megabytes(), []
    for method in methods:
        # Short runs warn that they fail their diagnostics, and myfm draws a progress bar.
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            start = time.perf_counter()
            predicted = method(train, test, seed)
            seconds = time.perf_counter() - start
        rmse = float(np.sqrt(np.mean((predicted - test["rating"].to_numpy()) ** 2)))
        runs.append(Run(seconds, rmse, peak_megabytes() - imports))
    return runs
