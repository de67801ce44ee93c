import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from tests.gradients import assert_gradient_is_right

SPLIT = bt.PolylingualTreeLDA.simulate(random_state=0, n_topics=5, n_words=30, n_documents=60)
TEXTS = pd.DataFrame(
    {
        "domain": ["en"] * 20 + ["de"] * 2,
        "text": ["Dog cat Oslo dog cat", "gift river lake river"] * 10
        + ["Hund Oslo", "Fluss Gift"],
    }
)
WORDS = {"dog": ["Hund", "Köter"], "cat": "Katze", "river": "Fluss", "gift": "Geschenk"}


def fit(X=SPLIT.X, **options):
    return bt.PolylingualTreeLDA(**SPLIT.arguments | options, random_state=0).fit(X)


def fit_texts(dictionary):
    return fit(TEXTS, text="text", target="de", dictionary=dictionary, n_topics=2)


def share_ranked_above_the_translation(model):
    alike = model.similarities(SPLIT.X_test, SPLIT.truth["translations"])
    return (alike > alike.diagonal()[:, None]).mean()


def test_the_dictionary_alone_retrieves_translations_and_a_shuffled_one_does_not():
    dictionary, rng = SPLIT.options["dictionary"], np.random.default_rng(0)
    shuffled = [dictionary.assign(target=rng.permutation(dictionary["target"])) for _ in range(5)]
    assert share_ranked_above_the_translation(fit()) < 0.1
    assert (
        np.mean([share_ranked_above_the_translation(fit(dictionary=each)) for each in shuffled])
        > 0.25
    )


def test_aligned_documents_alone_retrieve_translations():
    pairs = pd.concat([SPLIT.X_test, SPLIT.truth["translations"]]).assign(id=[*range(60)] * 2)
    model = fit(pd.concat([SPLIT.X.head(5), pairs]), dictionary=None, aligned="id")
    assert model.idata_["posterior"].sizes["document"] == 65
    assert share_ranked_above_the_translation(model) < 0.1
    assert model.transfer_report().tables["Links between languages"]["aligned"].tolist() == [60, 60]


def test_the_likelihood_equals_the_sum_over_topics_and_paths():
    model = fit_texts(WORDS)
    draw = model.idata_["posterior"].to_dataset().isel(chain=0, draw=0)
    rho, psi, theta = (draw[name].to_numpy().astype(float) for name in ("rho", "psi", "theta"))
    phi = np.zeros_like(psi)
    for (concept, language), word in np.ndenumerate(model._concepts):
        leaves = psi[language] if word < 0 else np.arange(psi.shape[-1]) == word
        phi[language] += rho[:, [concept]] * leaves
    data, graph = model._training, model.model_
    expected = (
        data.counts.toarray() * np.log(np.einsum("ik,ikw->iw", theta, phi[data.domain]))
    ).sum()
    values = {graph["rho"]: rho, graph["psi"]: psi, graph["theta"]: theta}
    assert graph["words"].eval(values, mode="FAST_COMPILE") == pytest.approx(expected)
    np.testing.assert_allclose(model._tables({"rho": rho, "psi": psi}), phi)
    np.testing.assert_allclose(phi.sum(axis=-1), 1, rtol=1e-5)


def test_a_word_known_only_from_the_dictionary_finds_its_topic():
    model = fit_texts(WORDS)
    german = pd.DataFrame({"text": ["Katze", "Geschenk"]})
    assert model.similarities(german, TEXTS.head(2)).argmax(axis=1).tolist() == [0, 1]


def test_translations_are_told_apart_by_concepts_and_by_names_never_seen():
    english = pd.DataFrame({"domain": "en", "text": ["dog Bergen", "dog Lima", "cat Lima", "gift"]})
    german = pd.DataFrame({"text": ["Köter Bergen", "Hund Lima", "Katze Lima", "Gift", None]})
    model = fit_texts(WORDS)
    scores = model.translation_scores(german, english)
    assert scores.argmax(axis=1)[:3].tolist() == [0, 1, 2]
    # Neither a false friend nor an empty text has a word in common with any.
    np.testing.assert_allclose(scores[3:], 0.05 * model.similarities(german, english)[3:])
    np.testing.assert_allclose(model.translation_scores(english, english).diagonal(), 1, rtol=1e-5)


def test_a_saved_model_matches_by_entries_that_no_topic_has(tmp_path):
    fit_texts(WORDS | {"two": "zwei", "owl": "Eule"}).save(tmp_path / "model.bt")
    english = pd.DataFrame({"domain": "en", "text": ["dog", "two dog", "owl dog"]})
    german = pd.DataFrame({"text": ["zwei Hund", "Eule Hund"]})
    scores = bt.load(tmp_path / "model.bt").translation_scores(german, english)
    assert scores.argmax(axis=1).tolist() == [1, 2]


def test_counts_and_mixed_languages_are_scored_row_by_row():
    model, candidates = fit(), SPLIT.truth["translations"]
    mixed = pd.concat([SPLIT.X_test.head(2), candidates.head(2)]).iloc[[0, 2, 1, 3]]
    alone = [model.translation_scores(mixed.iloc[[row]], candidates)[0] for row in range(4)]
    np.testing.assert_allclose(model.translation_scores(mixed, candidates), alone, atol=1e-5)


def test_words_spelled_alike_are_concepts_unless_translated_otherwise():
    model = fit_texts(WORDS)
    pairs = {tuple(model.vocabulary_[each]) for each in model._concepts if (each >= 0).all()}
    assert {("oslo", "oslo"), ("köter", "dog"), ("geschenk", "gift")} <= pairs
    assert ("gift", "gift") not in pairs


@pytest.mark.parametrize(
    "dictionary",
    [
        pd.DataFrame({"fr": "mot", "de": WORDS.values(), "en": WORDS.keys()}),
        {"en": list(WORDS), "de": list(WORDS.values())},
        {word.upper(): {"en": word, "de": german} for word, german in WORDS.items()},
    ],
)
def test_every_form_of_dictionary_means_the_same(dictionary):
    np.testing.assert_array_equal(fit_texts(dictionary).components_, fit_texts(WORDS).components_)


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        ({"Hund": "dog"}, "which language is which"),
        (pd.DataFrame({"english": ["dog"], "de": ["Hund"]}), "two or more of the languages"),
        ([("dog", "Hund")], "a dict or a DataFrame"),
    ],
)
def test_a_bad_dictionary_is_named(dictionary, message):
    with pytest.raises(ValueError, match=message):
        fit_texts(dictionary)


def test_the_compiled_gradient_is_right():
    assert_gradient_is_right(bt.PolylingualTreeLDA(**SPLIT.arguments).build(SPLIT.X))
