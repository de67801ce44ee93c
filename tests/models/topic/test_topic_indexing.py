from itertools import product

import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.classifiers.pivots import pair_counts
from bayes_transfer.models.topic.topic_indexing import cross_domain_topic_indexing

Indexing = bt.CrossDomainTopicIndexing
REVIEWS = pd.DataFrame(
    [
        ("books", "good great gripping moving"),
        ("books", "bad awful dull wordy"),
        ("pans", "good great sturdy shiny"),
        ("pans", "bad awful flimsy rusty"),
    ]
    * 20,
    columns=["domain", "text"],
)


def test_the_density_sums_over_the_topic_of_every_pair_in_every_document():
    rng = np.random.default_rng(0)
    counts, domain = rng.poisson(1.5, (6, 5)), np.arange(6) % 2
    is_pivot = np.array([True, False, True, False, False])
    counts[0, is_pivot] = 0
    pairs = pair_counts(Corpus.unlabelled(sparse.csr_matrix(counts), domain), is_pivot, 2)
    model = cross_domain_topic_indexing(
        pairs, domains=list("st"), pivots=list("ac"), others=list("bde"), n_topics=4
    )
    shapes = {"pi": (2, 4), "phi": (4, 2), "psi": (2, 4, 3)}
    point = {name: rng.dirichlet([1] * shape[-1], shape[:-1]) for name, shape in shapes.items()}
    pi, phi, psi = point.values()
    expected = sum(
        stats.dirichlet([prior] * each.shape[-1]).logpdf(each.reshape(-1, each.shape[-1]).T).sum()
        for each, prior in zip(point.values(), [1, 0.1, 0.1], strict=True)
    )
    for row, d in zip(counts, domain, strict=True):
        tokens = list(
            product(np.repeat([0, 1], row[is_pivot]), np.repeat([0, 1, 2], row[~is_pivot]))
        )
        for p, s in tokens:
            expected += row.sum() / len(tokens) * np.log((pi[d] * phi[:, p] * psi[d, :, s]).sum())
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_synonyms_from_different_domains_get_the_same_topic(seed):
    model = Indexing(text="text", n_topics=2, random_state=seed).fit(REVIEWS)
    words = pd.DataFrame(
        {"domain": ["books", "pans"] * 2, "text": ["gripping", "sturdy", "dull", "flimsy"]}
    )
    gripping, sturdy, dull, flimsy = model.transform(words).argmax(axis=1)
    assert set(model.pivots_) == {"good", "great", "bad", "awful"}
    assert gripping == sturdy != dull == flimsy


def test_features_are_the_mean_topic_of_a_documents_tokens():
    model = Indexing(text="text", target="pans", n_topics=2, random_state=0).fit(REVIEWS)
    texts = pd.DataFrame({"text": ["good", "rusty", "good rusty rusty", ""]})
    good, rusty, both, empty = model.transform(texts)
    np.testing.assert_allclose(both, (good + 2 * rusty) / 3, rtol=1e-6)
    np.testing.assert_allclose(empty, 0.5, atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_documents_made_only_of_target_words_are_classified(n_classes):
    split = Indexing.simulate(random_state=1, n_documents=120, n_words=90, n_classes=n_classes)
    model = Indexing(**split.arguments, random_state=0).fit(split.X, split.y)
    new = split.X_test.drop(columns="domain") * split.truth["only_in_target"]
    assert model.score(new, split.y_test) > 0.95


def test_labels_keep_the_topics_from_a_stronger_theme_of_the_target():
    rng = np.random.default_rng(0)
    labels, theme = rng.choice([-1, 1], size=(2, 1200))
    target, signs = np.arange(1200) >= 600, np.repeat([-1, 1], 5)
    shared = 1 + 0.3 * np.outer(labels, signs)
    own = target[:, None] * (1 + np.hstack([0.6 * np.outer(labels, signs), np.outer(theme, signs)]))
    counts = rng.poisson(2 * np.hstack([shared, own]))
    y = np.where(target, np.nan, labels)
    indexing, bridge = (
        kind(target=True, random_state=0).fit(counts, y, domains=target)
        for kind in (Indexing, bt.TopicBridgedLDA)
    )
    test = counts[target], labels[target]
    assert 1 - indexing.score(*test) < (1 - bridge.score(*test)) / 2
    assert list(indexing.transfer_report().sources.index) == [False]


@pytest.mark.parametrize(
    ("pivots", "message"),
    [(["good", "Bad"], "'Bad'.*not in the vocabulary"), (["good"], "pivots"), ("good", "pivots")],
)
def test_bad_pivots_are_named(pivots, message):
    with pytest.raises(ValueError, match=message):
        Indexing(text="text", pivots=pivots).fit(REVIEWS)
