from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest

from bayes_transfer.evaluation import best_chain, domain_distances
from bayes_transfer.evaluation.separation import METRICS


@pytest.fixture(scope="module")
def drifting():
    rng = np.random.default_rng(0)
    shift = np.repeat([0, 1, 4], 100)
    X = pd.DataFrame({"x": rng.normal(shift), "z": rng.normal(shift) * 1e6})
    return X.assign(band=np.digitize(X["x"], [0, 2]).astype(str), domain=shift)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_puts_the_far_domain_further(drifting, metric):
    table = domain_distances(drifting, metric=metric)
    assert table.loc[0, 0] == 0 < table.loc[0, 1] < table.loc[0, 4]
    assert table.equals(table.T) == (metric != "kl")


def test_text_domains_are_compared_by_their_words():
    X = pd.DataFrame({"domain": list("abc"), "text": ["red car", "red bus", "green tea"]})
    table = domain_distances(X, text="text", metric="jaccard")
    assert table.loc["a"].tolist() == pytest.approx([0, 2 / 3, 1])


def test_a_measure_of_paired_rows_is_refused(drifting):
    with pytest.raises(ValueError, match="paired"):
        domain_distances(drifting, metric="hsic")


@pytest.mark.parametrize("seed", range(5))
def test_the_best_chain_is_the_best_of_all_chains(seed):
    steps = np.random.default_rng(seed).integers(6, size=(6, 6)) * (1 - np.eye(6))

    def cost(chain):
        lengths = np.array([steps[pair] for pair in pairwise(chain)])
        return lengths.max(), lengths @ lengths

    chains = [(0, *middle, 5) for n in range(5) for middle in permutations(range(1, 5), n)]
    found = best_chain(pd.DataFrame(steps), 0, 5)
    assert (found[0], found[-1], cost(found)) == (0, 5, min(map(cost, chains)))
