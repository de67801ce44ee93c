import numpy as np
import pytest

from bayes_transfer.blocks.linear.families import FAMILIES
from bayes_transfer.blocks.linear.softmax import Softmax

Y, SIZE = np.array([[0.0], [2], [1], [3]]), np.array([[3.0], [5], [1], [9]])
SIGMA = np.array(0.6)
EVERY = [kind(0.3) for kind in FAMILIES.values()] + [Softmax(outputs=3)]


def predictors(family):
    return np.random.default_rng(0).normal(size=(len(Y), family.outputs))


@pytest.mark.parametrize("family", EVERY[:-1], ids=repr)
def test_the_likelihood_is_that_of_the_distribution_used_to_predict(family):
    eta = predictors(family)
    scipy_family, parameters = family.distribution(SIZE, eta, SIGMA)
    density = scipy_family.logpdf if family.identity_link else scipy_family.logpmf
    np.testing.assert_allclose(family.log_likelihood(Y, SIZE, eta, SIGMA), density(Y, **parameters))


@pytest.mark.parametrize("family", EVERY, ids=repr)
def test_derivatives_match_finite_differences(family):
    eta = predictors(family)
    score, curvature = family.derivatives(Y, SIZE, eta, SIGMA)
    for k, step in enumerate(1e-5 * np.eye(family.outputs)):
        above, below = (family.log_likelihood(Y, SIZE, eta + s, SIGMA) for s in (step, -step))
        np.testing.assert_allclose(score[:, [k]], (above - below) / 2e-5, atol=1e-6)
        if type(family) is not FAMILIES["student_t"]:
            above, below = (family.derivatives(Y, SIZE, eta + s, SIGMA)[0] for s in (step, -step))
            np.testing.assert_allclose(curvature[:, k], (below - above) / 2e-5, atol=1e-6)


def test_student_t_curvature_averages_to_the_fisher_information():
    family, rng = FAMILIES["student_t"](), np.random.default_rng(0)
    eta = np.zeros((100_000, 1))
    score, curvature = family.derivatives(family.draw(1, eta, SIGMA, rng), 1, eta, SIGMA)
    gap = curvature.ravel() - score.ravel() ** 2
    assert abs(gap.mean()) < 4 * gap.std() / np.sqrt(len(gap))


def test_softmax_logits_sum_to_zero_and_two_classes_differ_by_one_output():
    np.testing.assert_allclose(Softmax(outputs=4).contrasts.sum(axis=1), 0, atol=1e-12)
    assert np.ptp(Softmax(outputs=1).contrasts) == pytest.approx(1)
