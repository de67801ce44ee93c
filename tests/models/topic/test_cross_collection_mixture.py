import numpy as np
import pytest

import bayes_transfer as bt
from tests.topics import at_a_prior_draw, nearest


def test_the_likelihood_sums_over_background_themes_and_versions():
    X = bt.CrossCollectionMixture.simulate(random_state=0, n_documents=3, n_tokens=5).X
    model = bt.CrossCollectionMixture(n_topics=2, background=0.3, common=0.6).build(X)
    values, terms = at_a_prior_draw(model)
    counts, expected = X.drop(columns="domain").to_numpy(), 0
    pooled = (counts.sum(axis=0) + 0.1) / (counts.sum(axis=0) + 0.1).sum()
    for i, w in zip(*counts.nonzero(), strict=True):
        ways = [0.3 * pooled[w]]
        for k, weight in enumerate(0.7 * values["theta"][i]):
            ways += [weight * 0.6 * values["phi"][k, w], weight * 0.4 * values["psi"][i // 3, k, w]]
        expected += counts[i, w] * np.log(sum(ways))
    assert terms["words"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_each_collections_jargon_appears_under_its_theme(seed):
    split = bt.CrossCollectionMixture.simulate(random_state=seed, n_documents=80)
    model = bt.CrossCollectionMixture(n_topics=3, random_state=0).fit(split.X)
    themes, truth = nearest(split.truth["phi"], model.components_), split.truth["psi"]
    assert len(set(themes)) == 3
    for domain, jargon in zip(model.domains_, truth, strict=True):
        for table in (model.specific_words(domain, 2), model.distinctive_words(2, domain)):
            words = np.vectorize(list(model.vocabulary_).index)(table.loc[themes])
            assert nearest(np.eye(54)[words].sum(axis=1), jargon).tolist() == [0, 1, 2]


def test_arviz_and_perplexity_use_each_domains_own_table():
    split = bt.CrossCollectionMixture.simulate(random_state=0)
    model = bt.CrossCollectionMixture(n_topics=3, random_state=0).fit(split.X)
    tree = model.to_arviz(draws=2)
    draw = tree["posterior"].to_dataset().isel(chain=0, draw=0)
    graph = model.model_
    given = {each: draw[each.name].to_numpy().astype(float) for each in graph.free_RVs}
    expected = graph["words"].eval(given, mode="FAST_COMPILE")
    assert tree["log_likelihood"]["y"][0, 0].sum() == pytest.approx(expected, rel=1e-5)
    misplaced = split.X_test.assign(domain="source 1")
    assert model.perplexity(split.X_test) < model.perplexity(misplaced)
