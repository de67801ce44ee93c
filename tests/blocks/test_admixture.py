import itertools
import os
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.admixture_passes import Passes, expected_counts
from bayes_transfer.blocks.links import sample_links


def problem(n_topics, n_rows=30, n_words=7):
    rng = np.random.default_rng(n_topics)
    counts = rng.poisson(1.5, (n_rows, n_words)).astype(float)
    counts[1] = 0
    return rng.dirichlet([1] * n_topics, n_rows), rng.dirichlet([1] * n_words, n_topics), counts


def evaluate(theta, phi, counts):
    symbols = pt.dmatrices("theta", "phi")
    value = admixture(*symbols, counts)
    outputs = [value, *pytensor.grad(value, symbols)]
    return pytensor.function(symbols, outputs, mode="FAST_COMPILE")(theta, phi)


def test_it_equals_the_sum_over_every_assignment_of_tokens_to_topics():
    theta, phi, _ = problem(3, n_rows=2, n_words=3)
    tokens = [(0, 0), (0, 0), (0, 2), (1, 1), (1, 2)]
    total = sum(
        np.prod([theta[i, k] * phi[k, w] for (i, w), k in zip(tokens, topics, strict=True)])
        for topics in itertools.product(range(3), repeat=len(tokens))
    )
    assert evaluate(theta, phi, [[2, 0, 1], [0, 1, 1]])[0] == pytest.approx(np.log(total))


def test_its_gradients_equal_the_dense_ones():
    theta, phi, counts = problem(4)
    _, for_theta, for_phi = evaluate(theta, phi, counts)
    np.testing.assert_allclose(for_theta, counts / (theta @ phi) @ phi.T)
    np.testing.assert_allclose(for_phi, theta.T @ (counts / (theta @ phi)))


def test_shapes_that_do_not_match_give_nan_and_bad_counts_an_error():
    theta, phi, counts = problem(4)
    assert np.isnan(evaluate(theta, phi[:, 1:], counts)[0])
    with pytest.raises(ValueError, match="not negative"):
        admixture(theta, phi, -counts)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("n_topics", [1, 2, 3, 16, 20, 37])
def test_the_vector_kernel_equals_dense_algebra(n_topics, power):
    theta, phi, counts = problem(n_topics, n_rows=300)
    passes = Passes(sparse.csr_matrix(counts), n_topics)
    passes.run(theta, phi.T, np.arange(300), squared=power == 2)
    ratio = counts / (theta @ phi) ** power
    np.testing.assert_allclose(passes.for_theta, ratio @ phi.T**power, rtol=1e-4)
    np.testing.assert_allclose(passes.for_phi, ratio.T @ theta**power, rtol=1e-4)


def test_the_vector_kernel_needs_no_special_instructions(tmp_path):
    script = (
        "import runpy, sys; tests = runpy.run_path(sys.argv[1]);"
        "[tests['test_the_vector_kernel_equals_dense_algebra'](k, 1) for k in (3, 37)]"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, __file__], env=os.environ | plain, check=True)


def test_expected_counts_add_up_to_each_words_tokens():
    theta, phi, counts = problem(3)
    found = expected_counts(theta, phi, sparse.csr_matrix(counts))
    np.testing.assert_allclose(found.sum(axis=1), counts.sum(axis=0), rtol=1e-5)


def test_links_join_only_labelled_documents_of_the_right_classes():
    labels = np.random.default_rng(0).integers(-1, 3, 50)
    must, cannot = (
        labels[np.array(each.nonzero())] for each in sample_links(labels, np.random.default_rng(1))
    )
    assert (must[0] == must[1]).all()
    assert (cannot[0] != cannot[1]).all()
    assert min(must.min(), cannot.min()) == 0


def test_each_group_of_rows_uses_its_own_table():
    theta, phi, counts = problem(4)
    tables, group = np.stack([phi, phi[::-1], phi[:, ::-1]]), np.arange(30) % 2 * 2
    found = admixture(theta, tables, counts, group).eval(mode="FAST_COMPILE")
    probabilities = np.einsum("ik,ikw->iw", theta, tables[group])
    assert found == pytest.approx((counts * np.log(probabilities)).sum())
    assert np.isnan(admixture(theta, tables[:2], counts, group).eval(mode="FAST_COMPILE"))


def test_sorting_the_counts_later_changes_nothing():
    theta, phi, counts = problem(4)
    unsorted = sparse.csr_matrix(counts)[:, ::-1]
    value = admixture(theta, phi[None], unsorted, np.zeros(30, int))
    unsorted.sort_indices()
    expected = (counts[:, ::-1] * np.log(theta @ phi)).sum()
    assert value.eval(mode="FAST_COMPILE") == pytest.approx(expected)
