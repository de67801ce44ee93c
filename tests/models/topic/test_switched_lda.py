import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import jensenshannon

import bayes_transfer as bt
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.unlabelled.correlation import match_topics
from tests.topics import at_a_prior_draw, nearest


@pytest.mark.parametrize("layout", ["joint", "dual"])
def test_the_likelihood_sums_over_every_switch_and_topic(layout):
    X = bt.SwitchedLDA.simulate(random_state=0, n_domains=3, n_documents=2, n_tokens=4).X
    sizes = {"n_topics": 2} | ({"n_specific": 3} if layout == "joint" else {})
    values, terms = at_a_prior_draw(bt.SwitchedLDA(layout=layout, **sizes).build(X))
    counts, expected = X.drop(columns="domain").to_numpy(), 0
    for i, w in zip(*counts.nonzero(), strict=True):
        psi, s = values["psi"], values["s"][i]
        borrowed = values["phi"] if layout == "joint" else np.vstack(np.delete(psi, i // 2, 0))
        ways = [s * p * topic[w] for p, topic in zip(values["theta"][i], borrowed, strict=True)]
        ways += [(1 - s) * p * psi[i // 2, k, w] for k, p in enumerate(values["theta_own"][i])]
        expected += counts[i, w] * np.log(sum(ways))
    assert terms["words"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_topic_of_the_target_alone_lands_in_its_block(seed):
    split = bt.JointMixtureModel.simulate(random_state=seed, n_documents=100)
    model = bt.JointMixtureModel(**split.arguments, n_topics=3, n_specific=2, random_state=0)
    found = nearest(split.truth["phi"], model.fit(split.X).components_)
    homes = np.array(["source 1", "target", "(shared)"])[split.truth["home"]]
    assert model.topic_domains_[found].tolist() == homes.tolist()
    assert (model.transform(split.X_test)[:, model.topic_domains_ == "source 1"] == 0).all()


def test_source_documents_on_the_targets_themes_borrow_more():
    split = bt.DualLDA.simulate(random_state=0, n_topics=1, n_specific=2, n_documents=100)
    phi, rng = split.truth["phi"], np.random.default_rng(0)
    X = split.X.copy()
    X.iloc[:10, 1:] = rng.multinomial(40, phi[-1], 10)
    shares = bt.DualLDA(**split.arguments, n_topics=3, random_state=0).fit(X).borrowed_share(X)
    assert shares[:10].min() > 0.5 > np.median(shares[10:100])


def test_dual_lda_pools_its_sources_and_a_new_domain_may_use_any_topic():
    split = bt.DualLDA.simulate(random_state=0, n_domains=3, n_documents=60)
    model = bt.DualLDA(**split.arguments, new_domains="allow", random_state=0).fit(split.X)
    assert model.topic_domains_.tolist() == ["(sources)"] * 10 + ["target"] * 10
    elsewhere = split.X_test.assign(domain="elsewhere")
    assert model.perplexity(elsewhere) == pytest.approx(model.perplexity(split.X_test), rel=0.1)
    assert (model.borrowed_share(elsewhere) == 1).all()


@pytest.mark.parametrize("kind", [bt.JointMixtureModel, bt.DualLDA, bt.DistinctTopicModel])
def test_with_one_domain_it_is_lda(kind):
    X = kind.simulate(random_state=0).X.drop(columns="domain")
    model = kind(n_topics=7, random_state=0).fit(X)
    assert {each.name for each in model.model_.free_RVs} == {"phi", "theta"}
    assert model.transform(X).shape == (len(X), 7)
    assert "one domain" in model.transfer_report().summary


def test_specific_topics_are_matched_by_the_shared_topics_that_they_go_with():
    owners, domain = np.repeat([-1, 0, 1], [4, 2, 2]), np.repeat([0, 1], 20)
    theta = np.random.default_rng(0).uniform(0.01, 0.05, (40, 8))
    for (side, kind), own in zip(itertools.product((0, 1), repeat=2), (4, 5, 7, 6), strict=True):
        theta[20 * side + kind : 20 * side + 20 : 2, [kind, own]] = 1
    corpus = Corpus.unlabelled(sparse.csr_matrix(np.ones((40, 2))), domain)
    matches = match_topics(corpus, theta, owners, ["a", "b"])
    assert matches["match"].to_dict() == {4: 7, 5: 6, 6: 5, 7: 4}
    first, second = (
        [jensenshannon(theta[domain == d, own], theta[domain == d, k]) ** 2 for k in range(4)]
        for d, own in ((0, 4), (1, 7))
    )
    assert matches.loc[4, "correlation"] == pytest.approx(np.corrcoef(first, second)[0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "both"}, "layout must be"),
        ({"layout": "dual", "n_specific": 3}, "leave n_specific unset"),
        ({"n_specific": 0}, "n_specific must be"),
        ({"n_specific": 1500}, "3,010 topics in all"),
        ({"eta": 0}, "eta must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bt.SwitchedLDA(**options).fit(bt.SwitchedLDA.simulate(random_state=0).X)


def test_a_domain_whose_documents_are_empty_is_treated_as_new():
    split = bt.SwitchedLDA.simulate(random_state=0)
    silent = (split.X.head(2).drop(columns="domain") * 0).assign(domain="silent")
    model = bt.SwitchedLDA(**split.arguments, random_state=0).fit(pd.concat([split.X, silent]))
    assert (model.transform(split.X_test.assign(domain="silent")) > 0).all()
    assert "silent" not in set(model.topic_summary()["main domain"])
