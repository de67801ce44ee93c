"""Save a small fit in today's format, unless one is there: `python -m tests.saved.record MODEL`."""

import sys
import warnings
from pathlib import Path

import numpy as np

import bayes_transfer as bt
from bayes_transfer.estimators.saving import FORMAT_VERSION
from tests.answers import main_method, output

BRIEF = {
    "cvb": bt.CVB(draws=2),
    "gibbs": bt.Gibbs(sweeps=20),
    "nuts": bt.NUTS(draws=10, tune=100, chains=2),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.InferenceWarning)
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:]:
        if (folder / f"{name}.bt").exists():
            continue
        kind = getattr(bt, name)
        split = kind.simulate(random_state=0)
        settings = next(BRIEF[engine] for engine in BRIEF if engine in kind.engines)
        model = kind(**split.arguments, inference=settings, random_state=0)
        model.fit(split.X, split.y).save(folder / f"{name}.bt")
        rows = split.X_test.head(5)
        rows.to_csv(folder / f"{name}.csv", index=False)
        np.savetxt(
            folder / f"{name}.txt", output(model, rows), fmt="%.6g", header=main_method(model)
        )
