"""A target's posterior, against sums over a grid of its two weights and its sigma."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from bayes_transfer.blocks.linear.families import FAMILIES
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.mixture_posterior import MixturePosterior, systematic
from bayes_transfer.blocks.linear.sites import Gaussians, Sites
from bayes_transfer.blocks.linear.softmax import Softmax

PRIOR = Gaussians(
    mean=np.array([[0.2, 0.8], [0.0, 0.0]]),
    cov=np.array([[[0.1, 0.04], [0.04, 0.08]], [[1.0, 0.0], [0.0, 1.0]]]),
    log_sigma=np.array([-0.5, -0.3]),
    log_sigma_sd=np.array([0.2, 0.6]),
)
CHANCES = np.array([0.6, 0.4])
N_DRAWS = 4000


def on_a_grid(family, sample):
    """Each component's log evidence, and the mixture's posterior mean and sd."""
    axes = [np.linspace(-4, 4, 101)] * 2 + [np.linspace(-3, 2, 41)]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    weights, log_sigma = points[:, :2], points[:, 2]
    log_joint = sample.log_likelihood(family, weights, log_sigma).sum(axis=1) + [
        stats.multivariate_normal(each.mean, each.cov).logpdf(weights)
        + stats.norm.logpdf(log_sigma, each.log_sigma, each.log_sigma_sd)
        for each in (PRIOR[0], PRIOR[1])
    ]
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    masses = softmax(log_joint + np.log(CHANCES)[:, None]).sum(axis=0)
    mean = masses @ points
    return logsumexp(log_joint, axis=1) + np.log(cell), mean, np.sqrt(masses @ (points - mean) ** 2)


@pytest.mark.parametrize(
    "family", [*(kind() for kind in FAMILIES.values()), Softmax(outputs=2)], ids=repr
)
def test_evidence_and_draws_match_a_grid(family):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(6), rng.normal(size=6)])[:, : 2 // family.outputs]
    size, eta = np.full((6, 1), 2.0), X @ np.array([0.3, 0.4]).reshape(X.shape[1], -1)
    sample = Sample(X, family.draw(size, eta, np.array(0.6), rng).astype(float), size)
    posterior = MixturePosterior.of(Likelihood(family, [sample], Sites.empty(1, 2)), PRIOR, rng)
    draws = posterior.draw(CHANCES, N_DRAWS, rng)
    found = np.column_stack([draws.weights, draws.log_sigma])[:, : 2 + family.has_sigma]

    log_evidence, mean, sd = on_a_grid(family, sample)
    # Importance weights of sd 0.6 leave an error of 0.04 in an evidence from 200 draws.
    tolerance = 1e-3 if type(family) is FAMILIES["normal"] else 0.16
    np.testing.assert_allclose(posterior.log_evidence, log_evidence, atol=tolerance)
    judged = slice(found.shape[1])
    np.testing.assert_allclose(
        (found.mean(axis=0) - mean[judged]) / sd[judged], 0, atol=5 / np.sqrt(N_DRAWS)
    )
    np.testing.assert_allclose(found.std(axis=0), sd[judged], rtol=5 / np.sqrt(N_DRAWS))


def test_systematic_draws_are_within_one_of_their_expected_counts():
    rng = np.random.default_rng(0)
    for chances in rng.dirichlet(np.ones(5), 50):
        assert (
            np.abs(np.bincount(systematic(chances, 40, rng), minlength=5) - 40 * chances).max() < 1
        )
