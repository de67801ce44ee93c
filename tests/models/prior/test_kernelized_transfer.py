import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_transfer as bt
from bayes_transfer.estimators.views.probit import Labelled
from bayes_transfer.models.prior.kernelized_transfer import SPACE_NOISE, kernelized_transfer
from tests.gradients import assert_gradient_is_right

Model = bt.KernelizedBayesianTransfer


def fit(split, rows=slice(None), **options):
    model = Model(**split.arguments | {"inference": "advi", "random_state": 0} | options)
    return model.fit(split.X[rows], split.y[rows])


def test_summing_out_the_shared_position_matches_quadrature():
    rng = np.random.default_rng(0)
    rows = Labelled(rng.normal(size=(4, 3)), np.array([0, 1, 1, 0]), np.array([0, 3, 4]))
    model = kernelized_transfer(rows, np.ones((2, 1)))
    projection, vector = rng.normal(size=(2, 3, 2)), np.array([[7.0], [-4.0]])
    projection, bias = projection / 10, np.array([[0.1], [-0.3]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1)
    expected = 0
    for x, y, view in zip(rows.features, rows.label, [0, 0, 0, 1], strict=True):
        output = (x @ projection[view] + SPACE_NOISE * grid) @ vector + bias[view]
        expected += np.log(
            weights @ stats.norm.cdf((2 * y - 1) * output[..., 0]) @ weights / (2 * np.pi)
        )
    given = dict(zip(model.free_RVs, (projection, vector, bias), strict=True))
    assert model["y"].eval(given, mode="FAST_COMPILE") == pytest.approx(expected)


def test_its_gradient_is_right():
    split = Model.simulate(random_state=0)
    assert_gradient_is_right(Model(**split.arguments).build(split.X, split.y))


def test_one_label_per_class_beats_the_target_alone():
    gains = []
    for seed in range(5):
        split = Model.simulate(random_state=seed)
        alone = fit(split, split.X["domain"] == "target")
        scores = [each.log_density(split.X_test, split.y_test) for each in (fit(split), alone)]
        gains.append(np.mean(scores[0] - scores[1]))
    assert np.mean(gains) > 2 * stats.sem(gains)


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_the_verdict_follows_the_arrangement_of_the_classes():
    def verdicts(relatedness):
        splits = (Model.simulate(relatedness, seed, n_target=24) for seed in range(7))
        return [fit(each, inference=bt.ADVI(1, 2)).transfer_report().verdict for each in splits]

    related, unrelated = verdicts(1), verdicts(0)
    assert related.count("borrow") > 7 / 2 > unrelated.count("borrow")
    assert "do not borrow" not in related


def test_a_class_lies_in_one_place_whatever_the_domain():
    split = Model.simulate(random_state=0, n_target=30)
    model, source = fit(split), split.X["domain"] == "source"
    theirs = (
        pd.DataFrame(model.transform(split.X[source])).groupby(split.y[source].to_numpy()).mean()
    )
    ours = pd.DataFrame(model.transform(split.X_test)).groupby(split.y_test.to_numpy()).mean()
    distance = np.linalg.norm(ours.to_numpy()[:, None] - theirs.to_numpy(), axis=2)
    assert distance.argmin(axis=1).tolist() == list(range(6))
