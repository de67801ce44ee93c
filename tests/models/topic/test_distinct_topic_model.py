import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from tests.topics import at_a_prior_draw, nearest


def test_its_terms_sum_over_every_topic_and_every_word_shown_to_the_reader():
    X = bt.DistinctTopicModel.simulate(random_state=0, n_documents=3, n_tokens=4).X
    model = bt.DistinctTopicModel(n_topics=2, n_specific=2, repulsion=0.5).build(X)
    values, terms = at_a_prior_draw(model)
    phi, psi, reader = (values[name] for name in ("phi", "psi", "reader"))
    counts = X.drop(columns="domain").to_numpy()
    words = sum(
        counts[i] @ np.log(values["theta"][i] @ np.vstack([phi, psi[i // 3]])) for i in range(6)
    )
    shared = sum(0.3 * 24 * np.log(topic @ reader[:, 0]) for topic in phi)
    own = sum(12 * np.log(psi[d, k] @ reader[:, 1 + 2 * d + k]) for d, k in np.ndindex(2, 2))
    assert terms == pytest.approx({"words": words, "told_apart": 0.5 / 4 * (shared + own)})


def test_surplus_specific_topics_repeat_others_less_at_no_worse_perplexity():
    rows = []
    for seed in range(6):
        split = bt.DistinctTopicModel.simulate(random_state=seed)
        for kind in (bt.DistinctTopicModel, bt.JointMixtureModel):
            model = kind(**split.arguments, n_topics=3, n_specific=4, random_state=0).fit(split.X)
            similarity = model.topic_summary()["similarity"].iloc[3:].mean()
            rows.append({"similarity": similarity, "perplexity": model.perplexity(split.X_test)})
    gaps = pd.DataFrame(rows[::2]) - pd.DataFrame(rows[1::2])
    assert gaps["similarity"].mean() < -3 * gaps["similarity"].sem()
    assert gaps["perplexity"].mean() < 3 * gaps["perplexity"].sem()


@pytest.mark.parametrize("repulsion", [0, 0.2])
def test_planted_topics_are_found_in_their_own_blocks(repulsion):
    split = bt.DistinctTopicModel.simulate(random_state=0, n_documents=100)
    model = bt.DistinctTopicModel(n_topics=3, n_specific=2, repulsion=repulsion, random_state=0)
    found = nearest(split.truth["phi"], model.fit(split.X).components_)
    homes = np.array(["source 1", "target", "(shared)"])[split.truth["home"]]
    assert model.topic_domains_[found].tolist() == homes.tolist()
    assert len(set(found)) == 7
