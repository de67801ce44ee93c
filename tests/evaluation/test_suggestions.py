import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayes_transfer as bt


@pytest.mark.parametrize("name", bt.catalogue().index)
def test_each_model_is_suggested_for_its_own_simulated_data(name):
    split = getattr(bt, name).simulate(random_state=0)
    assert name in bt.suggest(split.X, split.y, **split.arguments).index


def test_the_outcome_decides_among_the_models_for_a_table(make_sites):
    X, y = make_sites()

    def names(*outcome, **options):
        return bt.suggest(X, *outcome, target="t", **options).index.tolist()

    assert names(y) == ["HierarchicalRegressor", "PosteriorAsPrior", "RBFMultiTaskRegressor"]
    assert names((y > 0) * 1, family="binomial") == [names(y)[0], names(y)[2]]
    assert names(y > 0)[:2] == ["HierarchicalClassifier", "HierarchicalNaiveBayes"]
    assert not {"DAP", *names(y)} & set(names(y > 0))
    assert names() == ["BetaProcessFactorAnalysis"]


def test_prose_is_recognised_and_a_short_category_is_not():
    X = pd.DataFrame(
        {"domain": ["a", "b"] * 5, "note": [f"one of many notes, {i}" for i in range(10)]}
    )
    found = bt.suggest(X, [0, 1] * 5, target="a")
    assert found.index[0] == "TopicBridgedLDA"
    assert found["options"].tolist() == [{"text": "note"}] * len(found)
    assert "TopicBridgedLDA" not in bt.suggest(X.assign(note="red"), [0, 1] * 5, target="a").index


def test_only_counts_are_taken_for_text():
    counts, domains = sparse.csr_matrix(np.eye(4)), list("aabb")
    assert "HDP" in bt.suggest(counts, domains=domains).index
    assert bt.suggest(counts / -2, [0, 1, 0, 1], domains=domains).index.tolist() == [
        "HierarchicalClassifier"
    ]
