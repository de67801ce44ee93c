import itertools

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.blocks.admixture_paths import PathPasses, path_admixture, path_posterior
from bayes_transfer.blocks.fast_log import fast_log

PATHS = np.array([[0, 1, 3], [0, 1, 4], [0, 2, 5]])
_rng = np.random.default_rng(0)
THETA, WEIGHTS = _rng.dirichlet([1] * 3, (2, 50))
WEIGHTS[0, 1] = 0
PHI = _rng.dirichlet([1] * 7, 6)
COUNTS = _rng.poisson(1.0, (50, 7)) * (np.arange(50) != 2)[:, None]


def dense(theta, weights, phi, paths, counts):
    probabilities = (theta[:, None, :, None] * phi[paths]).sum(axis=2)
    return pt.log((weights * pt.exp((counts[:, None] * pt.log(probabilities)).sum(2))).sum(1)).sum()


def evaluate(likelihood):
    symbols = pt.dmatrices("theta", "weights", "phi")
    value = likelihood(*symbols, PATHS, COUNTS)
    outputs = [value, *pytensor.grad(value, symbols)]
    return pytensor.function(symbols, outputs, mode="FAST_COMPILE")(THETA, WEIGHTS, PHI)


def test_a_paths_posterior_is_the_sum_over_every_assignment_of_tokens_to_levels():
    tokens = np.repeat(range(7), COUNTS[1])
    joint = WEIGHTS[1] * [
        sum(
            np.prod(THETA[1, levels] * PHI[path[list(levels)], tokens])
            for levels in itertools.product(range(3), repeat=len(tokens))
        )
        for path in PATHS
    ]
    found = path_posterior(THETA, WEIGHTS, PHI, PATHS, COUNTS)
    np.testing.assert_allclose(found[1], joint / joint.sum(), rtol=1e-5)
    np.testing.assert_allclose(found[2], WEIGHTS[2], rtol=1e-5)


def test_both_kernels_equal_dense_algebra():
    value, for_theta, for_weights, for_phi = evaluate(dense)
    expected = [value, for_theta, for_weights * (WEIGHTS > 0), for_phi]
    for found, wanted in zip(evaluate(path_admixture), expected, strict=True):
        np.testing.assert_allclose(found, wanted)
    passes, both = (
        PathPasses(sparse.csr_matrix(COUNTS), 6, True, PATHS),
        np.hstack([THETA, WEIGHTS]),
    )
    passes.run(both, PHI.T, np.arange(50))
    # It drops paths with under 1e-4 of a row's probability.
    np.testing.assert_allclose(both * passes.for_theta, both * np.hstack(expected[1:3]), atol=2e-3)
    np.testing.assert_allclose(passes.for_phi.T, for_phi, rtol=1e-3)


def test_cvb_gives_every_token_to_one_node_and_every_row_to_one_path():
    with pm.Model() as model:
        theta, weights = pm.Dirichlet("theta", np.ones((50, 3))), pm.Dirichlet("weights", [1, 1, 1])
        phi = pm.Dirichlet("phi", np.ones((6, 7)))
        pm.Potential("words", path_admixture(theta, weights, phi, PATHS, COUNTS))
    found = bt.fit_model(model, "cvb", random_state=0).idata["variational"]
    np.testing.assert_allclose((found["phi"] - 1).sum(axis=0), COUNTS.sum(axis=0), rtol=1e-3)
    assert float((found["weights"] - 1).sum()) == pytest.approx(50, rel=1e-3)


def test_the_fast_log_has_single_precision():
    numbers = np.geomspace(1e-37, 1e37, 500, dtype=np.float32)
    found = numba.vectorize(lambda x: fast_log(x))(numbers)
    np.testing.assert_allclose(found, np.log(numbers), rtol=1e-6, atol=1e-6)
