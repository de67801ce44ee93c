import pickle

import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats
from sklearn.naive_bayes import MultinomialNB

import bayes_transfer as bt
from bayes_transfer.models.topic.topic_bridged_lda import topic_bridged_lda

simulate = bt.TopicBridgedLDA.simulate


def fitted(split, kind=bt.TopicBridgedLDA, y=None, **options):
    model = kind(**split.arguments, random_state=0, **options)
    return model.fit(split.X, split.y if y is None else y)


def two_splits(rng, first, second, strengths, n_tokens=60):
    """Counts in which each of two binary traits tilts ten words of its own."""
    signs = np.repeat([-1, 1], 5)
    tilts = [
        np.outer(2 * t - 1, signs) * s for t, s in zip((first, second), strengths, strict=True)
    ]
    return rng.multinomial(n_tokens, (1 + np.hstack(tilts)) / 20)


def test_the_density_is_that_of_the_equations():
    rng = np.random.default_rng(0)
    free, labelled = rng.poisson(2, (3, 4)), rng.poisson(2, (2, 4))
    must, cannot = rng.poisson(1, (2, 3, 3))
    model = topic_bridged_lda(
        sparse.csr_matrix(free),
        words=list("abcd"),
        n_topics=3,
        labelled=(sparse.csr_matrix(labelled), np.array([[1, 2], [0, 2]])),
        links=(must, cannot),
    )
    phi, theta, own = (rng.dirichlet([1] * size, rows) for rows, size in [(3, 4), (3, 3), (2, 2)])
    expected = (
        stats.dirichlet([0.3] * 4).logpdf(phi.T).sum()
        + stats.dirichlet([0.5] * 3).logpdf(theta.T).sum()
        + stats.dirichlet([0.5] * 2).logpdf(own.T).sum()
        + (free * np.log(theta @ phi)).sum()
        + (labelled * np.log([own[0] @ phi[[1, 2]], own[1] @ phi[[0, 2]]])).sum()
        + (must * np.log(theta @ theta.T) + cannot * np.log(1 - theta @ theta.T)).sum()
    )
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp({"phi": phi, "theta": theta, "theta_labelled": own}) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", [bt.TopicBridgedLDA, bt.TopicBridgedPLSA])
def test_documents_made_only_of_target_words_are_classified(kind, n_classes):
    split = simulate(random_state=1, n_documents=120, n_words=90, n_classes=n_classes)
    new = split.X_test.drop(columns="domain") * split.truth["only_in_target"]
    source = split.y.notna()
    baseline = MultinomialNB().fit(split.X[source].drop(columns="domain"), split.y[source])
    assert baseline.score(new, split.y_test) < 1 / n_classes + 0.15
    model = fitted(split, kind)
    assert model.score(new, split.y_test) > 0.95
    assert model.transfer_report().verdict == "cannot tell"


def test_the_bridge_is_set_aside_where_it_drifts_to_another_theme():
    rng = np.random.default_rng(0)
    labels, theme = rng.integers(2, size=(2, 1200))
    target = np.arange(1200) >= 600
    # Only the target has the theme, and there it outweighs the classes.
    counts = two_splits(rng, labels, np.where(target, theme, 0.5), (0.3, 0.95))
    y = np.where(target, np.nan, labels)
    checked, bare = (
        bt.TopicBridgedLDA(target=True, check_bridge=check, random_state=0).fit(
            counts, y, domains=target
        )
        for check in (True, False)
    )
    assert not checked.bridge_check_.kept
    assert "set aside" in str(checked.transfer_report())
    assert bare.score(counts[target], labels[target]) < 0.6
    assert checked.score(counts[target], labels[target]) > 0.75


def test_a_bridge_that_drifts_for_one_pair_of_classes_still_serves_the_third():
    rng = np.random.default_rng(0)
    labels, theme = rng.integers(3, size=1800), rng.integers(2, size=1800)
    target, third = np.arange(1800) >= 900, labels == 2
    pair = two_splits(rng, labels % 2, np.where(target, theme, 0.5), (0.3, 0.95)) * ~third[:, None]
    # The third class has a word in each domain alone, and a rare one in both.
    own = rng.poisson(np.c_[8 * ~target, 8 * target, np.full(1800, 0.7)]) * third[:, None]
    counts, y = np.c_[pair, own], np.where(target, np.nan, labels)
    model = bt.TopicBridgedLDA(target=True, random_state=0).fit(counts, y, domains=target)
    assert model.bridge_check_.confused == ((0, 1),)
    assert "naive Bayes decides among [0.0, 1.0]" in model.transfer_report().notes[0]
    assert model.score(counts[target & ~third], labels[target & ~third]) > 0.75
    assert model.score(counts[target & third], labels[target & third]) > 0.95


