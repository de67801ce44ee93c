"""Each Op's JAX form against its numba kernel, which other tests compare with brute force."""

import importlib
import pkgutil

import jax
import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph import Op
from pytensor.tensor.random.op import RNGConsumerOp
from scipy import sparse

import bayes_transfer
from bayes_transfer.blocks.forward import Chains
from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.hidden_states import all_states
from bayes_transfer.blocks.jax_forms import rows
from bayes_transfer.blocks.linear.collapsed import Summary
from bayes_transfer.inference import accelerated  # noqa: F401  It keeps JAX's precision as it is.

ops = importlib.import_module("bayes_transfer.blocks.jax_forms.ops")
# Three groups of seven rows, of which the second group has none.
BOUNDS = np.array([0, 3, 3, 7])


def positive_definite(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1] + 2))
    return root @ root.mT


def count_matrix(rng, n_columns=6):
    """Five rows, of which the first and the last are empty."""
    counts = rng.poisson(1.0, (5, 6)) * np.array([0, 1, 0.5, 30, 0])[:, None]
    counts = sparse.csr_matrix(counts)
    return counts.indptr.astype(int), counts.indices, counts.data, np.array(n_columns)


def admixture(rng, n_columns=6):
    theta = rng.dirichlet(np.ones(3), 5)
    theta[1, 0] = 0
    return theta, rng.dirichlet(np.ones(6), 3), *count_matrix(rng, n_columns)


def path_admixture(rng, last_node=3):
    weights, phi = rng.dirichlet(np.ones(3), 5), rng.dirichlet(np.ones(6), 4)
    weights[1, 0] = weights[3, :2] = 0
    both, paths = (
        np.hstack([rng.dirichlet(np.ones(2), 5), weights]),
        [[0, 1], [0, 2], [0, last_node]],
    )
    return both, phi, *count_matrix(rng), np.array(paths)


def gathered_dot(rng):
    left_index, right_index = np.array([[0, 0, 3, 4, -1, 2, 1], [1, 1, 0, 0, 0, 2, 0]])
    return rng.normal(size=(4, 3)), rng.normal(size=(2, 3)), left_index, right_index


def log_rising_sum(rng):
    a, n = rng.gamma(1, size=(2, 3, 6)), np.array([[0, 1, 8, 9, 2.5, -400], [0, 3, 0, 0, 2, -5]])
    a[:, :, 0], a[1, 1], a[1, 2] = 0, 1e-12, 1e13
    return a, n


def state_sum(rng):
    table = rng.normal(size=(2, 8))
    table[0, 3] = -np.inf
    return rng.normal(0, 30, (7, 3)), table, all_states(3), rng.integers(2, size=7), rng.random(7)


def chains(rng, lengths=(0, 3, 1, 0, 5, 2, 5, 1, 0)):
    starts, domain = np.cumsum([0, *lengths]), np.arange(len(lengths)) % 2
    features = rng.normal(0, 20, (starts[-1], 4)) * (rng.random((starts[-1], 4)) < 0.5)
    # Only the last feature has a weight for the last tag, which the second domain lacks.
    features[np.repeat(domain, lengths) == 1, -1] = 0
    features, cells = sparse.csr_matrix(features), sparse.csr_matrix(np.tri(4, 3, -1))
    data = Chains(
        *(starts, domain, np.arange(len(lengths)) % 4 / 2, rng.integers(2, size=starts[-1])),
        *(features.indptr, features.indices, features.data, cells.indptr, cells.indices),
        barred=np.array([[0, 0, 0], [0, 0, -np.inf]]),
    )
    return rng.normal(size=cells.nnz), rng.normal(0, 2, (2, 4, 3)), *data


def low_rank(rng):
    scales = np.array([[1.0, 0], [0.5, 2]])
    noise, shift = rng.gamma(2, size=(2, 4)), rng.normal(size=(2, 4))
    scatter = positive_definite(rng, 2, 4)
    return rng.normal(size=(2, 4)), scales, noise, shift, scatter, np.array([0.0, 9])


def masked_factors(rng):
    cells = rng.normal(size=(7, 4))
    cells[1, 2] = cells[4] = np.nan
    by_group = rng.random((3, 3)), rng.normal(size=(3, 4)), rng.gamma(2, size=(3, 4))
    return rng.normal(size=(3, 4)), *by_group, cells, BOUNDS


def two_covariance(rng, between=None, within=None):
    between = positive_definite(rng, 3) if between is None else between
    within = positive_definite(rng, 3) if within is None else within
    identities = np.array([1.0, 4, 9, 2]), rng.normal(size=(4, 3)), np.array([1, 0.3, 0, 1])
    return rng.normal(size=3), between, within, *identities, positive_definite(rng, 3)


def collapsed(rng, rank=2):
    data = Summary(
        X=rng.normal(size=(7, 4)),
        y=rng.normal(size=7),
        first_row=BOUNDS,
        leverage=rng.random(7),
        loadings=rng.normal(size=(7, rank)),
        own_y=rng.normal(size=(3, 4)),
        own_variance=rng.random((3, 4)),
        leftover=-rng.random((3, 2)),
        may_leave=np.array([1.0, 1, 0]),
        count=np.array([0.0, 0, 12]),
        sigma_site=rng.random((3, 2)),
        task_of=np.array([0, 1, 1]),
    )
    mean, L, log_sigma = (rng.normal(size=each) for each in [(2, 4), (rank, rank), 3])
    return mean, np.array(0.7), L, log_sigma, np.array(0.2), *data


