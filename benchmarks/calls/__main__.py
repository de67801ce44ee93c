"""Time every call of every model, at its usual size and at ten times that.

    python -m benchmarks.calls [MODEL ...] [--scales 1 10] [--default-engine]

Each model runs in a process of its own, on one core, with its code compiled beforehand. The data
come from its simulator, and each answer is asked for as many rows as were fitted. Every row goes to
build/calls.csv; the calls that cost more than their fit, or outgrow their input, are listed last.
A MODEL may also be one of those in variants.py, such as HierarchicalRegressor:family=poisson.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd

import bayes_transfer as bt
from benchmarks.calls import command_line
from benchmarks.calls.timing import measure
from benchmarks.calls.variants import VARIANTS
from benchmarks.speed.harness import isolated

# Below this many seconds a call is instant to its user, and its ratios are mostly noise.
_NOTICEABLE = 0.25
_NOISE = 1.3


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The noticeable calls that are slower than their fit or outgrow their rows, worst first."""
    fit = table["seconds"].where(table["call"] == "fit").groupby([table["model"], table["scale"]])
    smallest = table.groupby(["model", "call"])[["seconds", "rows"]].transform("first")
    is_fit = table["call"].str.match("fit|brief")
    ratios = pd.DataFrame(
        {
            "× fit": (table["seconds"] / fit.transform("max")).mask(is_fit),
            "× linear": table["seconds"] / smallest["seconds"] * smallest["rows"] / table["rows"],
        }
    )
    worst = (ratios / [1, _NOISE]).max(axis=1)
    slow = worst[(worst > 1) & (table["seconds"] > _NOTICEABLE)].sort_values(ascending=False)
    return table.join(ratios).loc[slow.index]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*bt.catalogue().index, *VARIANTS, command_line.NAME]
    parser.add_argument("models", nargs="*", default=everything)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--default-engine", action="store_true", help="skip the other engines")
    parser.add_argument("--output", type=Path, default=Path("build/calls.csv"))
    options = parser.parse_args()
    options.output.parent.mkdir(exist_ok=True)
    rows = []
    for name in options.models:
        job = partial(measure, name, engines=not options.default_engine)
        job = command_line.measure if name == command_line.NAME else job
        own = isolated(job, sorted(options.scales), options.seed, cores=1)
        shown = pd.DataFrame(own).pivot_table(["seconds", "MB"], "call", "rows", sort=False)
        print(f"\n{name}\n{shown.round(2).to_string()}", flush=True)
        rows += own
        pd.DataFrame(rows).round(3).to_csv(options.output, index=False)
    print("\nSlow corners\n" + ranked(pd.DataFrame(rows)).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
