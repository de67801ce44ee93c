"""Save a small fit of each model that has none yet in the current format. Run it as a script."""

import warnings
from pathlib import Path

import numpy as np

import bayes_transfer as bt
from bayes_transfer.estimators.saving import FORMAT_VERSION

BRIEF = {
    "cvb": bt.CVB(draws=2),
    "gibbs": bt.Gibbs(sweeps=20),
    "nuts": bt.NUTS(draws=20, tune=100, chains=2),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.InferenceWarning)
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, engines in bt.catalogue()["engines"].items():
        if (folder / f"{name}.bt").exists():
            continue
        split = getattr(bt, name).simulate(random_state=0)
        settings = next(BRIEF[engine] for engine in BRIEF if engine in engines)
        model = getattr(bt, name)(**split.arguments, inference=settings, random_state=0)
        model.fit(split.X, split.y).save(folder / f"{name}.bt")
        rows = split.X_test.head(5)
        rows.to_csv(folder / f"{name}.csv", index=False)
        method = next(
            each for each in ("predict_proba", "predict", "transform") if hasattr(model, each)
        )
        np.savetxt(folder / f"{name}.txt", getattr(model, method)(rows), fmt="%.6g", header=method)
