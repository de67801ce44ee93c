from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp
from sklearn.metrics import roc_auc_score

from bayes_transfer.estimators.text.scoring.evidence import log_bayes_factor
from bayes_transfer.estimators.text.scoring.reverse_validation import mended, pairwise_aucs


def scored(n):
    """Tied scores for five classes, of which the second has no document."""
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 2, 3, 4], n, p=[0.1, 0.2, 0.3, 0.4])
    return (rng.normal(size=(n, 5)) + np.eye(5)[labels]).round() / 4, labels


def test_each_pairs_auc_is_scikit_learns():
    scores, labels = scored(200)
    expected = []
    for a, b in combinations([0, 2, 3, 4], 2):
        rows = np.isin(labels, [a, b])
        expected.append(roc_auc_score(labels[rows] == a, scores[rows, a] - scores[rows, b]))
    np.testing.assert_allclose(pairwise_aucs(scores, labels), expected)


def test_mending_takes_gaps_from_naive_bayes_within_a_group_and_from_the_bridge_between():
    bridge, naive_bayes = np.array([[1.0, 5, 3]]), np.array([[4.0, 9, 0]])
    np.testing.assert_array_equal(mended(bridge, naive_bayes, ((0, 2),)), [[4, 5, 0]])


@pytest.mark.parametrize("n", [60, 3000])
def test_the_bayes_factor_is_that_of_slopes_with_their_best_offsets(n):
    scores, labels = scored(n)
    places = np.unique(labels, return_inverse=True)[1]

    def fit(slope):
        def loss(offsets):
            logits = slope * scores[:, [0, 2, 3, 4]] + offsets
            return -log_softmax(logits, axis=1)[np.arange(n), places].sum()

        return -minimize(loss, np.zeros(4)).fun

    slopes = stats.halfnorm(scale=3).ppf((np.arange(12) + 0.5) / 12)
    follows, opposes = (logsumexp(list(map(fit, each)), b=1 / 12) for each in (slopes, -slopes))
    expected = follows - logsumexp([fit(0), opposes], b=1 / 2)
    assert log_bayes_factor(scores, labels) == pytest.approx(expected, abs=1e-3)
