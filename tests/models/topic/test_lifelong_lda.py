import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.blocks import word_pairs
from bayes_transfer.models.topic.lifelong_lda import lifelong_lda
from tests.topics import at_a_prior_draw


def test_the_likelihood_is_that_of_a_dense_promotion_matrix():
    counts = np.random.default_rng(0).poisson(2, (3, 4))
    pairs = pd.DataFrame({"topic": 1, "word": [0, 0, 2], "partner": [2, 3, 3], "pmi": [1, 2, 0.5]})
    model = lifelong_lda(sparse.csr_matrix(counts), np.full((2, 4), 0.25), pairs, words=range(4))
    values, terms = at_a_prior_draw(model)
    matrix = np.eye(4)
    matrix[pairs["word"], pairs["partner"]] = 0.3 * pairs["pmi"]
    phi = [values["psi"][0], values["psi"][1] @ (matrix / matrix.sum(axis=1, keepdims=True))]
    assert terms["words"] == pytest.approx((counts * np.log(values["theta"] @ phi)).sum())


def test_divergences_between_topics():
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), (2, 3))
    expected = [[(stats.entropy(a, b) + stats.entropy(b, a)) / 2 for b in q] for a in p]
    np.testing.assert_allclose(word_pairs.symmetrised_kl(p, q), expected)


def test_sources_read_one_at_a_time_lend_their_matches_and_top_words():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(30, 0.5), 3)
    versions = 0.9 * topics + 0.1 * rng.dirichlet(np.ones(30), (4, 3))
    matched, words = word_pairs.compare_topics(topics, map(rng.permutation, versions))
    np.testing.assert_allclose(matched, versions.mean(axis=0))
    for topic, found in enumerate(words):
        assert sorted(found.tolist()) == sorted(np.argsort(-versions[:, topic])[:, :15].tolist())


def test_a_word_rare_in_the_target_rises_beside_its_partners():
    split = bt.LifelongLDA.simulate(random_state=0)
    X, rare = split.X.copy(), f"word{split.truth['phi'][0, 0].argmax()}"
    in_target = X.index[X["domain"] == "target"]
    X.loc[in_target, rare] = 0
    X.loc[in_target[split.truth["theta"][in_target, 0].argmax()], rare] = 1
    guided, plain = (
        bt.LifelongLDA(**split.arguments, n_topics=4, guidance=0, support=each, random_state=0)
        for each in (2, 99)
    )
    assert (guided.fit(X).word_pairs_[["word", "partner"]] == rare).any(axis=None)
    assert plain.fit(X).word_pairs_.empty
    assert guided.topics()[rare].max() > 2 * plain.topics()[rare].max()
    np.testing.assert_allclose(guided.components_.sum(axis=1), 1)


def test_without_sources_it_is_lda():
    counts = bt.LifelongLDA.simulate(random_state=0).X.drop(columns="domain")
    values, terms = at_a_prior_draw(model := bt.LifelongLDA(n_topics=4).build(counts))
    np.testing.assert_allclose(model["eta"].get_value(), 0.1)
    expected = (counts.to_numpy() * np.log(values["theta"] @ values["psi"])).sum()
    assert terms["words"] == pytest.approx(expected)


def test_related_sources_help_a_small_target():
    gains = []
    for seed in range(5):
        split = bt.LifelongLDA.simulate(random_state=seed, n_documents=60, n_words=400)
        X = split.X.iloc[:-45]
        guided, alone = (
            bt.LifelongLDA(**split.arguments, n_topics=4, random_state=0).fit(rows)
            for rows in (X, X[X["domain"] == "target"])
        )
        gains.append(guided.score(split.X_test) - alone.score(split.X_test))
    assert np.mean(gains) > 3 * stats.sem(gains)


def test_a_word_whose_probability_underflowed_can_still_be_folded_in():
    split = bt.LifelongLDA.simulate(random_state=0)
    model = bt.LifelongLDA(**split.arguments, n_topics=4, random_state=0).fit(split.X)
    psi = model._shared_means["psi"] * (np.arange(len(model.vocabulary_)) % 2)
    del model._known_in_float32
    model._shared_means = {"psi": psi}
    np.testing.assert_allclose(model.transform(split.X_test).sum(axis=1), 1, rtol=1e-6)
