import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
SPLIT = bt.KernelizedBayesianTransfer.simulate(random_state=0)
TARGET = SPLIT.X["domain"] == "target"


def fit(X=SPLIT.X, y=SPLIT.y, kind=bt.KernelizedBayesianTransfer, domains=None, **options):
    settings = {"inference": bt.ADVI(steps=200, draws=20), "random_state": 0}
    return kind(**SPLIT.arguments | settings | options).fit(X, y, domains=domains)


@pytest.fixture(scope="module")
def model():
    return fit()


def test_a_domain_needs_only_its_own_columns_but_all_of_those(model):
    own = SPLIT.X_test.filter(like="target_")
    np.testing.assert_allclose(model.predict_proba(own), model.predict_proba(SPLIT.X_test))
    with pytest.raises(ValueError, match="no column 'target_0'"):
        model.predict(own.drop(columns="target_0"))


def test_rows_given_the_wrong_domain_are_refused(model):
    with pytest.raises(ValueError, match="Is its domain right"):
        model.predict(SPLIT.X_test.assign(domain="source"))


def test_arrays_work_as_frames_do(model):
    cells, test = (each.drop(columns="domain").to_numpy() for each in (SPLIT.X, SPLIT.X_test))
    other = fit(cells, domains=SPLIT.X["domain"].to_numpy())
    np.testing.assert_allclose(other.predict_proba(test), model.predict_proba(SPLIT.X_test))


def test_units_and_constant_columns_change_nothing(model):
    def changed(X):
        return X.assign(target_0=1e6 - 1e3 * X["target_0"], same=0.1)

    found = fit(changed(SPLIT.X)).predict_proba(changed(SPLIT.X_test))
    np.testing.assert_allclose(found, model.predict_proba(SPLIT.X_test), atol=0.1)


def test_an_unlabelled_target_gets_a_warning_and_the_class_frequencies():
    X = pd.concat([SPLIT.X, SPLIT.X[~TARGET].assign(domain="other")], ignore_index=True)
    y = pd.concat([SPLIT.y.mask(TARGET), SPLIT.y[~TARGET]], ignore_index=True)
    with pytest.warns(UserWarning, match="needs labelled target rows"):
        model = fit(X, y)
    np.testing.assert_allclose(model.predict_proba(SPLIT.X_test), 1 / 6)
    assert model.transfer_report().verdict == "cannot tell"


def test_no_landmark_is_a_training_row(model):
    rows = model._training[1].values
    assert np.abs(model._landmarks[1].points[:, None] - rows).max(axis=2).min() > 0.01


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (bt.KernelizedBayesianTransfer, {"kernel": "poly"}),
        (bt.KernelizedBayesianTransfer, {"kernel_width": 0}),
        (bt.KernelizedBayesianTransfer, {"n_factors": 0}),
        (bt.LatentProbitClassifier, {"n_factors": 2.5}),
        (bt.HeterogeneousRBM, {"n_hidden": 13}),
    ],
)
def test_a_bad_option_is_named(kind, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        kind(target="target", **option).fit(SPLIT.X, SPLIT.y)
