import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt


@pytest.fixture(scope="module")
def split():
    return bt.TransferHLDA.simulate(random_state=1, n_documents=100, n_tokens=60)


@pytest.fixture(scope="module")
def model(split):
    return bt.TransferHLDA(**split.arguments, random_state=0).fit(split.X, split.y)


def test_a_new_subtopic_takes_a_spare_leaf_under_the_right_parent(split, model):
    leaf = split.truth["leaf"][-len(split.X_test) :]
    path = model.path_proba(split.X_test).idxmax(axis=1)
    assert path[leaf == 4].str.startswith("class 0 / new").mean() > 0.8
    assert (path[leaf < 4] == [f"leaf {each}" for each in leaf[leaf < 4]]).mean() > 0.8
    assert model.score(split.X_test, split.y_test) > 0.9


def test_the_likelihood_is_the_sum_over_each_documents_permitted_paths():
    split = bt.TransferHLDA.simulate(random_state=0, n_documents=4, n_tokens=5, n_target=2)
    tree = {"class 0": ["leaf 0", {"inner": ["leaf 2"]}], "class 1": ["leaf 1", "leaf 3"]}
    options = {"tree": tree, "level": 1, "n_spare": 1, "damp_repeats": False}
    built = bt.TransferHLDA(target="target", **options).build(split.X, split.y)
    rng, nodes = np.random.default_rng(0), list(built.coords["topic"])
    phi, theta = rng.dirichlet(np.ones(48), len(nodes)), rng.dirichlet(np.ones(4), 4)
    weights = rng.dirichlet(np.ones(len(built.coords["path"])))
    parents = {"leaf 0": "class 0", "leaf 2": "inner", "inner": "class 0", "leaf 1": "class 1"}
    parents |= {"leaf 3": "class 1", "class 0": "(all)", "class 1": "(all)"}
    parents |= {f"{host} / new 1": host for host in ("(all)", "class 0", "class 1", "inner")}
    expected = 0
    for counts, levels, label in zip(split.X.iloc[4:, 1:].values, theta, split.y[4:], strict=True):
        total = 0
        for end, weight in zip(built.coords["path"], weights, strict=True):
            route = [end]
            while route[0] in parents:
                route.insert(0, parents[route[0]])
            if pd.isna(label) or label in route:
                topics = phi[[nodes.index(each) for each in (route + [end] * 2)[:4]]]
                total += weight * np.prod((levels @ topics) ** counts)
        expected += np.log(total)
    point = {built["phi"]: phi, built["theta"]: theta, built["weights"]: weights}
    assert built["words"].eval(point, mode="FAST_COMPILE") == pytest.approx(expected)


def test_level_chooses_the_classes_and_finer_labels_count_as_their_ancestors(split, model):
    assert model.classes_.tolist() == ["class 0", "class 1"]
    X, leaves = split.X[:100], split.y[:100]
    assert model.score(X, leaves) > 0.9
    by_leaf = bt.TransferHLDA(**split.arguments | {"level": None}, random_state=0)
    assert by_leaf.fit(split.X, split.y).score(X, leaves) > 0.9


def test_the_plot_names_the_users_nodes_and_only_the_spare_leaves_in_use(model):
    names = {text.get_text() for text in model.plot().texts}
    assert {"class 0", "leaf 3"} <= names
    assert any(name.startswith("class 0 / new") for name in names)
    assert "(all) / new 1" not in names


def test_a_class_outside_the_tree_is_named_and_an_unlabelled_node_is_dropped(split):
    tree = {"class 0": ["leaf 0", "leaf 2"], "class 1": ["leaf 1", "unused"]}
    with pytest.raises(ValueError, match=r"lacks 1 of the classes in y: \['leaf 3'\]"):
        bt.TransferHLDA(tree=tree).build(split.X, split.y)
    built = bt.TransferHLDA(tree=tree).build(split.X, split.y.replace("leaf 3", "leaf 1"))
    assert "unused" not in built.coords["topic"]


@pytest.mark.parametrize("options", [{"tree": None}, {"n_spare": 0}, {"target": None}])
def test_it_classifies_without_a_tree_spare_leaves_or_a_target(split, options):
    y = split.y.map({f"leaf {each}": each % 2 for each in range(4)})
    arguments = {"target": "target", "tree": {"all": [0, 1]}} | options
    model = bt.TransferHLDA(**arguments, random_state=0).fit(split.X, y)
    assert model.score(split.X_test, split.y_test.str[-1].astype(int)) > 0.9


def test_target_labels_that_oppose_the_source_forbid_borrowing():
    split = bt.TransferHLDA.simulate(random_state=0, n_target=24)
    model = bt.TransferHLDA(**split.arguments, random_state=0)
    assert model.fit(split.X, split.y).transfer_report().verdict == "borrow"
    swapped = split.y.replace({"class 0": "class 1", "class 1": "class 0"})
    assert model.fit(split.X, swapped).transfer_report().verdict == "do not borrow"
