import numpy as np
import pytest
from scipy import stats

from bayes_transfer.blocks.probit import class_log_proba, group_logp, most_probable


def test_a_class_is_the_only_positive_output_given_that_there_is_just_one():
    outputs = np.array([0.3, -1.2, 2.0, -0.1])
    positive = stats.norm.cdf(outputs)
    only = np.array([np.where(signs, positive, 1 - positive).prod() for signs in np.eye(4)])
    np.testing.assert_allclose(np.exp(class_log_proba(outputs)), only / only.sum())


def test_two_classes_make_the_ordinary_probit_even_far_out():
    outputs = np.array([[-60.0], [-1.0], [0.0], [9.0]])
    expected = stats.norm.logcdf(outputs * [-1, 1])
    np.testing.assert_allclose(class_log_proba(outputs), expected, atol=1e-12)


@pytest.mark.parametrize(("n_classes", "n_outputs"), [(2, 1), (5, 5)])
def test_the_kernel_and_its_mode_agree_with_the_plain_formula(n_classes, n_outputs):
    rng = np.random.default_rng(0)
    features, label = rng.normal(size=(30, 3)), rng.integers(n_classes, size=30, dtype=np.int32)
    vectors = rng.normal(size=(2, n_outputs))

    def logp(projection, intercept):
        return class_log_proba(features @ projection @ vectors + intercept)[range(30), label].sum()

    def with_prior(*parts):
        return logp(*parts) - sum((each**2).sum() for each in parts) / 2

    mode = most_probable(features, label, vectors)
    assert group_logp(mode[0] @ vectors, mode[1], features, label)[0] == pytest.approx(logp(*mode))
    for _ in range(20):
        assert with_prior(*(rng.normal(each, 0.02) for each in mode)) < with_prior(*mode)
