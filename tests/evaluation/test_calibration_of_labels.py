import pytest

import bayes_transfer as bt
from bayes_transfer.evaluation.calibration import calibrate

SIZES = {
    "TreePriorClassifier": {"n_families": 2, "n_rows": 12, "n_features": 2},
    "IAP": {"n_rows": 8, "n_features": 2},
    "KernelizedBayesianTransfer": {"n_classes": 3, "n_source_rows": 30, "widths": (2, 2)},
    "HierarchicalCRF": {"n_source": 5},
}


@pytest.mark.parametrize("name", SIZES)
def test_nuts_is_calibrated_on_redrawn_labels(name):
    split = getattr(bt, name).simulate(random_state=0, **SIZES[name])
    model = getattr(bt, name)(**split.arguments, inference=bt.NUTS(draws=100, tune=80, chains=1))
    found = calibrate(model, split.X, split.y, simulations=15, random_state=0)
    assert found.ok, found


def test_direct_attribute_prediction_is_refused():
    split = bt.DAP.simulate(random_state=0)
    with pytest.raises(NotImplementedError, match="need not be those of any class"):
        calibrate(bt.DAP(**split.arguments), split.X, split.y, simulations=2)
