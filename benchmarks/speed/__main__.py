"""Time each family of models beside its peers: `make bench-peers ARGS="topics --cores 1"`."""

import argparse
import importlib
import pkgutil
from dataclasses import asdict
from pathlib import Path

import pandas as pd


def main() -> None:
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    families = [each.name for each in files if each.name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=families, help=", ".join(families))
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for family in options.families:
        run = importlib.import_module(f"{__package__}.{family}").run
        for cores in options.cores:
            table = pd.DataFrame([asdict(row) for row in run(cores, options.seeds)])
            text = table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
            print(f"\n{family}, {cores} core(s), {options.seeds} seed(s)\n{text}", flush=True)


if __name__ == "__main__":
    main()
