from itertools import islice, product

import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from bayes_transfer.estimators.sequences import tagger
from bayes_transfer.estimators.sequences.features import shape
from tests.gradients import assert_gradient_is_right

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
SPLIT = bt.HierarchicalCRF.simulate(random_state=0, n_source=60)


def fit(X=SPLIT.X, y=SPLIT.y, **options):
    defaults = {"inference": bt.ADVI(steps=500, draws=50), "random_state": 0}
    return bt.HierarchicalCRF(**SPLIT.arguments | defaults | options).fit(X, y)


def sentences(*texts, **columns):
    return pd.DataFrame({"tokens": texts, **columns})


@pytest.fixture(scope="module")
def model():
    return fit()


def test_featureless_tokens_are_tagged_from_the_sources_transitions():
    sources = SPLIT.X["domain"] != "target"
    model = fit(SPLIT.X[sources], SPLIT.y[sources], new_domains="allow")
    assert model.predict(sentences("a blank blank blank"))[0].tolist() == [*"XYZX"]
    assert model.transitions().idxmax(axis=1).tolist() == [*"YZXX"]


def test_it_beats_the_target_alone(model):
    own = SPLIT.X["domain"] == "target"
    gains = np.subtract(
        *(
            each.log_density(SPLIT.X_test, SPLIT.y_test)
            for each in (model, fit(SPLIT.X[own], SPLIT.y[own]))
        )
    )
    assert gains.mean() > 3 * gains.std() / np.sqrt(len(gains))


def test_densities_sum_to_one_and_to_the_marginals(model):
    paths = list(product(model.tags_, repeat=3))
    density = np.exp(model.log_density(sentences(*["a new b"] * 27), pd.Series(paths)))
    marginals = np.tensordot(density, np.array(paths)[..., None] == model.tags_, 1)
    np.testing.assert_allclose(marginals, model.predict_proba(sentences("a new b"))[0])
    assert density.sum() == pytest.approx(1)


def test_lists_and_text_are_the_same_sentences(model):
    listed = fit(SPLIT.X.assign(tokens=SPLIT.X["tokens"].str.split()), SPLIT.y.str.split().tolist())
    pd.testing.assert_frame_equal(listed.weights(), model.weights())
    assert model.score([["a", "b"], "c"], [["X", "Y"], ["Z"]]) == model.score(
        sentences("a b", "c"), ["X Y", "Z"]
    )


def test_empty_unlabelled_and_unknown(model):
    X = sentences("a b", "", None, "a")
    assert [len(each) for each in model.predict(X)] == [2, 0, 0, 1]
    assert model.predict_proba(sentences(""))[0].shape == (0, 3)
    np.testing.assert_array_equal(
        model.log_density(X, ["X never", "", None, None]), [-np.inf, np.nan, np.nan, np.nan]
    )
    assert model.score(X, ["X never", "", None, None]) == 0.5


def test_blocks_of_sentences_change_nothing_even_if_one_has_no_tags(model, monkeypatch):
    X, y = SPLIT.X_test[:8], SPLIT.y_test[:8].mask(np.arange(8) < 3)

    def answers():
        return np.vstack(model.predict_proba(X)), model.log_density(X, y), model.score(X, y)

    whole = answers()
    monkeypatch.setattr(tagger, "_SENTENCES_AT_ONCE", 3)
    for found, expected in zip(answers(), whole, strict=True):
        np.testing.assert_allclose(found, expected)


def test_the_report_tells_a_swapped_source_from_a_good_one():
    split = bt.HierarchicalCRF.simulate(random_state=0, n_source=60, n_target=15)
    swapped = split.y.str.translate(str.maketrans("XYZ", "YXZ"))
    mixed = fit(split.X, split.y.mask(split.X["domain"] == "source 1", swapped))
    relevance = mixed.transfer_report().sources["relevance"]
    assert relevance["source 1"] < 0.1 < 0.9 < relevance["source 2"]
    hostile = fit(split.X, split.y.mask(split.X["domain"] != "target", swapped))
    assert hostile.transfer_report().verdict == "do not borrow"


