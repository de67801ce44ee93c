"""SharedPMF with its defaults on 20 million ratings, then its report, predictions and file.

The catalogue has the shape of MovieLens 20M: a user for every 140 ratings and an item for every
700. Users' activity is log-normal, with a tenth of them giving half the ratings, and items'
popularity follows Zipf's law. Four sources have their own items and shared users; the target has
one rating in a thousand. A rating is two biases, a product of rank 6 with falling scales, and
noise of sd 0.7 that varies between users. The noise floor is the RMSE of the planted means, which
no fit can reach for users and items with few ratings.

A tenth as many ratings again are held out, and are the rows that are predicted. It all runs in one
process on two cores. Memory is that process's peak during the call, with the input and the imports.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_transfer as bt
from benchmarks.speed.harness import isolated, peak_megabytes, reset_peak

N_RATINGS, PER_USER, PER_ITEM = 20_000_000, 140, 700
SHARES = {"a": 0.5, "b": 0.3, "c": 0.15, "d": 0.049, "target": 0.001}
ITEM_SHARES = (0.4, 0.3, 0.19, 0.1, 0.01)
SCALES, BIAS_SCALE, NOISE = (0.35, 0.25, 0.2, 0.15, 0.12, 0.1), 0.4, 0.7


def run(scale: float) -> list[dict[str, Any]]:
    return isolated(measure, round(scale * N_RATINGS), cores=2)


def measure(n_ratings: int, inference: Any = "auto") -> list[dict[str, Any]]:
    warnings.simplefilter("ignore", bt.InferenceWarning)
    table = catalogue(n_ratings, np.random.default_rng(0))
    train, test = table.iloc[:n_ratings], table.iloc[n_ratings:]
    y, in_target = test["rating"].to_numpy(), (test["domain"] == "target").to_numpy()
    model = bt.SharedPMF(target="target", shared_users=True, inference=inference, random_state=0)

    def row(work: str, call: Callable[[], Any], describe: Callable[[Any], str]) -> dict[str, Any]:
        reset_peak()
        start = time.perf_counter()
        answer = call()
        cost = {"seconds": time.perf_counter() - start, "MB": peak_megabytes()}
        return {"work": f"SharedPMF {work}", **cost, "quality": describe(answer)}

    def diagnosis(_: Any) -> str:
        found = model.diagnostics()
        return f"{str(found).splitlines()[0]}; {found.notes[0].split(', and')[0]}"

    def rmse(predicted: np.ndarray) -> str:
        errors = pd.DataFrame({"ours": predicted - y, "floor": test["mean"].to_numpy() - y}) ** 2
        (ours, floor), (own, its_floor) = errors.mean() ** 0.5, errors[in_target].mean() ** 0.5
        return f"RMSE {ours:.3f}, floor {floor:.3f}; target {own:.3f}, floor {its_floor:.3f}"

    def coverage(ends: np.ndarray) -> str:
        return f"90% intervals cover {np.mean((ends[:, 0] < y) & (y < ends[:, 1])):.1%}"

    columns, rows = ["domain", "user", "item"], f"{len(test):,} rows"
    user = train["user"].iloc[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.bt")
        return [
            row(
                f"fit, {n_ratings:,} ratings",
                lambda: model.fit(train[columns], train["rating"]),
                diagnosis,
            ),
            row(f"predict, {rows}", lambda: model.predict(test), rmse),
            row(f"predict_interval, {rows}", lambda: model.predict_interval(test), coverage),
            row("report", model.transfer_report, lambda it: f"{it.verdict}, gain {it.gain:.3f}"),
            row("recommend", lambda: model.recommend(user, domain="a"), lambda _: "largest source"),
            row("save", lambda: model.save(path), lambda _: f"{path.stat().st_size >> 20:,} MB"),
            row(
                "load",
                lambda: bt.load(path),
                lambda it: f"R² {it.score(test[:9999], y[:9999]):.3f}",
            ),
        ]


def catalogue(n_ratings: int, rng: np.random.Generator) -> pd.DataFrame:
    """A tenth more than `n_ratings` distinct ratings in random order, with their planted `mean`."""
    n_users, n_rows = n_ratings // PER_USER, n_ratings + n_ratings // 10
    sizes = np.ceil(np.multiply(ITEM_SHARES, n_ratings / PER_ITEM)).astype(int)
    home = np.repeat(np.arange(len(sizes)), sizes)
    fame = [1 / np.arange(20.0, size + 20) for size in sizes]
    fame = np.concatenate(
        [s * each / each.sum() for s, each in zip(SHARES.values(), fame, strict=True)]
    )
    user, item = distinct_pairs(rng.lognormal(0, 1.3, n_users), fame, n_rows, rng)

    mean = np.full(n_rows, 3.5, np.float32)
    mean += rng.normal(0, BIAS_SCALE, n_users)[user] + rng.normal(0, BIAS_SCALE, len(home))[item]
    for scale in SCALES:
        traits = rng.normal(0, 0.5, len(sizes))[home] + rng.standard_normal(len(home))
        mean += rng.normal(0, scale, n_users)[user] * traits[item]
    rating = rng.normal(mean, NOISE / np.sqrt(rng.gamma(5, 1 / 5, n_users))[user])
    domain = pd.Categorical.from_codes(home[item], list(SHARES))
    columns = {"domain": domain, "user": user, "item": item, "rating": rating, "mean": mean}
    return pd.DataFrame(columns, copy=False)


def distinct_pairs(
    activity: np.ndarray, fame: np.ndarray, n_rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty(0, np.int64)
    while len(keys) < n_rows:
        more = 2 * (n_rows - len(keys)) if len(keys) else n_rows
        user, item = (
            np.repeat(np.arange(len(each)), rng.multinomial(more, each / each.sum()))
            for each in (activity, fame)
        )
        keys = np.sort(np.concatenate([keys, user * len(fame) + rng.permutation(item)]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.divmod(rng.permutation(keys)[:n_rows], len(fame))
