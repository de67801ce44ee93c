"""Fit and use the fast engines at sizes that fill a small machine.

    python -m benchmarks.large [FAMILY ...] [--scale 0.1]

Each family's file opens with its data and method.
"""

import argparse
import importlib

import pandas as pd

FAMILIES = ("tables", "topics", "ratings")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=", ".join(FAMILIES))
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    options = parser.parse_args()
    for family in options.families:
        rows = importlib.import_module(f"{__package__}.{family}").run(options.scale)
        text = pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:,.1f}".format)
        print(f"\n{family}\n{text}", flush=True)


if __name__ == "__main__":
    main()
