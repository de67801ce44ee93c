import numpy as np
import pytest
from scipy.spatial.distance import cdist

import bayes_transfer as bt

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
BRIEF = {"inference": bt.NUTS(draws=300, tune=200, chains=2), "random_state": 0}


@pytest.fixture(scope="module")
def half_seen():
    """The target has rows only where x is negative."""
    split = bt.RBFMultiTaskRegressor.simulate(random_state=1, n_target=24)
    kept = (split.X["domain"] != "target") | (split.X["x"] < 0)
    X, y = split.X[kept], split.y[kept]
    return split, X, y, bt.RBFMultiTaskRegressor(**split.arguments, **BRIEF).fit(X, y)


def test_the_target_recovers_a_bump_that_only_the_sources_saw(half_seen):
    split, X, y, curved = half_seen
    linear = bt.HierarchicalRegressor(**split.arguments, **BRIEF).fit(X, y)
    unseen = split.X_test["x"] > 0
    rows = split.X_test[unseen], split.y_test[unseen]
    # The wave has variance 0.5 and the noise 0.09, so no model can exceed 0.85.
    assert curved.score(*rows) > 0.7
    assert linear.score(*rows) < 0.3
    assert curved.transfer_report().verdict == "borrow"


def test_the_curve_is_the_prediction_along_a_feature(half_seen):
    model = half_seen[-1]
    curve = model.curve("x")
    np.testing.assert_allclose(curve["mean"], model.predict(curve.index.to_frame()))
    assert ((curve["lower"] < curve["mean"]) & (curve["mean"] < curve["upper"])).all()
    with pytest.raises(ValueError, match=r"numeric \['x'\]"):
        model.curve("z")


def test_no_saved_centre_is_a_row(half_seen):
    _, X, y, _ = half_seen
    X = X.assign(x=X["x"].mask(np.arange(len(X)) == 0, 50))
    model = bt.RBFMultiTaskRegressor(target="target")
    design = model._encoded_copy(X, y, None)[0]._design
    rows = design.matrix(design.schema.read(X), len(X))[:, 1:2]
    assert cdist(design.centres, rows[:1]).min() > 1


def test_linear_data_cost_it_little():
    split = bt.HierarchicalRegressor.simulate(random_state=0)
    curved, linear = (
        kind(**split.arguments, **BRIEF).fit(split.X, split.y).score(split.X_test, split.y_test)
        for kind in (bt.RBFMultiTaskRegressor, bt.HierarchicalRegressor)
    )
    assert curved > linear - 0.02
