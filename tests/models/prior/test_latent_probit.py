import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_transfer as bt
from bayes_transfer.estimators.views.principal import NOISE_FLOOR, Pilots, Principal
from bayes_transfer.estimators.views.probit import Labelled
from bayes_transfer.models.prior.latent_probit import latent_probit
from tests.gradients import assert_gradient_is_right

Model = bt.LatentProbitClassifier
SHAPES = {"loading": (2, 3, 2), "projection": (2, 2, 2), "class_vector": (2, 1), "bias": (2, 1)}


def evaluate(model, name, point):
    given = {model[each]: value for each, value in point.items()}
    return model[name].eval(given, mode="FAST_COMPILE", on_unused_input="ignore")


@pytest.fixture(scope="module")
def tiny():
    """Two views of 3 and 2 columns. Only the first two rows of each have labels."""
    rng = np.random.default_rng(0)
    values = [rng.normal(size=(5, 3)), rng.normal(size=(4, 2))]
    pilots = Pilots.of([Principal.learn(each, 2, sparse=True) for each in values], values)
    features = np.vstack([values[0][:2], np.pad(values[1][:2], ((0, 0), (0, 1)))])
    rows = Labelled(features, np.array([0, 1, 1, 0]), np.array([0, 2, 4]))
    model = latent_probit(rows, pilots, np.ones((2, 1)), sparse=True)
    point = {name: rng.normal(0, 0.7, shape) for name, shape in SHAPES.items()}
    return values, pilots, model, point | {"noise": np.array([0.9, 1.2])}


def test_summing_out_the_factors_matches_quadrature(tiny):
    values, pilots, model, point = tiny
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    z, expected = np.stack(np.meshgrid(nodes, nodes), axis=-1), 0
    for view, signs in enumerate([(-1, 1), (1, -1)]):
        loading = point["loading"][view, : values[view].shape[1]]
        sd = np.sqrt(point["noise"][view] ** 2 + NOISE_FLOOR)
        shared = z @ pilots.strength[view] @ point["projection"][view]
        output = (shared @ point["class_vector"] + point["bias"][view])[..., 0]
        for i, x in enumerate(values[view]):
            joint = stats.norm.pdf(x, z @ loading.T, sd).prod(axis=-1)
            joint *= stats.norm.cdf(signs[i] * output) if i < 2 else 1
            expected += np.log(weights @ joint @ weights / (2 * np.pi))
    constant = sum(each.size for each in values) * np.log(2 * np.pi) / 2
    assert evaluate(model, "rows", point) - constant == pytest.approx(expected)


def test_any_loadings_can_be_turned_to_escape_the_rotation_penalty(tiny):
    _, pilots, model, point = tiny
    loading = point["loading"] * pilots.used
    left, _, right = np.linalg.svd(loading.mT @ pilots.loadings)
    assert evaluate(model, "rotation", {"loading": loading}) < -0.01
    assert evaluate(model, "rotation", {"loading": loading @ left @ right}) == pytest.approx(0)


def test_its_gradient_is_right():
    split = Model.simulate(random_state=0)
    assert_gradient_is_right(Model(**split.arguments).build(split.X, split.y))


def test_unlabelled_rows_improve_on_a_classifier_of_the_targets_labels():
    gains = []
    for seed in range(16):
        split = Model.simulate(random_state=seed, n_unlabelled=300, n_target=15, widths=(5, 40))
        model = Model(**split.arguments, inference="advi", random_state=0).fit(split.X, split.y)
        own = (split.X["domain"] == "target") & split.y.notna()
        alone = make_pipeline(StandardScaler(), LogisticRegression())
        alone.fit(split.X[own].filter(like="target_"), split.y[own].astype(int))
        rival = alone.score(split.X_test.filter(like="target_"), split.y_test)
        gains.append(model.score(split.X_test, split.y_test) - rival)
    assert np.mean(gains) > 2 * stats.sem(gains)


def test_the_pilot_fills_a_gap_from_the_other_columns():
    rng = np.random.default_rng(0)
    values = rng.normal(rng.normal(size=(300, 1)), 0.3, (300, 6))
    hidden = rng.random(values.shape) < 0.2
    gappy = np.where(hidden, np.nan, values)
    errors = (Principal.learn(gappy, 1, sparse=False).filled(gappy) - values)[hidden]
    assert errors.std() == pytest.approx(0.3 * np.sqrt(1 + 1 / 4), rel=4 / np.sqrt(2 * len(errors)))
