import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_transfer as bt
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.scoring.evidence import log_bayes_factor
from bayes_transfer.estimators.vocabulary import tokens

SPLIT = bt.HDP.simulate(random_state=0, n_documents=100)
COUNTS, TEST = (each.drop(columns="domain") for each in (SPLIT.X, SPLIT.X_test))
TEXTS = pd.DataFrame({"text": ["The cat, the dog!", "", None, "cat dog cat", "tax law", "law tax"]})


def lda(**options):
    return bt.LDAFeatures(**{"n_topics": 5, "random_state": 0} | options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Cafe\u0301 CAFÉ a ﬁne", ["café", "café", "fine"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("iPhone手机很好。猫", ["iphone", "手机", "机很", "很好", "猫"]),
        ("น้ำดี", ["น้ํา", "าดี"]),
        ("لُغَة عربية", ["لُغَة", "عربية"]),
        ("한국어 책", ["한국어", "책"]),
    ],
)
def test_any_script_has_words(text, words):
    assert tokens(text) == words


def test_empty_documents_keep_their_row_and_unknown_words_are_counted():
    model = lda(text="text", n_topics=2).fit(TEXTS)
    assert model.vocabulary_.tolist() == ["cat", "dog", "law", "tax"]
    np.testing.assert_allclose(model.transform(TEXTS)[1:3], 0.5)
    assert "2 training documents" in str(model.transfer_report())
    new = pd.DataFrame({"text": ["cat zebra the zebra", "cat", "zebra"]})
    assert model.count_unknown_words(new).tolist() == [2, 0, 1]
    np.testing.assert_allclose(*model.transform(new)[:2])
    assert {frozenset(row) for row in model.top_words(2).to_numpy()} == {
        frozenset(["cat", "dog"]),
        frozenset(["law", "tax"]),
    }
    with pytest.raises(ValueError, match="no words that the model knows"):
        model.perplexity(new[2:])


def test_the_vocabulary_keeps_the_most_widespread_words():
    model = lda(text="text", max_words=2, stop_words=["Cat"]).fit(TEXTS)
    assert model.vocabulary_.tolist() == ["dog", "law"]


def test_every_form_of_counts_gives_the_same_topics():
    expected = lda().fit(COUNTS).components_
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    array = COUNTS.to_numpy()
    for X in (array, sparse.coo_array(array), COUNTS.astype(pd.SparseDtype(int, 0))):
        np.testing.assert_array_equal(lda().fit(X).components_, expected)


def test_perplexity_of_a_set_follows_from_that_of_its_parts():
    model = lda().fit(COUNTS)
    parts = [model.perplexity(TEST[start : start + 25]) for start in range(0, 100, 25)]
    assert model.perplexity(TEST) == pytest.approx(np.exp(np.log(parts).mean()), rel=1e-5)
    assert model.perplexity(pd.concat([TEST] * 3)) == pytest.approx(model.perplexity(TEST))


def test_perplexity_is_held_out_so_noise_cannot_beat_the_number_of_words():
    noise = np.random.default_rng(0).multinomial(20, np.full(30, 1 / 30), 600)
    assert lda(n_topics=20).fit(noise[:300]).perplexity(noise[300:]) > 30


def test_halves_are_a_fair_split_of_the_tokens():
    counts = sparse.csr_matrix(np.random.default_rng(0).poisson(3, (400, 25)).astype(float))
    first, second = Corpus.unlabelled(counts, np.zeros(400)).halves()
    assert (first.counts + second.counts != counts).nnz == 0
    # Independent Poisson halves have a difference whose variance is the mean.
    difference = (first.counts - second.counts).toarray()
    assert abs(difference.mean()) < 4 * np.sqrt(3 / 10_000)
    assert difference.var() == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (-COUNTS, {}, "Negative values .* 'word"),
        (COUNTS.where(COUNTS > 0), {}, "NaN"),
        (0 * COUNTS, {}, "0 nonzero"),
        (TEXTS, {}, "set text='text'"),
        (TEXTS, {"text": "body"}, "no column 'body'"),
        (COUNTS, {"text": "word0"}, "must hold text"),
        (TEXTS[1:3], {"text": "text"}, "no words"),
        (COUNTS, {"n_topics": 10**6}, "to 2,048"),
        (COUNTS, {"alpha": 0}, "alpha must be"),
    ],
)
def test_bad_input_is_refused_by_name(X, options, message):
    with pytest.raises(ValueError, match=message):
        lda(**options).fit(X)


def test_counts_of_other_words_are_refused():
    with pytest.raises(ValueError, match="expecting 40"):
        lda().fit(COUNTS.to_numpy()).transform(sparse.csr_matrix(TEST.to_numpy()[:, 1:]))
    with pytest.raises(ValueError, match="no column 'word3'"):
        lda().fit(COUNTS).transform(TEST.drop(columns="word3"))


def test_topics_feed_a_pipeline():
    main_topic = SPLIT.truth["theta"].argmax(axis=1)
    pipeline = make_pipeline(lda(), LogisticRegression()).fit(COUNTS, main_topic[:-100])
    assert pipeline.score(TEST, main_topic[-100:]) > 0.7


def test_unrelated_scores_seldom_earn_a_verdict_whatever_the_class_frequencies():
    rng = np.random.default_rng(0)
    factors = [
        log_bayes_factor(rng.normal([2, 0], 0.7, (16, 2)), (rng.random(16) < 0.2).astype(int))
        for _ in range(200)
    ]
    assert np.mean(np.array(factors) > np.log(10)) <= 0.05


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
@parametrize_with_checks(
    [bt.TopicBridgedLDA(), bt.HDP(n_topics=3)],
    expected_failed_checks=lambda model: {
        "check_dtype_object": "A cell that is no number gets a ValueError that names its column."
    },
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
