import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayes_transfer.blocks.gathered_dot import dots, gathered_dot


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_value_and_gradients_match_the_plain_graph(mode):
    inputs = left, right, i, j = pt.dmatrix(), pt.dmatrix(), pt.lvector(), pt.lvector()

    def compiled(product, mode):
        gradients = pytensor.grad(pt.sin(product).sum(), [left, right])
        return pytensor.function(inputs, [product, *gradients], mode=mode)

    fused = compiled(gathered_dot(*inputs), mode)
    plain = compiled((left[i] * right[j]).sum(axis=1), "FAST_COMPILE")
    rng = np.random.default_rng(0)
    for width in (0, 1, 7):
        matrices = rng.normal(size=(5, width)), rng.normal(size=(9, width))
        values = *matrices, rng.integers(5, size=40), rng.integers(9, size=40)
        for ours, theirs in zip(fused(*values), plain(*values), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_bad_indexes_and_shapes_give_nan():
    ones = np.ones((2, 3))
    found = dots(ones, ones, np.array([0, 2, -1]), np.array([1, 0, 0]))
    np.testing.assert_array_equal(found, [3, np.nan, np.nan])
    assert np.isnan(dots(ones, np.ones((2, 4)), np.array([0]), np.array([0]))).all()
