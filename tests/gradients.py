"""Check a model's compiled gradient against finite differences."""

import numpy as np
import pytest

from bayes_transfer.inference.density import Density


def assert_gradient_is_right(model, seed=0):
    density, rng = Density(model), np.random.default_rng(seed)
    point = rng.normal(0, 0.4, density.size)
    gradient = density(point)[1]
    for first, last in zip(density.offsets, density.offsets[1:], strict=False):
        step = np.zeros(density.size)
        step[first:last] = rng.normal(0, 1e-6, last - first)
        change = (density(point + step)[0] - density(point - step)[0]) / 2
        assert gradient @ step == pytest.approx(change, rel=1e-4, abs=1e-9)
