import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayes_transfer as bt
from bayes_transfer.estimators.vectors.data import ClassBasis, ClassSummary, Vectors
from bayes_transfer.estimators.vectors.families import VARIANCE_FLOOR
from bayes_transfer.models.tree.one_shot_gaussian import gaussian_families

DRAW = {
    "weight": np.array([0.3, 0.7]),
    "centre": np.array([[-0.5, 0.2], [0.6, 0.0]]),
    "precision": np.array([[2.0, 0.7], [1.0, 1.5]]),
    "shape": np.array(3.0),
    "closeness": np.array([0.8, 1.5]),
}
X = np.array([[0.1, -0.4], [0.9, 0.3], [-0.2, 0.5], [-1.0, 0.8]])
LABEL = np.array([0, 0, 0, 1])
SUMMARY = ClassSummary.of(
    Vectors(X, LABEL, 0 * LABEL, np.ones(4)), ClassBasis(np.zeros(2), np.eye(2)), 2
)


def integrated(x, n_floored):
    """The log density of one class's rows, by a sum over families and a grid over μ and τ."""
    tau, step = np.linspace(1e-3, 20, 500, retstep=True)
    z, z_step = np.linspace(-8, 8, 200, retstep=True)
    by_family = np.log(DRAW["weight"])
    for k, j in np.ndindex(2, 2):
        mu = DRAW["centre"][k, j] + z[:, None] / np.sqrt(DRAW["closeness"][j] * tau)
        joint = stats.norm.logpdf(x[:, j, None, None], mu, tau**-0.5).sum(axis=0)
        joint += stats.norm.logpdf(z)[:, None] - n_floored * VARIANCE_FLOOR * tau / 2
        joint += stats.gamma.logpdf(tau, 3, scale=DRAW["precision"][k, j] / 3)
        by_family[k] += logsumexp(joint) + np.log(step * z_step)
    return logsumexp(by_family)


def test_the_likelihood_sums_out_families_means_and_precisions():
    model = gaussian_families(SUMMARY, n_families=2)
    found = model["rows"].eval({model[name]: DRAW[name] for name in DRAW}, mode="FAST_COMPILE")
    expected = integrated(X[:3], 3) + integrated(X[3:], 1) + X.size / 2 * np.log(2 * np.pi)
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_predictive_is_a_ratio_of_marginals():
    new = np.array([[0.4, 1.2]])
    found = bt.OneShotGaussian()._log_scores(SUMMARY, DRAW, new, np.arange(2))[0]
    expected = [
        integrated(np.vstack([rows, new]), len(rows)) - integrated(rows, len(rows))
        for rows in (X[:3], X[3:])
    ]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_one_example_inherits_its_familys_elongated_shape():
    # One family is long in x0 and the other in x1, so no pooled metric suits both.
    rng = np.random.default_rng(0)
    family, place = np.divmod(np.arange(16), 8)
    mean = np.column_stack([place * family, place * (1 - family), 10 * family]) * 0.6
    scale = np.where(family[:, None], [0.1, 3, 0.3], [3, 0.1, 0.3])
    frame = pd.DataFrame(rng.normal(mean, scale, (40, 16, 3)).reshape(-1, 3))
    frame["label"] = np.tile(np.arange(16), 40)
    split = bt.datasets.split_classes(frame, "label", new=[2, 3, 4, 10, 11, 12], random_state=0)
    model = bt.OneShotGaussian(**split.arguments, random_state=0).fit(split.X, split.y)

    examples = split.X[split.X["domain"] == "new"].drop(columns="domain")
    test = split.X_test.drop(columns="domain").to_numpy()
    nearest = np.linalg.norm(test[:, None] - examples.to_numpy(), axis=2).argmin(axis=1)
    baseline = np.mean(split.y[examples.index].to_numpy()[nearest] == split.y_test)
    assert model.score(split.X_test, split.y_test) > baseline + 4 * 0.5 / np.sqrt(len(test))
    found = model.families_.idxmax(axis=1)
    assert set(found[family == 0]).isdisjoint(found[family == 1])
