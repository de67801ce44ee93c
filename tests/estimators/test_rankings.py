import numpy as np
import pytest

from bayes_transfer.estimators.networks import Links
from bayes_transfer.estimators.networks.rankings import MOST_SUMMED, OddsRanking


@pytest.mark.parametrize("size", [50, 5 * MOST_SUMMED])
def test_a_links_chance_is_its_share_of_the_other_fields_odds(size):
    rng, field = np.random.default_rng(0), np.repeat([0, 1], size)
    theta, B = rng.dirichlet([0.1] * 10, 2 * size), rng.beta(1, 1, (10, 10))
    activity = rng.pareto(2, 2 * size) + 1
    ranking = OddsRanking(theta @ B, theta, activity, field)
    choosers = rng.integers(2 * size, size=40)
    links = Links(choosers, rng.integers(size, size=40) + size * (1 - field[choosers]))
    linked, unlinked = (theta[choosers] @ each @ theta.T for each in (B, 1 - B))
    scores = activity * linked / unlinked * (field[choosers, None] != field)
    expected = scores / scores.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(ranking.of_all(choosers), expected)
    # A plain random sample of a large field would have about this standard error.
    error = 1 / np.sqrt(MOST_SUMMED) if size > MOST_SUMMED else 1e-9
    found = ranking.of_links(links)
    np.testing.assert_allclose(found, expected[range(40), links.chosen], rtol=2 * error)
