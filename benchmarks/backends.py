"""What a gradient costs under numba and under JAX, and how long JAX takes to compile.

    python -m benchmarks.backends [MODEL ...] [--scales 1 10]

Each model is built on the simulated data of `benchmarks.calls`. A gradient is called from Python,
for a second, after a first call. Times are on the clock, so that they also hold for a GPU; with
--cpu they are this process's CPU time instead, which other work on the machine disturbs less.
"""

import argparse
import time
from collections.abc import Callable

import jax
import numpy as np

import bayes_transfer as bt
from bayes_transfer.inference.density import density_for
from bayes_transfer.inference.structure import Structure
from benchmarks.calls.inputs import simulated

MODELS = ["HierarchicalRegressor", "HierarchicalNaiveBayes", "HierarchicalCRF", "SharedPMF", "HDP"]


def row(name: str, scale: int, clock: Callable[[], float]) -> str:
    kind = getattr(bt, name)
    split = simulated(kind, scale, seed=0)
    model = kind(**split.arguments, inference="nuts", random_state=0).build(split.X, split.y)
    each_gradient = []
    for backend in ("numba", "jax"):
        density, began = density_for(model, backend), clock()
        point = density.start(Structure(), np.random.default_rng(0), jitter=1)
        compiling, began, calls = clock() - began, clock(), 0
        while (spent := clock() - began) < 1:
            density(point)
            calls += 1
        each_gradient.append(f"{1000 * spent / calls:.3g} ms")
    cells = [name, f"{len(split.X):,}", f"{density.size:,}", *each_gradient, f"{compiling:.1f} s"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Model | Rows | Parameters | Gradient, numba | Gradient, JAX | Compiling, JAX |")
    print("|---" * 6 + "|")
    for name in options.models:
        for scale in options.scales:
            print(row(name, scale, time.process_time if options.cpu else time.perf_counter))


if __name__ == "__main__":
    main()
