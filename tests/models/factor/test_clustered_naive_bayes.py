from itertools import product

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, logsumexp, softmax

import bayes_transfer as bt
from bayes_transfer.blocks.count_tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")


def small(n_rows=5):
    split = bt.ClusteredNaiveBayes.simulate(
        random_state=0, n_sources=2, n_source_rows=n_rows, n_target=3, n_features=2
    )
    return split, bt.ClusteredNaiveBayes(**split.arguments, random_state=0)


def test_its_likelihood_is_the_sum_over_every_assignment():
    split, model = small()
    fresh, data = model._encoded_copy(split.X, split.y, None)
    graph, rng = fresh._build(data), np.random.default_rng(0)
    theta = fresh._tables.normalised(rng.gamma(1, size=(3, data.counts.shape[1])))
    pi = np.array([0.5, 0.3, 0.2])
    values = {}
    for name, tables, shares in (("stick", fresh._tables, theta), ("taken", Tables([3]), pi)):
        here, later = tables.at_sticks(shares)
        values[name] = here / (here + later)
        np.testing.assert_allclose(tables.log_shares(values[name]), np.log(shares))
    brute = logsumexp(
        [
            np.log(pi[list(z)]).sum() + (data.counts * np.log(theta[list(z)])).sum()
            for z in product(range(3), repeat=3)
        ]
    )
    assert graph["counts"].eval(values, mode="FAST_COMPILE") == pytest.approx(brute)


def test_nuts_agrees_with_enumerating_the_partitions():
    split, model = small()
    model.set_params(inference=bt.NUTS(draws=1000, chains=2)).fit(split.X, split.y)
    assignments = np.array(list(product(range(3), repeat=3)))
    log_posterior = []
    for z in assignments:
        sizes = np.bincount(z, minlength=3)
        sticks = sum(betaln(1 + sizes[k], 1 + sizes[k + 1 :].sum()) for k in range(2))
        pooled = [model._counts[z == k].sum(axis=0) for k in range(3)]
        flat = np.ones((1, len(pooled[0])))
        log_posterior.append(sticks + sum(model._tables.log_evidence(flat, n)[0] for n in pooled))
    chances = model._chances(model._posterior, model._counts, None)
    for a, b in ((0, 1), (0, 2), (1, 2)):
        exact = softmax(log_posterior) @ (assignments[:, a] == assignments[:, b])
        same = (chances[:, a] * chances[:, b]).sum(axis=1).reshape(2, -1)
        assert abs(same.mean() - exact) < 4 * az.mcse(same)


def test_opposite_families_give_a_block_matrix_and_a_small_task_joins_its_own():
    split = bt.ClusteredNaiveBayes.simulate(random_state=0, n_source_rows=60, n_target=12)
    model = bt.ClusteredNaiveBayes(**split.arguments, random_state=0).fit(split.X, split.y)
    swapped = model.domains_.isin(split.truth["swapped"])
    blocks = pd.DataFrame(swapped[:, None] == swapped, model.domains_, model.domains_)
    pd.testing.assert_frame_equal(model.same_cluster_ > 0.5, blocks)
    report = model.transfer_report()
    assert report.verdict == "borrow"
    assert set(report.sources.index[report.sources["relevance"] < 0.5]) == {*split.truth["swapped"]}


def test_sources_with_swapped_labels_are_refused():
    split = bt.HierarchicalNaiveBayes.simulate(-1, random_state=0, n_target=30)
    model = bt.ClusteredNaiveBayes(**split.arguments, random_state=0).fit(split.X, split.y)
    assert model.transfer_report().verdict == "do not borrow"
    assert model.transfer_report().borrowed_rows < 1


def test_its_posterior_is_calibrated():
    split, model = small()
    model.set_params(inference=bt.NUTS(draws=100, tune=100, chains=2))
    assert bt.evaluation.calibrate(model, split.X, split.y, simulations=30, random_state=0).ok
