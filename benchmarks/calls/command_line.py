"""The time and memory of each command, from a CSV to a saved model, a page and predictions."""

import io
import tempfile
from contextlib import chdir, redirect_stdout
from functools import partial
from typing import Any

import bayes_transfer as bt
from bayes_transfer.cli import main
from benchmarks.calls.inputs import simulated
from benchmarks.calls.timing import cost

NAME = "command-line"


def measure(scales: list[int], seed: int) -> list[dict[str, Any]]:
    """A row for each command at each scale, after one untimed round that compiles."""
    rows = [_round(scale, seed + number) for number, scale in enumerate([1, *scales])]
    return [row for timed in rows[1:] for row in timed]


def _round(scale: int, seed: int) -> list[dict[str, Any]]:
    split = simulated(bt.HierarchicalRegressor, scale, seed)
    fit = [
        "fit",
        "train.csv",
        "--outcome=y",
        f"--domain={split.domain}",
        f"--target={split.target}",
    ]
    commands = {
        "fit": [*fit, "--save=model.bt"],
        "predict": ["predict", "model.bt", "new.csv"],
        # Another seed, or the fit would reuse the last one's sources.
        "fit --report": [*fit, "--report=page.html", "--seed=1"],
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(io.StringIO()):
        split.X.assign(y=split.y).to_csv("train.csv", index=False)
        split.X_test.to_csv("new.csv", index=False)
        about = {"model": NAME, "scale": scale, "rows": len(split.X)}
        return [
            about | {"call": k} | cost(partial(main, ["--traceback", *v]))
            for k, v in commands.items()
        ]
