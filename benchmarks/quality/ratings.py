"""SharedPMF at default settings, on all of MovieLens's Drama and a tenth of another genre.

    python -m benchmarks.quality.ratings [--splits 3] [--release 2018]

Scores are on the other nine tenths, as means over splits with their standard errors. The baselines
are the same model given less: the target alone, no shared users, no factors, or no domains.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

import bayes_transfer as bt

LOADERS = {2016: bt.datasets.load_movielens, 2018: bt.datasets.fetch_movielens}
# Enough for predictions, which mix far sooner than the scales do.
BRIEF = bt.Gibbs(sweeps=200)


def scores(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    low, high = model.predict_interval(X, prob=0.9).T
    return {
        "log density": model.log_density(X, y).mean(),
        "90% coverage": np.mean((low <= y) & (y <= high)),
    }


def compare(split: bt.TransferSplit, seed: int) -> pd.DataFrame:
    def fitted(rows: Any = slice(None), **options: Any) -> Any:
        model = bt.SharedPMF(**split.arguments | options, random_state=seed)
        return model.fit(split.X[rows], split.y[rows])

    models = {
        "SharedPMF": fitted(),
        "target only": fitted(split.X[split.domain] == split.target),
        "biases only": fitted(n_factors=0),
        "users not shared": fitted(shared_users=False, inference=BRIEF),
        "pooled": bt.SharedPMF(inference=BRIEF, random_state=seed).fit(
            split.X.drop(columns=split.domain), split.y
        ),
    }
    table = pd.DataFrame(
        {name: scores(m, split.X_test, split.y_test) for name, m in models.items()}
    ).T
    table["diagnostics ok"] = pd.Series(
        {name: float(m.diagnostics().ok) for name, m in models.items() if m.inference == "auto"}
    )
    main = models["SharedPMF"]
    report = main.transfer_report()
    print(f"{split.target}, split {seed}: {report.verdict}, reported gain {report.gain:+.3f}.")
    print(f"  {main.diagnostics().notes[0]}", flush=True)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--release", type=int, choices=LOADERS, default=2018)
    asked = parser.parse_args()
    warnings.simplefilter("ignore", bt.InferenceWarning)
    for genre in ("Horror", "Sci-Fi"):
        tables = [
            compare(LOADERS[asked.release](genre, 0.1, random_state=seed), seed)
            for seed in range(asked.splits)
        ]
        by_model = pd.concat(tables).groupby(level=0, sort=False)
        cells = by_model.mean().map("{:.3f}".format) + by_model.sem().map(" ± {:.3f}".format)
        print(f"\nDrama → {genre}\n{cells.replace('nan ± nan', '').to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
