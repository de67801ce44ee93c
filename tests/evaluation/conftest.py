import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_sites():
    """Two sources and the target "t", whose slopes are the sources' times `sign`."""

    def make(n_target=30, n_source=150, sign=1, classes=False, seed=0):
        rng = np.random.default_rng(seed)
        site = np.repeat(["a", "b", "t"], [n_source, n_source, n_target])
        features = rng.normal(size=(len(site), 4))
        signal = features @ [2, -2, 1, 1] * np.where(site == "t", sign, 1)
        y = pd.Series(signal + rng.normal(size=len(site)), name="y")
        X = pd.DataFrame(features, columns=list("pqrs")).assign(domain=site)
        return X, y.gt(0).map({True: "yes", False: "no"}) if classes else y

    return make
