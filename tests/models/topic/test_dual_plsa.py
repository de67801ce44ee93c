import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.classifiers.concepts import Concepts
from bayes_transfer.models.topic.dual_plsa import dual_plsa

simulate = bt.DualPLSA.simulate
FAMILY = [bt.DualPLSA, bt.CollaborativeDualPLSA, bt.HIDC]
SHARED, TARGET_ONLY, FLIPPED = 0, 2, 3


def fitted(split, kind, **options):
    return kind(**split.arguments, random_state=0, **options).fit(split.X, split.y)


def only(split, theme):
    return split.X_test.drop(columns="domain") * (split.truth["theme"] == theme)


def test_the_density_sums_over_every_class_and_concept_of_a_token():
    rng = np.random.default_rng(0)
    counts, domain, labels = rng.poisson(2, (5, 4)), [0, 0, 1, 1, 0], [1, 1, -1, 0, -1]
    data = Corpus(sparse.csr_matrix(counts), np.array(domain), np.array(labels))
    model = dual_plsa(data, Concepts(1, 1, 2), domains=list("st"), words=list("abcd"), n_topics=2)
    shapes = {"A": (2, 2), "B": (2, 2, 2), "phi": (2, 4), "psi": (2, 3, 4), "theta": (2, 2)}
    point = {name: rng.dirichlet([1] * shape[-1], shape[:-1]) for name, shape in shapes.items()}
    A, B, phi, psi, theta = point.values()
    expected = sum(
        stats.dirichlet([prior] * each.shape[-1]).logpdf(each.reshape(-1, each.shape[-1]).T).sum()
        for each, prior in zip(point.values(), [1, 1, 0.1, 0.1, 0.5], strict=True)
    )
    for row, d, classes in zip(
        counts, domain, [[0, 1], [0, 1], theta[0], [1, 0], theta[1]], strict=True
    ):
        concepts = [phi[0], (phi[1] + psi[d, 0]) / 2, psi[d, 1], psi[d, 2]]
        weights = np.hstack([A, B[d]]) / 2
        words = sum(classes[c] * weights[c, k] * concepts[k] for c, k in np.ndindex(2, 4))
        expected += row @ np.log(words)
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", FAMILY)
def test_documents_made_only_of_target_words_are_classified(kind, n_classes):
    split = simulate(random_state=1, n_documents=120, n_words=48, n_classes=n_classes)
    assert fitted(split, kind).score(only(split, TARGET_ONLY), split.y_test) > 0.95


def test_only_collaborative_concepts_give_a_class_other_words_in_each_domain():
    split = simulate(random_state=0, n_documents=120)
    plain, collaborative = (fitted(split, kind) for kind in FAMILY[:2])
    assert plain.top_words(6, "target").equals(plain.top_words(6, "source 1"))
    source, target = (
        collaborative.topics(domain).loc[:, split.truth["theme"] == TARGET_ONLY].sum(axis=1)
        for domain in ("source 1", "target")
    )
    assert (source < 0.05).all()
    assert (target > 0.4).all()


def test_a_theme_whose_class_flips_goes_to_a_distinct_concept():
    split = simulate(random_state=0, n_documents=120, n_tokens=60, flipped=0.2)
    # The domains differ in 60% of their tokens, so that share of the concepts is made distinct.
    model = fitted(split, bt.HIDC, n_identical=4, n_homogeneous=0, n_distinct=6)
    by_theme = model.concept_words().groupby(split.truth["theme"]).sum()
    distinct = by_theme["distinct"] / by_theme.sum(axis=1)
    assert by_theme.sum(axis=None) == pytest.approx(1)
    assert distinct[FLIPPED] > 0.5 > 0.2 > distinct[SHARED]


def test_a_large_source_does_not_overrule_the_target_on_a_flipped_theme():
    split = simulate(random_state=0, n_documents=300, n_tokens=60, flipped=0.2)
    X, y = split.X.iloc[:330], split.y.iloc[:330]
    plain, hidc = (
        kind(target="target", random_state=0).fit(X, y).score(only(split, FLIPPED), split.y_test)
        for kind in (bt.DualPLSA, bt.HIDC)
    )
    assert hidc > 0.9 > 0.1 > plain


@pytest.mark.parametrize("kind", FAMILY)
def test_without_labels_it_clusters_the_documents(kind):
    split = simulate(random_state=0)
    model = kind(target="target", n_topics=2, random_state=0).fit(split.X)
    agreement = np.mean((model.transform(split.X_test)[:, 0] > 0.5) == (split.y_test == "class 0"))
    assert max(agreement, 1 - agreement) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": 5}, "one topic for each of the 2 classes"),
        ({"n_identical": 0, "n_distinct": 4}, "n_identical \\+ n_homogeneous"),
        ({"n_distinct": -1}, "n_distinct"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(simulate(random_state=0), bt.DualPLSA, **options)