def test_a_domain_gets_only_its_own_tags():
    y = SPLIT.y.mask(SPLIT.X["domain"] == "target", SPLIT.y.str.replace("Z", "W"))
    model = fit(y=y, tag_sets={"target": [*"VWXY"]})
    proba = pd.DataFrame(np.vstack(model.predict_proba(SPLIT.X_test)), columns=model.tags_)
    assert (proba["Z"] == 0).all()
    assert 0 < proba["V"].mean() < proba["W"].mean()
    assert "Z" in np.concatenate(model.predict(SPLIT.X_test.assign(domain="source 1")))


def test_a_word_never_seen_takes_the_weight_of_its_group():
    model = fit(feature_groups={"like b": ["word=b", "word=e", "word=new"]})
    grouped, other = model.predict_proba(sentences("new", "newer"))
    assert (grouped / other).argmax() == model.tags_.tolist().index("Y")
    assert model.weights().loc["group=like b"].idxmax() == "Y"


@pytest.mark.parametrize(
    "entry", [str, lambda word: {"is": word, word: True}, lambda word: {word: 1e6}]
)
def test_own_features_can_stand_in_for_the_words(entry, model):
    def described(X):
        return X.assign(own=[list(map(entry, text.split())) for text in X["tokens"]])

    own = fit(described(SPLIT.X), features=(), feature_columns=["own"])
    tags = own.predict(described(SPLIT.X_test)), model.predict(SPLIT.X_test)
    assert np.mean(np.equal(*map(np.concatenate, tags))) > 0.9


def test_default_features_stay_inside_the_sentence():
    X = sentences("Dr. No", "Oslo", domain="target")
    model = fit(X, ["O PER", "LOC"], features=None)
    neighbours = model.features_[model.features_.str.startswith("next word")]
    assert neighbours.tolist() == ["next word=", "next word=no"]
    assert [*map(shape, ["McCain-08", "Éire...", "東京"])] == ["XxXx-d", "Xx.", "x"]


def test_a_pass_of_minibatches_counts_every_sentence_alike():
    split = bt.HierarchicalCRF.simulate(random_state=0, n_source=120)
    data = fit(split.X, split.y)._training
    batches = [
        each["importance"] for each in islice(data.minibatches(2, np.random.default_rng(0)), 3)
    ]
    np.testing.assert_allclose(np.mean(batches, axis=0), 1)
    assert (batches[0] == 0).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": SPLIT.y + " X"}, "Row 0 has 5 tokens, but 6"),
        ({"y": SPLIT.y.map(lambda tags: "O O O O O")}, "1 distinct tag"),
        ({"y": SPLIT.y.map(lambda tags: [None, *tags.split()[1:]])}, "only some tokens of row 0"),
        ({"y": None}, "needs y"),
        ({"X": SPLIT.X.assign(tokens=3)}, "must hold lists"),
        ({"tokens": "words"}, "no column 'words'"),
        ({"features": ["suffix9"]}, "built-in"),
        ({"X": SPLIT.X.assign(own="N V"), "feature_columns": "own"}, "2 entries in column 'own'"),
        ({"feature_groups": {"title": ["dr"]}}, "word=dr"),
        ({"tag_sets": {"target": ["X", "Y"]}}, "tag 'Z' in the domain 'target'"),
        ({"tag_sets": {"targett": [*"XYZ"]}}, "closest known"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**change)


@pytest.mark.parametrize(("n_source", "engine"), [(10, "nuts"), (120, "advi")])
def test_auto_keeps_nuts_for_a_few_hundred_tokens(n_source, engine):
    split = bt.HierarchicalCRF.simulate(random_state=0, n_source=n_source)
    model, data = bt.HierarchicalCRF(**split.arguments)._encoded_copy(split.X, split.y, None)
    model._build(data)
    assert model._auto_engine(data).name == engine


def test_the_compiled_gradient_is_right():
    assert_gradient_is_right(bt.HierarchicalCRF(**SPLIT.arguments).build(SPLIT.X, SPLIT.y))
