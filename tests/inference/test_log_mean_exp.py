import numpy as np
from scipy.special import logsumexp

from bayes_transfer.inference.draws import log_mean_exp


def test_it_equals_scipys_even_far_out_and_for_impossible_outcomes():
    logs = np.random.default_rng(0).normal([0, -5000, 5000, 0, 0], 300, (7, 5))
    logs[:, 3], logs[0, 4] = -np.inf, -np.inf
    np.testing.assert_allclose(log_mean_exp(iter(logs)), logsumexp(logs, axis=0, b=1 / 7))
