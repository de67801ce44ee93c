import numpy as np
import pytest

import bayes_transfer as bt
from tests.topics import at_a_prior_draw


@pytest.mark.parametrize("per_topic", [False, True])
def test_the_likelihood_sums_over_topics_and_versions(per_topic):
    split = bt.TauLDA.simulate(random_state=0, n_documents=2, n_tokens=4)
    model = bt.TauLDA(**split.arguments, n_topics=3, per_topic_switch=per_topic).build(split.X)
    values, terms = at_a_prior_draw(model)
    counts, (expert, lay) = split.X.drop(columns="domain").to_numpy(), values["phi"]
    s, expected = values["s"].reshape(6, -1) * np.ones(3), 0
    for i, w in zip(*counts.nonzero(), strict=True):
        versions = s[i] * expert[:, w] + (1 - s[i]) * lay[:, w]
        expected += counts[i, w] * np.log(values["theta"][i] @ versions)
    assert terms["words"] == pytest.approx(expected)


@pytest.mark.parametrize(("seed", "per_topic"), [(0, False), (1, False), (2, True)])
def test_technicality_is_tracked_and_a_lay_query_finds_expert_documents(seed, per_topic):
    split = bt.TauLDA.simulate(random_state=seed, n_documents=60)
    model = bt.TauLDA(**split.arguments, n_topics=3, per_topic_switch=per_topic, random_state=0)
    truth = split.truth
    found = model.fit(split.X).technicality(split.X_test)
    # Forty tokens give s with a standard error of at most 0.08.
    assert np.abs(found - truth["s"][-60:]).mean() < 0.1
    queries = split.X_test.head(3).assign(domain="source 2")
    queries.iloc[:, 1:] = np.random.default_rng(0).multinomial(20, truth["phi"][1])
    retrieved = (model.transform(queries) @ model.transform(split.X.head(60)).T).argmax(axis=1)
    assert truth["theta"][retrieved].argmax(axis=1).tolist() == [0, 1, 2]
    expert, lay = (set(model.version_words(each, 3).stack()) for each in ("expert", "lay"))
    assert not expert & lay
    assert set(model.top_words(1, "source 1")[1]) <= expert


def test_by_default_the_sources_are_expert_and_the_target_lay():
    X = bt.TauLDA.simulate(random_state=0).X
    model = bt.TauLDA(target="source 2", n_topics=3, random_state=0).fit(X.head(60))
    table = model.transfer_report().tables["Domains"]["technicality"]
    assert table["source 1"] > 0.5 > table["source 2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say which domains"),
        ({"expert": "source 1", "lay": ["source 1"]}, "both expert and lay"),
        ({"expert": "sauce 1"}, "closest known"),
    ],
)
def test_doubtful_marks_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bt.TauLDA(**options).fit(bt.TauLDA.simulate(random_state=0).X)
