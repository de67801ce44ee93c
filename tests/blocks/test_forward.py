from itertools import product

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax

from bayes_transfer.blocks import forward
from bayes_transfer.estimators.sequences.sentences import Ragged
from bayes_transfer.estimators.sequences.tagged import Tagged

N_TAGS = 3


def every_path(scores, transitions):
    paths = list(product(range(scores.shape[1]), repeat=len(scores)))
    totals = [
        sum(scores[t, tag] + transitions[(-1, *path)[t], tag] for t, tag in enumerate(path))
        for path in paths
    ]
    return np.array(paths, dtype=int), np.array(totals)


@pytest.mark.parametrize(("seed", "n_tags"), [(0, 3), (1, 3), (2, 3), (3, 7)])
def test_totals_marginals_and_best_paths_equal_brute_force(seed, n_tags):
    rng = np.random.default_rng(seed)
    starts = np.cumsum([0, 4, 0, 1, 3])
    scores, transitions = rng.normal(0, 3, (8, n_tags)), rng.normal(0, 3, (n_tags + 1, n_tags))
    scores[2, 1], scores[5] = -np.inf, scores[5] + 1000
    proba, log_totals = forward.marginals(scores, transitions, starts)
    best = forward.best_paths(scores, transitions, starts)
    for sentence, tokens in enumerate(map(slice, starts, starts[1:])):
        paths, totals = every_path(scores[tokens], transitions)
        expected = np.tensordot(softmax(totals), np.eye(n_tags)[paths], 1)
        assert log_totals[sentence] == pytest.approx(logsumexp(totals))
        np.testing.assert_allclose(proba[tokens], expected, atol=1e-12)
        np.testing.assert_array_equal(best[tokens], paths[totals.argmax()])


def test_paths_are_drawn_with_their_probabilities():
    rng, n = np.random.default_rng(0), 20_000
    scores, transitions = rng.normal(size=(3, N_TAGS)), rng.normal(size=(N_TAGS + 1, N_TAGS))
    starts, uniform = 3 * np.arange(n + 1), rng.random(3 * n)
    drawn = forward.drawn_paths(np.tile(scores, (n, 1)), transitions, starts, uniform)
    shares = np.bincount(drawn.reshape(n, 3) @ [9, 3, 1], minlength=27) / n
    expected = softmax(every_path(scores, transitions)[1])
    assert (abs(shares - expected) < 4 * np.sqrt(expected / n)).all()


def test_the_likelihood_and_its_gradients_equal_brute_force():
    rng = np.random.default_rng(0)
    tags = Ragged(np.array([0, 2, 1, 1, 0, 1, 2, 2]), np.array([0, 3, 6, 8]))
    features = rng.normal(size=(8, 4)) * (rng.random((8, 4)) < 0.7)
    data = Tagged(sparse.csr_matrix(features), tags, np.array([0, 1, 0]))
    pairs = data.pairs(N_TAGS, complete=np.arange(4) == 0)
    allowed = np.array([[True, True, True], [True, True, False]])
    chains, pair, owner = data.chains(pairs, allowed)
    chains = chains._replace(importance=np.array([1, 2.5, 0]))

    def slowly(point):
        weights, transitions = np.zeros((2, 4, N_TAGS)), point[len(pair) :].reshape(2, -1, N_TAGS)
        weights[owner, *np.array(pairs.nonzero())[:, pair]] = point[: len(pair)]
        total = 0
        for rows, domain, importance in zip(
            tags.split(np.arange(8)), data.domain, chains.importance, strict=True
        ):
            scores = np.where(allowed[domain], features[rows] @ weights[domain], -np.inf)
            paths, totals = every_path(scores, transitions[domain])
            own = totals[(paths == tags.values[rows]).all(axis=1)][0]
            total += importance * (own - logsumexp(totals))
        return total

    x, point = pt.dvector(), rng.normal(size=len(pair) + 2 * (N_TAGS + 1) * N_TAGS)
    logp = forward.chain_likelihood(x[: len(pair)], x[len(pair) :].reshape((2, -1, N_TAGS)), chains)
    value, gradient = pytensor.function([x], [logp, pt.grad(logp, x)], mode="FAST_COMPILE")(point)
    assert value == pytest.approx(slowly(point))
    np.testing.assert_allclose(gradient, approx_fprime(point, slowly), atol=1e-5)