def test_the_report_is_the_same_whether_or_not_it_reuses_the_fits_scores():
    model = fitted(simulate(random_state=0, n_target=10))
    copied = pickle.loads(pickle.dumps(model))
    assert copied.transfer_report().gain == model.transfer_report().gain


@pytest.mark.parametrize("linked", [0, 1])
def test_links_decide_which_of_two_crossed_splits_is_found(linked):
    rng = np.random.default_rng(0)
    traits = rng.integers(2, size=(2, 300))
    counts = two_splits(rng, *traits, (0.8, 0.8))
    y = np.where(np.arange(300) < 150, traits[linked], np.nan)
    weights = bt.TopicBridgedPLSA(random_state=0).fit(counts, y).transform(counts[150:])
    strengths = abs(np.corrcoef(weights[:, 0], traits[:, 150:])[0, 1:])
    assert strengths[linked] > 0.8 > 0.4 > strengths[1 - linked]


def test_target_texts_never_change_the_topics_of_lda_features():
    X = pd.DataFrame({"text": ["cat dog", "tax law", "dog cat"] * 3, "domain": list("aaaaaabbb")})
    other = X.assign(text=X["text"].mask(X["domain"] == "b", "cat law zebra"))
    one, two = (
        bt.LDAFeatures(text="text", target="b", n_topics=2, random_state=0).fit(each)
        for each in (X, other)
    )
    np.testing.assert_array_equal(one.components_, two.components_)


@pytest.mark.parametrize("n_topics", [3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_corpus_converges(seed, n_topics):
    counts = simulate(random_state=seed, n_documents=3, n_tokens=4).X.drop(columns="domain")
    assert bt.LDAFeatures(n_topics=n_topics, random_state=seed).fit(counts).diagnostics().ok


def test_without_labels_it_is_lda():
    counts = simulate(random_state=0).X.drop(columns="domain").to_numpy()
    model = bt.TopicBridgedLDA(n_topics=4, random_state=0).fit(counts)
    textbook = bt.LDAFeatures(n_topics=4, alpha=0.1, eta=0.01, random_state=0).fit(counts)
    np.testing.assert_array_equal(model.components_, textbook.components_)
    with pytest.raises(ValueError, match="without labels"):
        model.predict(counts)


def test_labels_confine_documents_to_their_classes_topics_and_the_background():
    split = simulate(random_state=0)
    model = fitted(split, topics_per_class=2, n_background=1)
    assert model.components_.shape == (5, 60)
    assert model.idata_["variational"]["theta_labelled"].shape == (40, 3)
    assert model.score(split.X_test, split.y_test) > 0.9
    with pytest.raises(ValueError, match="2 classes × topics_per_class"):
        fitted(split, n_topics=5)


@pytest.mark.parametrize(("swap", "verdict"), [(False, "borrow"), (True, "do not borrow")])
def test_target_labels_give_a_verdict_and_overrule_a_reversed_source(swap, verdict):
    split = simulate(random_state=0, n_target=16)
    swapped = split.y.map({"class 0": "class 1", "class 1": "class 0"})
    model = fitted(split, y=split.y.mask(swap & (split.X["domain"] != "target"), swapped))
    report = model.transfer_report()
    assert report.verdict == verdict
    assert (report.borrowed_rows < 1) == swap
    assert model.score(split.X_test, split.y_test) > 0.9


def test_a_good_source_ranks_above_a_reversed_one():
    split = simulate(random_state=0, n_target=12)
    bad = split.y.index < 20
    X = split.X.assign(domain=split.X["domain"].mask(bad, "bad"))
    y = split.y.mask(bad, split.y.map({"class 0": "class 1", "class 1": "class 0"}))
    relevance = bt.TopicBridgedLDA(target="target").fit(X, y).transfer_report().sources["relevance"]
    assert relevance["source 1"] > 0.9 > 0.1 > relevance["bad"]
