import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, stats

import bayes_transfer as bt
from bayes_transfer.blocks.word_maps import read_word_map
from bayes_transfer.models.topic.differential_topics import differential_topics


def test_the_density_is_that_of_the_equations():
    rng, words = np.random.default_rng(0), pd.Index(list("abcd"))
    counts, domain = rng.poisson(2, (3, 4)), np.array([1, 0, 1])
    given = [{}, {"a": {"b": 1, "c": 3}, "b": ["a", "d"], "c": "unknown"}]
    maps = [read_word_map(each, words, "name") for each in given]
    P = np.array([np.eye(4), [[0, 0.25, 0.75, 0], [0.5, 0, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]]])
    model = differential_topics(
        sparse.csr_matrix(counts), domain, domains=[0, 1], words=words, maps=maps, n_topics=2
    )
    phi, psi = rng.dirichlet([1] * 4, 2), rng.dirichlet([1] * 4, (2, 2))
    pi, theta, closeness = rng.dirichlet([1, 1], 2), rng.dirichlet([1, 1], 3), np.array([0.4, 3])
    base = 4 * (0.5 + closeness[:, None]) * phi @ P + 0.02
    expected = (
        stats.dirichlet([0.1] * 4).logpdf(phi.T).sum()
        + stats.lognorm(1).logpdf(closeness).sum()
        + sum(stats.dirichlet(base[at]).logpdf(psi[at]) for at in np.ndindex(2, 2))
        + sum(stats.dirichlet(0.3 * pi[d] + 0.02).logpdf(theta[i]) for i, d in enumerate(domain))
        + (counts * np.log(np.einsum("ik,ikw->iw", theta, psi[domain]))).sum()
    )
    point = {"phi": phi, "closeness": closeness, "psi": psi, "pi": pi, "theta": theta}
    logp = remove_value_transforms(model).compile_logp(mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_drifting_topic_has_the_lowest_kappa(seed):
    split = bt.DifferentialTopicModel.simulate(random_state=seed, n_documents=60)
    model = bt.DifferentialTopicModel(**split.arguments, n_topics=3, random_state=seed)
    drifting = (model.fit(split.X).components_ @ split.truth["phi"][0]).argmax()
    assert model.concentrations_.idxmin() == model.drift_.idxmax() == drifting


def test_a_map_of_synonyms_aligns_topics_across_disjoint_vocabularies(tmp_path):
    split = bt.DifferentialTopicModel.simulate(random_state=0)
    words, in_target = split.X.columns[1:], split.X["domain"] == "target"
    synonyms = dict(zip(words, "other " + words, strict=True))
    X = pd.concat([split.X[~in_target], split.X[in_target].rename(columns=synonyms)]).fillna(0)
    model = bt.DifferentialTopicModel(n_topics=3, word_maps={"target": synonyms}, random_state=0)
    model.fit(X).save(tmp_path / "model.bt")
    model = bt.load(tmp_path / "model.bt")
    in_source, translated = (
        model.topics("source 1")[words],
        model.topics("target")["other " + words],
    )
    overlap = np.sqrt(in_source.to_numpy()) @ np.sqrt(translated.to_numpy()).T
    np.testing.assert_array_equal(overlap.argmax(axis=1), range(3))
    assert overlap.diagonal().min() > 0.7


@pytest.mark.parametrize(
    ("word_maps", "message"),
    [
        ({"targte": {"word0": "word1"}}, "closest known"),
        ({"word0": "word1"}, "from domains to dicts"),
        ({"target": {"Word0": "word1"}}, "no pair of words"),
        ({"target": {"word0": {"word1": -1}}}, "0 or more"),
    ],
)
def test_a_faulty_map_is_refused(word_maps, message):
    with pytest.raises(ValueError, match=message):
        bt.DifferentialTopicModel(word_maps=word_maps).fit(bt.DifferentialTopicModel.simulate().X)
