import itertools
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import bayes_transfer as bt
from bayes_transfer.estimators.text import readable
from bayes_transfer.estimators.text.readable import ReadableTopics
from tests.test_contract import MODELS, fitted, simulated

THEMES = {"sea": "boat sail harbour wave", "farm": "barn cow field hay", "law": "judge jury trial"}
ACCENTS = {"north": "aye", "south": "golly"}


@pytest.fixture(scope="module")
def letters():
    """Both regions write of the sea, each with a word of its own, and each of one more theme."""
    rng, rows = np.random.default_rng(0), []
    for region, own in (("north", "farm"), ("south", "law")):
        for theme in ["sea", own] * 20:
            words = [*THEMES[theme].split(), *[ACCENTS[region]] * (theme == "sea")]
            rows.append((region, theme, " ".join(rng.choice(words, 20))))
    return pd.DataFrame(rows, columns=["domain", "theme", "text"])


@pytest.fixture(scope="module")
def model(letters):
    return bt.LDAFeatures(text="text", n_topics=3, random_state=0).fit(letters)


def topic_of(model, word):
    return model.topics()[word].idxmax()


def test_the_summary_tells_shared_topics_from_specific_ones(model):
    summary = model.topic_summary()
    sea, farm, law = (summary.loc[topic_of(model, word)] for word in ("boat", "cow", "jury"))
    assert sea["specificity"] < 0.1 < 0.9 < min(farm["specificity"], law["specificity"])
    assert (farm["main domain"], law["main domain"]) == ("north", "south")
    assert summary["share"].sum() == pytest.approx(1)


def test_distinctive_words_find_each_domains_way_with_a_shared_topic(model):
    for region, word in ACCENTS.items():
        assert model.distinctive_words(1, region).loc[topic_of(model, "boat"), 1] == word
    assert set(model.distinctive_words(3).loc[topic_of(model, "jury")]) == {
        "judge",
        "jury",
        "trial",
    }


def test_representative_documents_are_on_the_topic_and_not_empty_or_tiny(model, letters):
    brief = pd.DataFrame({"domain": "north", "theme": "brief", "text": ["", "cow"]})
    X = pd.concat([brief, letters])
    found = model.representative_documents(X, 4).loc[topic_of(model, "cow")]
    assert X["theme"].iloc[found["row"]].tolist() == ["farm"] * 4
    assert found["text"].tolist() == X["text"].iloc[found["row"]].tolist()
    weights = model.transform(X)[found["row"], topic_of(model, "cow")]
    np.testing.assert_allclose(found["weight"], weights)


def test_reading_documents_by_blocks_changes_nothing(model, letters, monkeypatch):
    def answers():
        return model.representative_documents(letters, 9), model.distinctive_words(3, "north")

    whole = answers()
    monkeypatch.setattr(readable, "_WEIGHTS_AT_ONCE", 3 * 25)
    for found, expected in zip(answers(), whole, strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_the_map_of_topics_has_their_divergences_as_distances():
    topics = np.random.default_rng(0).dirichlet(np.ones(50), 3)
    np.testing.assert_allclose(
        pdist(readable._topic_map(topics)), pdist(topics, "jensenshannon") ** 2
    )


def test_coherence_is_the_mean_npmi_of_the_top_words(model, letters):
    documents = [set(text.split()) for text in letters["text"]]

    def npmi(*pair):
        a, b, both = (
            np.mean([words <= each for each in documents])
            for words in ({pair[0]}, {pair[1]}, {*pair})
        )
        return np.log(both / (a * b)) / -np.log(both) if both else -1

    expected = [
        np.mean([npmi(*pair) for pair in itertools.combinations(words, 2)])
        for words in model.top_words(5).to_numpy()
    ]
    np.testing.assert_allclose(model.coherence(n=5), expected)


@pytest.mark.filterwarnings("ignore:::pyLDAvis")
def test_pyldavis_shows_the_same_topics_in_the_same_order(model, letters):
    pyldavis = pytest.importorskip("pyLDAvis")
    shown = model.to_pyldavis()
    assert shown.topic_order == [0, 1, 2]
    sizes = 100 * model.transform(letters).mean(axis=0)
    np.testing.assert_allclose(shown.topic_coordinates["Freq"], sizes, rtol=1e-4)
    for topic, words in model.top_words(3).iterrows():
        listed = shown.topic_info[shown.topic_info["Category"] == f"Topic{topic}"]
        assert listed.nlargest(3, "Freq")["Term"].tolist() == words.tolist()
    assert json.loads(shown.to_json())["tinfo"]
    assert "harbour" in pyldavis.prepared_data_to_html(shown)


def test_a_saved_model_asks_for_documents_where_it_needs_them(model, letters, tmp_path):
    model.save(tmp_path / "model.bt")
    loaded = bt.load(tmp_path / "model.bt")
    pd.testing.assert_frame_equal(loaded.topic_summary(), model.topic_summary())
    pd.testing.assert_series_equal(loaded.coherence(letters), model.coherence())
    with pytest.raises(AttributeError, match="documents as X"):
        loaded.coherence()
    with pytest.raises(ValueError, match="this domain and of another"):
        loaded.distinctive_words(domain="north", X=letters.head(5))
    with pytest.raises(ValueError, match="closest known"):
        loaded.top_words(domain="nort")


@pytest.mark.parametrize("name", [n for n in MODELS if issubclass(getattr(bt, n), ReadableTopics)])
def test_every_topic_model_can_be_read(name):
    model, split = fitted(name), simulated(name)
    topics = model.topic_summary().index
    np.testing.assert_allclose(model.topics(split.target).sum(axis=1), 1, rtol=1e-4)
    for words in (model.top_words(2, split.target), model.distinctive_words(2, split.target)):
        assert words.index.equals(topics)
    assert model.coherence().between(-1, 1 + 1e-9).all()
    assert len(model.representative_documents(split.X, 2)) == 2 * len(topics)
    assert model.plot_sharing().has_data()
    plt.close("all")