def labelled(rng, n_outputs, sd=1):
    return rng.normal(0, sd, (7, 4)), rng.integers(max(n_outputs, 2), size=7, dtype="i4"), BOUNDS


def probit(rng, n_outputs=3, sd=1):
    weights, intercept = rng.normal(size=(3, 4, n_outputs)), rng.normal(size=(3, n_outputs))
    return weights, intercept, *labelled(rng, n_outputs, sd)


def latent_probit(rng):
    loadings = rng.normal(size=(3, 4, 2))
    loadings[0, -1] = 0
    varying = loadings, rng.gamma(2, size=3), rng.normal(size=(3, 2, 3)), rng.normal(size=(3, 3))
    sizes = np.array([9.0, 0, 5]), np.array([3.0, 4, 4])
    matrices = positive_definite(rng, 3, 4), rng.normal(size=(3, 2, 2))
    return *varying, *sizes, *matrices, *labelled(rng, 3)


def rotation(rng):
    return *rng.normal(size=(2, 2, 4, 3)), positive_definite(rng, 2, 3)


CASES = {
    "Admixture": admixture,
    "Admixture, of the wrong width": lambda rng: admixture(rng, n_columns=7),
    "ChainLikelihood": chains,
    "ChainLikelihood, of one token": lambda rng: chains(rng, lengths=(0, 1)),
    "CollapsedRegressions": collapsed,
    "CollapsedRegressions, of rank 0": lambda rng: collapsed(rng, rank=0),
    "GatheredDot": gathered_dot,
    "GatheredDot, of no cells": lambda rng: (*rng.random((2, 3, 2)), *np.zeros((2, 0), int)),
    "GatheredDotGradients": lambda rng: (*gathered_dot(rng), rng.normal(size=7)),
    "LatentProbitLogp": latent_probit,
    "LogRisingSum": log_rising_sum,
    "LowRankGaussianLogp": low_rank,
    "MaskedFactorsLogp": masked_factors,
    "PathAdmixture": path_admixture,
    "PathAdmixture, with a node too far": lambda rng: path_admixture(rng, last_node=4),
    "ProbitLogp": probit,
    "ProbitLogp, of two classes far apart": lambda rng: probit(rng, n_outputs=1, sd=15),
    "RotationPenalty": rotation,
    "StateSum": state_sum,
    "TwoCovarianceLogp": two_covariance,
    "TwoCovarianceLogp, with equal eigenvalues": lambda rng: two_covariance(rng, *[np.eye(3)] * 2),
    "TwoCovarianceLogp, not positive": lambda rng: two_covariance(rng, within=-np.eye(3)),
}


@pytest.fixture(scope="module")
def every_op():
    for module in pkgutil.walk_packages(bayes_transfer.__path__, "bayes_transfer."):
        importlib.import_module(module.name)
    bayes_transfer.catalogue()
    kinds = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    own = {kind for kind in kinds if kind.__module__.startswith("bayes_transfer.")}
    # A random variable leaves only its log density in the graph, and that is of ordinary Ops.
    return {
        kind.__name__: kind() for kind in own - {FusedOp} if not issubclass(kind, RNGConsumerOp)
    }


def test_every_op_has_a_form_and_a_case(every_op):
    assert {type(op) for op in every_op.values()} <= set(ops.jax_funcify.registry)
    assert set(every_op) == {name.partition(",")[0] for name in CASES}


def assert_same_as_kernel(op, inputs, n_traced):
    node = op.make_node(*map(pt.constant, inputs))
    expected = [[None] for _ in node.outputs]
    op.perform(node, inputs, expected)
    with jax.enable_x64(True):
        form, constants = ops.jax_funcify(op, node=node), jax.device_put(inputs[n_traced:])
        found = jax.jit(lambda *traced: form(*traced, *constants))(*inputs[:n_traced])
    # Where the value is NaN, the gradients mean nothing.
    n_meant = 1 if np.isnan(expected[0][0]).any() else None
    for ours, (theirs,) in list(zip(jax.tree.leaves(found), expected, strict=True))[:n_meant]:
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_the_value_and_gradients_are_the_kernels(name, every_op):
    op, inputs = every_op[name.partition(",")[0]], CASES[name](np.random.default_rng(0))
    assert_same_as_kernel(op, inputs, getattr(op, "n_varying", 2))


@pytest.mark.parametrize("name", [name for name in CASES if "," not in name])
@pytest.mark.slow
def test_likewise_in_several_batches_and_with_data_that_are_not_constants(
    name, every_op, monkeypatch
):
    monkeypatch.setattr(rows, "_NUMBERS_PER_BATCH", 25)
    inputs = CASES[name](np.random.default_rng(1))
    assert_same_as_kernel(every_op[name], inputs, len(inputs))
