import numpy as np
import pytest

from bayes_transfer.blocks.ranking import best_columns


@pytest.mark.parametrize("n", [0, 1, 4, 9, 20])
def test_the_best_columns_are_the_first_of_a_stable_sort(n):
    scores = np.random.default_rng(0).choice([np.nan, -np.inf, 0, 1, 2, np.inf], (30, 10))
    expected = np.argsort(-scores, axis=1, stable=True)[:, :n]
    np.testing.assert_array_equal(best_columns(scores, n), expected)
