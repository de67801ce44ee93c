import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import sparse, stats
from scipy.special import digamma, gammaln

from bayes_transfer.blocks.class_tables import ClassTables
from bayes_transfer.blocks.count_tables import Tables, broken_sticks, log_rising_sum_and_gradient
from bayes_transfer.blocks.redundancy import Scores


@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_equals_log_gamma_differences(seed):
    rng = np.random.default_rng(seed)
    a = 10 ** rng.uniform(-6, 6, (2, 3, 300))
    n = rng.choice([0, 1, 2, 8, 9, 0.25, 37.5, 10_000], (2, 300)) * rng.choice([-1, 1], (2, 300))
    sums, gradient = log_rising_sum_and_gradient(a, n)
    sign, size = np.sign(n)[:, None], abs(n)[:, None]
    np.testing.assert_allclose(sums, (sign * (gammaln(a + size) - gammaln(a))).sum(-1), rtol=1e-9)
    np.testing.assert_allclose(
        gradient, sign * (digamma(a + size) - digamma(a)), rtol=1e-7, atol=1e-9
    )


def test_evidence_is_the_chain_of_urn_draws():
    tables, prior = Tables([2, 3]), np.array([0.5, 2, 1, 0.1, 7])
    urn, log_probability = prior.copy(), 0.0
    for cell in [0, 3, 1, 1, 4, 3, 0, 1]:
        log_probability += np.log(tables.normalised(urn)[cell])
        urn[cell] += 1
    assert tables.log_evidence(prior[None], np.round(urn - prior))[0] == pytest.approx(
        log_probability
    )


def test_sticks_give_each_table_a_uniform_simplex():
    tables, rng = Tables([3, 1, 4]), np.random.default_rng(0)
    sticks = pt.vector()
    simplexes = broken_sticks(
        sticks,
        pt.as_tensor(np.flatnonzero(tables.later_cells)),
        pt.as_tensor(tables.starts[tables.of_cell]),
    )
    later = tables.later_cells[tables.later_cells > 0]
    drawn = np.array(
        [simplexes.eval({sticks: rng.beta(1, later)}, mode="FAST_COMPILE") for _ in range(1000)]
    )
    np.testing.assert_allclose(tables.totals(drawn), 1)
    for cell, size in [(0, 3), (2, 3), (5, 4), (7, 4)]:
        assert stats.kstest(drawn[:, cell], stats.beta(1, size - 1).cdf).pvalue > 1e-3


def test_the_independence_test_is_scipys():
    table = np.array([[9.0, 4, 0, 2], [3, 8, 0, 5]])
    cells = np.concatenate([table.sum(axis=1), table.ravel()])
    expected = stats.chi2_contingency(table[:, [0, 1, 3]]).pvalue
    assert ClassTables(2, [4]).independence_p_values(cells[None]) == pytest.approx([expected] * 2)


def test_differences_between_sources_are_no_relation():
    tables = [np.outer([9.0, 1], [90, 10]), np.outer([1.0, 9], [10, 90])]
    cells = np.array([np.concatenate([table.sum(axis=1), table.ravel()]) for table in tables])
    assert ClassTables(2, [2]).independence_p_values(cells) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("copies", [1, 2, 5])
def test_copies_of_a_feature_overstate_the_evidence_by_their_number(copies):
    rng = np.random.default_rng(0)
    label, one_hot = rng.integers(2, size=100), np.eye(3)[rng.integers(3, size=100)]
    X = np.tile(one_hot, copies)
    log_tables = np.tile(np.log(rng.dirichlet(np.ones(3), 2)), copies)
    counts = np.eye(2)[label].T @ X
    scores = Scores(counts, log_tables, [3] * copies)
    assert scores.actual(sparse.csr_matrix(X), label) / scores.if_independent() == pytest.approx(
        copies
    )
