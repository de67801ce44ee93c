from collections import Counter

import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from bayes_transfer.blocks.backoff import next_token
from bayes_transfer.estimators.sequences.ngrams import FOLDS, NgramTables, held_out_counts

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
SPLIT = bt.DoublyHierarchicalLM.simulate(random_state=0)


def fit(X=SPLIT.X, **options):
    defaults = {"inference": bt.ADVI(steps=500, draws=100), "random_state": 0}
    return bt.DoublyHierarchicalLM(**SPLIT.arguments | defaults | options).fit(X)


def sentences(*texts, **columns):
    return pd.DataFrame({"tokens": texts, **columns})


@pytest.fixture(scope="module")
def model():
    return fit()


def kneser_ney(counts, gram, discount, n_words):
    if not gram:
        return 1 / n_words
    shorter = kneser_ney(Counter(each[1:] for each in counts), gram[1:], discount, n_words)
    following = [n for each, n in counts.items() if each[:-1] == gram[:-1]]
    if not following:
        return shorter
    return (max(counts[gram] - discount, 0) + discount * len(following) * shorter) / sum(following)


@pytest.mark.parametrize(("lam", "domains"), [(1, [2]), (0, [0, 1, 2])])
def test_its_limits_are_interpolated_kneser_ney(lam, domains, model):
    grams, n_words = model._training.grams, len(model.vocabulary_)
    asked = model._read(model._new_rows(SPLIT.X_test[:10]))
    found = NgramTables.of(grams, n_words, min_count=1).counts(asked)
    if lam == 0:  # Without text of its own, a domain has the shared model.
        found = found._make(np.array(found) * [[[0]], [[1]]])
    counts = Counter(map(tuple, grams.words[np.isin(grams.domain, domains)]))
    np.testing.assert_allclose(
        next_token(found, 0.7, 1e-12, [lam] * 3, 1 / n_words, 3),
        [kneser_ney(counts, tuple(gram), 0.7, n_words) for gram in asked.words],
    )


@pytest.mark.parametrize("min_count", [1, 2])
def test_held_out_counts_are_those_of_tables_without_the_fold(min_count, model):
    grams, sizes = model._training.grams, (len(model.vocabulary_), min_count)
    scored = grams.sentence < 23
    found = np.array(held_out_counts(grams, scored, *sizes))
    for fold in range(FOLDS):
        held = scored & (grams.sentence % FOLDS == fold)
        expected = NgramTables.of(grams[~held], *sizes).counts(grams[held])
        np.testing.assert_array_equal(found[..., held[scored]], expected)


@pytest.mark.parametrize("domain", ["target", "source 1"])
def test_next_tokens_sum_to_one_and_multiply_to_the_density(domain, model):
    words = [*SPLIT.X["tokens"].iloc[0].split(), "never"]
    prefixes = [words[:length] for length in range(len(words) + 1)]
    proba = model.predict_proba(sentences(*prefixes, domain=domain))
    following = pd.Index(model.vocabulary_).get_indexer([*words[:-1], "<unk>", "</s>"])
    whole = sentences(words, domain=domain)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    log_density = np.log(proba[np.arange(len(proba)), following]).sum()
    assert model.log_density(whole)[0] == pytest.approx(log_density)
    assert model.perplexity(whole) == pytest.approx(np.exp(-log_density / len(proba)))
    assert model.count_unknown_words(whole).tolist() == [1]


def test_a_trigram_of_the_source_alone_gains_probability_in_the_target():
    extra = sentences(*["new york times", "old york minster"] * 3, domain="source 1")
    model = fit(pd.concat([SPLIT.X, extra]))
    assert model.predict(sentences("new york", "old york")).tolist() == ["times", "minster"]


def test_an_unrelated_source_raises_lambda_and_is_not_recommended():
    related, unrelated = (
        fit(bt.DoublyHierarchicalLM.simulate(each, 0, n_source=200, n_target=30).X)
        for each in (1, 0)
    )
    lam = [
        each.idata_["posterior"]["lam"].sel(domain="target").mean() for each in (related, unrelated)
    ]
    assert lam[1] > lam[0]
    assert related.transfer_report().verdict == "borrow"
    assert unrelated.transfer_report().verdict != "borrow"


def test_nothing_that_only_one_sentence_has_is_kept():
    secret = "my code is 4711 4711"
    X = pd.concat([SPLIT.X, sentences(secret, "is code", "code my", "my my", domain="target")])
    safe, whole = fit(X), fit(X, min_count=1)
    assert "4711" not in safe.vocabulary_
    assert "4711" in whole.vocabulary_
    for model, is_listed in ((safe, False), (whole, True)):
        counts = model._tables.counts(model._read(model._new_rows(sentences(secret))))
        assert ((counts.word[:, 1:, 1:-1] > 0) == is_listed).all()


def test_replicates_follow_the_next_token_probabilities(model):
    data, draws = model._training, model._few_draws
    many = draws.isel(draw=np.tile(np.arange(draws.sizes["draw"]), 30))
    drawn = model._replicate(data, many, np.random.default_rng(0))
    scored = data.grams[data.scored]
    expected = model._mean_proba(model._tables.counts(scored), scored.domain)
    error = np.sqrt(expected.sum() * many.sizes["draw"])
    assert abs((drawn == scored.token).sum() - expected.sum() * many.sizes["draw"]) < 4 * error


def test_a_given_vocabulary_is_used():
    assert fit(vocabulary=["word1", "other"]).vocabulary_.tolist() == [
        "<unk>",
        "</s>",
        "other",
        "word1",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"order": 7}, "from 1 to 6"),
        ({"min_count": 0}, "min_count"),
        ({"vocabulary": "words"}, "list of words"),
        ({"X": sentences("all words differ", domain="target")}, "min_count=2 sentences"),
        ({"X": sentences(["a", None], domain="target")}, "lacks a token in row 0"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**change)
