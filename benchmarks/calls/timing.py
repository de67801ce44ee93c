"""The time and memory of each call that users make on one model."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

import bayes_transfer as bt
from bayes_transfer.datasets import TransferSplit
from benchmarks.calls.inputs import simulated
from benchmarks.calls.variants import VARIANTS, Variant
from benchmarks.speed.harness import peak_megabytes, reset_peak

# Engines other than the default get a fixed amount of work, which shows how a step's cost grows.
FIXED_WORK = {
    "nuts": bt.NUTS(draws=10, tune=20, chains=2, max_depth=3),
    "advi": bt.ADVI(steps=200, draws=20),
    "cvb": bt.CVB(sweeps=20),
    "gibbs": bt.Gibbs(sweeps=40),
}
_ANSWERS = ("predict", "predict_proba", "predict_interval", "transform", "perplexity", "impute")

type Calls = Iterator[tuple[str, Callable[[], Any]]]


def measure(name: str, scales: list[int], seed: int, engines: bool) -> list[dict[str, Any]]:
    """A row for each call at each scale, after one untimed round that compiles."""
    warnings.simplefilter("ignore")
    variant = VARIANTS.get(name, Variant(name))
    kind, rows = getattr(bt, variant.model), []
    small = variant.applied(kind.simulate(random_state=seed, **variant.simulating))
    for _, call in _calls(kind, small, engines):
        call()
    for scale in scales:
        split = variant.applied(simulated(kind, scale, seed, **variant.simulating))
        about = {"model": name, "scale": scale, "rows": len(split.X)}
        rows += [
            about | {"call": label} | cost(call) for label, call in _calls(kind, split, engines)
        ]
    return rows


def cost(call: Callable[[], Any]) -> dict[str, float]:
    """CPU seconds, and peak megabytes beyond those already held."""
    reset_peak()
    held, start = peak_megabytes(), time.process_time()
    call()
    return {"seconds": time.process_time() - start, "MB": peak_megabytes() - held}


def _calls(kind: Any, split: TransferSplit, engines: bool) -> Calls:
    # A new seed each time, so that no fit is served from another's cache.
    options = split.arguments | {"progress": False, "random_state": len(split.X)}
    model = kind(**options)
    yield "fit", partial(model.fit, split.X, split.y)
    for method in _ANSWERS:
        if hasattr(model, method):
            yield method, partial(getattr(model, method), split.X_test)
    if hasattr(model, "log_density"):
        outcome = [] if split.y_test is None else [split.y_test]
        yield "log_density", partial(model.log_density, split.X_test, *outcome)
    if hasattr(model, "recommend"):
        chooser = split.X_test.filter(["user", "author"]).iloc[0, 0]
        yield "recommend", partial(model.recommend, chooser)
    yield "report", lambda: str(model.transfer_report())
    yield "plot", lambda: (model.plot().figure.canvas.draw(), plt.close("all"))
    with tempfile.TemporaryDirectory() as folder:
        yield "save", partial(model.save, Path(folder, "model.bt"))
        yield "load", partial(bt.load, Path(folder, "model.bt"))
    for engine in kind.engines if engines else ():
        brief = kind(**options, inference=FIXED_WORK[engine])
        yield f"brief {engine}", partial(brief.fit, split.X, split.y)
