import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytest

import bayes_transfer as bt


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_fits_of_one_graph_in_several_threads_keep_to_their_own_data(eager_switching):
    def fitted_shift(shift):
        with pm.Model() as model:
            x = pm.Normal("x", shape=200)
            pm.Deterministic("shifted", x + pm.Data("shift", float(shift)))
        fit = bt.fit_model(model, bt.ADVI(steps=5, draws=1000), random_state=0)
        return float((fit.idata["posterior"]["shifted"] - fit.idata["posterior"]["x"]).mean())

    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_allclose(list(threads.map(fitted_shift, range(20))), range(20), atol=1e-9)


def test_predictions_in_several_threads_leave_pytensors_settings_alone(eager_switching):
    split = bt.TauLDA.simulate(random_state=0)
    model = bt.TauLDA(**split.arguments, priors={"s": pm.Beta.dist(2, 2)}, random_state=0)
    expected, mode = model.fit(split.X).transform(split.X_test), pytensor.config.mode
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(model.transform, [split.X_test] * 8):
            np.testing.assert_array_equal(found, expected)
    assert pytensor.config.mode is mode
