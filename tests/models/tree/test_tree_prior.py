import numpy as np
import pytest

import bayes_transfer as bt


@pytest.fixture(scope="module")
def split():
    return bt.TreePriorClassifier.simulate(random_state=0, n_families=5, n_rows=40)


def fit(split, **options):
    options = split.arguments | {"inference": "advi", "random_state": 0} | options
    return bt.TreePriorClassifier(**options).fit(split.X, split.y)


def test_summing_out_the_steps_leaves_the_covariance_of_common_ancestors():
    split = bt.TreePriorClassifier.simulate(random_state=0)
    tree = split.options["tree"] | {"family 1": "a", "family 2": "a", "family 3": "b"}
    model = bt.TreePriorClassifier(**split.arguments | {"tree": tree}).build(split.X, split.y)
    given = {"family_scale": 0.7, "class_scale": 0.2, "weights_raw": np.eye(9)}
    root = model["weights"].eval({model[k]: v for k, v in given.items()}, mode="FAST_COMPILE")
    above = [{tree[name], tree[tree[name]]} for name in model.coords["class"]]
    expected = [[0.7**2 * len(one & other) for other in above] for one in above]
    np.testing.assert_allclose(root @ root.T, expected + 0.2**2 * np.eye(9), atol=1e-9)


def test_rare_classes_gain_from_the_true_tree_and_lose_that_under_a_shuffled_one(split):
    tree = split.options["tree"]
    rare = sorted(set(split.y_test))
    shuffled = tree | dict(zip(rare, np.roll([tree[name] for name in rare], 1), strict=True))
    true, flat, wrong = (
        fit(split, **options).predict(split.X_test) == split.y_test
        for options in ({}, {"tree": None, "n_families": 1}, {"tree": shuffled})
    )
    gain = true.astype(float) - flat
    assert gain.mean() > 2 * gain.sem()
    assert wrong.mean() < flat.mean()


def test_a_learned_tree_joins_siblings(split):
    learned, true = fit(split, tree=None, n_families=5).tree_.to_dict(), split.options["tree"]
    common = sorted(set(true) - set(split.y_test))
    siblings = [(a, b) for a in common for b in common if a < b and true[a] == true[b]]
    assert all(learned[a] == learned[b] for a, b in siblings)
    assert len({learned[name] for name in common}) > 2


@pytest.mark.parametrize(
    ("tree", "message"),
    [({"class 01": "a", "a": "class 01"}, "cycle"), ({"class 01": "a"}, "lacks.*'class 02'")],
)
def test_a_faulty_tree_is_refused_by_name(split, tree, message):
    with pytest.raises(ValueError, match=message):
        fit(split, tree=tree)
