import itertools

import numpy as np
import pytest
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.models.attribute.heterogeneous_rbm import heterogeneous_rbm
from tests.gradients import assert_gradient_is_right

Model = bt.HeterogeneousRBM


def fit(split, **options):
    return Model(**split.arguments | options, random_state=0).fit(split.X, split.y)


def joint(weight, bias, hidden_bias, mean, n_classes):
    """Every pattern of the visible units, and its probability, from the energy alone."""
    bits = itertools.product([0, 1], repeat=len(bias) - n_classes)
    visible = np.array([[*each, *label] for each in bits for label in np.eye(n_classes)])
    hidden = np.array(list(itertools.product([-0.5, 0.5], repeat=len(hidden_bias))))
    energy = (visible @ bias)[:, None] + ((visible - mean) @ weight + hidden_bias) @ hidden.T
    return visible, np.exp(energy).sum(axis=1) / np.exp(energy).sum()


def test_rows_with_and_without_gaps_get_their_share_of_a_total_of_one_on_six_bits():
    rng, nan = np.random.default_rng(0), np.nan
    point, mean = [rng.normal(size=each) for each in [(9, 3), 9, 3]], rng.random(9)
    rows = np.array(
        [
            [1, 0, 0, 1, 1, 0, 0, 1, 0],
            [1, 1, 0, nan, nan, nan, 1, 0, 0],
            [nan, nan, nan, 0, 0, 1, nan, nan, nan],
            [0, nan, 1, 1, nan, 1, nan, nan, nan],
        ]
    )
    visible, probability = joint(*point, mean, n_classes=3)
    matches = ((visible == rows[:, None]) | np.isnan(rows[:, None])).all(axis=2)
    model = heterogeneous_rbm(rows, mean, n_classes=3, n_hidden=3)
    found = model["rows"].eval(dict(zip(model.free_RVs, point, strict=True)), mode="FAST_COMPILE")
    assert found == pytest.approx(np.log(matches @ probability).sum())


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_a_prediction_is_the_conditional_of_the_joint():
    split = Model.simulate(random_state=0, widths=(3, 3))
    model, row = fit(split, inference=bt.ADVI(steps=100, draws=1)), split.X_test.head(1)
    point = [each.to_numpy()[0, 0] for each in model.idata_["posterior"].values()]
    visible, probability = joint(*point, model._mean, n_classes=4)
    matches = (visible[:, 3:6] == row.filter(like="target_").to_numpy()).all(axis=1)
    expected = probability[matches] @ visible[matches, 6:]
    np.testing.assert_allclose(model.predict_proba(row)[0], expected / expected.sum())


def test_its_gradient_is_right():
    split = Model.simulate(random_state=0)
    assert_gradient_is_right(Model(**split.arguments).build(split.X, split.y))


def test_pairs_carry_the_sources_labels_to_a_target_with_none():
    split = Model.simulate(random_state=1, n_target=0)
    own_columns = split.X_test.filter(like="target_")
    assert fit(split).score(own_columns, split.y_test) > stats.binom.isf(1e-6, 200, 1 / 4) / 200


def test_the_verdict_tests_the_pairs_against_the_targets_labels():
    related, opposed = (fit(Model.simulate(each, 1, n_target=24)) for each in (1, -1))
    assert related.transfer_report().verdict == "borrow"
    assert opposed.transfer_report().verdict == "do not borrow"
