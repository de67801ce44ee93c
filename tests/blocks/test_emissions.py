import numpy as np
import pytest
from scipy import stats

from bayes_transfer.blocks.emissions import Bernoulli, Gaussian, agglomerate


def test_the_gaussian_evidence_is_the_multivariate_t(monkeypatch):
    monkeypatch.setattr(Gaussian, "LEAST_VARIANCE", 0)
    x = np.random.default_rng(0).normal(size=(5, 1))
    shape = Gaussian.SCALE / Gaussian.SHAPE * (np.eye(5) + 1 / Gaussian.SCALE)
    expected = stats.multivariate_t(shape=shape, df=2 * Gaussian.SHAPE).logpdf(x[:, 0])
    found = Gaussian.evidence(Gaussian.statistics(x).sum(axis=1))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("emission", [Gaussian, Bernoulli])
def test_pieces_of_clusters_are_joined_and_clusters_are_not(emission):
    rng, truth = np.random.default_rng(0), np.repeat([1, 0, 2], [40, 60, 20])
    values = {"phi": rng.choice([0.05, 0.95], (3, 30)), "variance": np.full((3, 30), 0.1)}
    statistics = emission.statistics(emission.draw(values, truth, rng))
    pieces = 4 * truth + rng.integers(4, size=120)
    np.testing.assert_array_equal(agglomerate(emission, statistics, pieces, pieces % 2)[0], truth)
