from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.models.topic.cross_domain_topic_learning import cross_domain_topic_learning

Model = bt.CrossDomainTopicLearning


@pytest.fixture(scope="module")
def split():
    return Model.simulate(random_state=1, n_authors=45, n_links=120)


@pytest.fixture(scope="module")
def model(split):
    return Model(**split.arguments, random_state=0).fit(split.X)


def test_the_likelihood_sums_over_topics_and_switches():
    rng, field, pairs = np.random.default_rng(0), np.array([0, 0, 1, 1]), np.array([[0, 2], [1, 2]])
    solo, joint = rng.poisson(1, (4, 3)), rng.poisson(2, (2, 3))
    non_links = sparse.csr_matrix(([0.5], ([0], [3])), (4, 4))
    built = cross_domain_topic_learning(
        solo, field, joint, pairs, non_links, words=range(3), n_topics=2
    )
    phi = rng.dirichlet(np.ones(3), (3, 2))
    theta, joint_theta = rng.dirichlet(np.ones(2), 4), rng.dirichlet(np.ones(2), 2)
    B, s = rng.random((2, 2)), rng.random(2)

    def link(a, b):
        return sum(theta[a, k] * theta[b, m] * B[k, m] for k, m in product(range(2), repeat=2))

    own = [sum(theta[a, k] * phi[field[a], k] for k in range(2)) for a in range(4)]
    expected = (solo * np.log(own)).sum() + 0.5 * np.log(1 - link(0, 3))
    for i, (a, b) in enumerate(pairs):
        chances = s[i] * joint_theta[i] @ phi[2] + (1 - s[i]) * (own[a] + own[b]) / 2
        expected += joint[i] @ np.log(chances) + np.log(link(a, b))
    values = {"phi": phi, "theta": theta, "joint_theta": joint_theta, "B": B, "s": s}
    point = {built[name]: value for name, value in values.items()}
    assert sum(built.potentials).eval(point, mode="FAST_COMPILE") == pytest.approx(expected)


@pytest.mark.parametrize(("domain", "shift"), [("target", 1), ("source", -1)])
def test_unseen_pairs_of_collaborating_topics_rank_first(split, model, domain, shift):
    topic, authors = split.truth["topic"], split.X.loc[split.X["domain"] == domain, "author"]
    suited = [
        topic[model.recommend(author, 3, domain).index] == (topic[author] + shift) % 3
        for author in authors.unique()
    ]
    assert np.mean(suited) > 0.9


def test_each_planted_topic_is_found_in_its_own_field(split, model):
    for field, planted in zip(("source", "target"), split.truth["phi"], strict=True):
        owner = {f"word{word}": topic for word, topic in enumerate(planted.argmax(axis=0))}
        best = model.top_words(3).loc[field].map(owner.get)
        assert sorted(best.to_numpy().tolist()) == [[0] * 3, [1] * 3, [2] * 3]


def test_the_verdict_follows_whether_topics_guide_the_choice_of_partner(model):
    assert model.transfer_report().verdict == "borrow"
    split = Model.simulate(relatedness=0, random_state=1, n_authors=45, n_links=120)
    unrelated = Model(**split.arguments, random_state=0).fit(split.X)
    assert unrelated.transfer_report().verdict != "borrow"


@pytest.mark.parametrize("author", ["author 50", "a newcomer"])
def test_the_chances_of_every_partner_and_of_a_new_one_sum_to_1(model, author):
    partners = [*(f"author {each}" for each in range(45)), "unheard of", None]
    density = model.log_density(pd.DataFrame({"author": author, "partner": partners}))
    assert np.exp(density[:-1]).sum() == pytest.approx(1)
    assert np.isnan(density[-1])


def test_past_partners_are_left_out_from_either_side(split, model):
    author, partner = split.X[["author", "partner"]].iloc[-1]
    assert partner not in model.recommend(author, 99).index
    assert author not in model.recommend(partner, 99, "source").index
    assert partner in model.recommend(author, 99, exclude_seen=False).index


def test_doubtful_authors_and_fields_are_refused(split, model):
    with pytest.raises(ValueError, match="not a known author of that field"):
        model.recommend("author 0")
    with pytest.raises(ValueError, match=r"'author 50' .* only in the author's own field"):
        Model(**split.arguments).fit(split.X.replace({"partner": {"author 0": "author 50"}}))
    with pytest.raises(ValueError, match="two fields"):
        Model().fit(split.X.assign(domain=np.arange(len(split.X)) % 3))


def test_in_one_field_it_recommends_others_who_are_not_yet_partners(split):
    model = Model(n_topics=6, random_state=0).fit(split.X.drop(columns="domain"))
    author, partner = split.X[["author", "partner"]].iloc[-1]
    for one in (author, partner):
        assert not {author, partner} & set(model.recommend(one, 99).index)
    assert partner in model.recommend(author, 15, exclude_seen=False).index
    assert model.transfer_report().verdict == "cannot tell"
