import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from bayes_transfer.estimators.serialising import decode, encode
from bayes_transfer.estimators.tree_plot import MAX_NODES, draw_tree
from bayes_transfer.estimators.trees import ROOT, read_tree

PARENTS = {"cat": "mammal", "dog": "mammal", "mammal": "animal", "owl": "animal"}


@pytest.mark.parametrize(
    "given",
    [
        PARENTS,
        PARENTS | {"animal": None},
        pd.Series(PARENTS),
        pd.Series(PARENTS).to_frame("parent"),
        pd.DataFrame({"parent": PARENTS.values(), "kind": PARENTS.keys()}),
        {"mammal": {"cat", "dog"}, "animal": ["mammal", "owl"]},
        {"animal": {"mammal": ["cat", "dog"], "owl": None}},
        {"animal": [{"mammal": ("cat", "dog")}, "owl"]},
        pd.DataFrame({0: "animal", 1: ["mammal", "mammal", "owl"], 2: ["cat", "dog", None]}),
    ],
)
def test_every_way_of_writing_a_tree_gives_the_same_one(given):
    assert read_tree(given).to_dict() == PARENTS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": "a", "a": "b", "b": "a", "y": "top"}, "cycle: 'a' under 'b' under 'a'"),
        ({"a": ["a"]}, "cycle: 'a' under 'a'"),
        ({"pet": ["cat"], "hunter": ["cat"]}, "'cat' two parents, 'pet' and 'hunter'"),
        ({"mammal": ["cat"], "bird": "owl"}, r"write \['owl'\]"),
        ({"mammal": ["cat", None]}, "no name, under 'mammal'"),
        ({}, "empty"),
    ],
)
def test_what_is_not_a_tree_is_refused_by_name(given, message):
    with pytest.raises(ValueError, match=message):
        read_tree(given)


def test_classes_are_found_by_label():
    tree = read_tree({3: "odd", 2: "even", 1: "odd"})
    assert tree.nodes[0] == ROOT
    assert tree.nodes[tree.find(np.array([1, 2, 3]))].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"lacks 1 of the classes in y: \[4\]"):
        tree.find([1, 4])


@pytest.mark.parametrize("seed", range(3))
def test_paths_and_ancestry_agree_with_climbing(seed):
    rng = np.random.default_rng(seed)
    parents = {int(node): int(rng.integers(node)) for node in rng.permutation(np.arange(1, 20))}
    tree = read_tree(parents)
    for node, path, above in zip(tree.nodes, tree.paths(), tree.ancestry(), strict=True):
        climbed = [node]
        while climbed[-1] in parents:
            climbed.append(parents[climbed[-1]])
        assert tree.nodes[path[path >= 0]].tolist() == tree.nodes[above].tolist() == climbed[::-1]
    assert set(tree.nodes[tree.leaves]) == set(parents) - set(parents.values())


def test_a_tree_can_be_saved():
    arrays = []
    saved = encode(read_tree({1: "odd", 2: "even"}), arrays)
    loaded = decode(saved, arrays.__getitem__)
    assert loaded.to_dict() == {1: "odd", 2: "even", "odd": ROOT, "even": ROOT}


def test_the_plot_shows_the_users_names_and_cuts_a_large_tree_short():
    small = draw_tree(read_tree(PARENTS), title="Animals")
    assert [text.get_text() for text in small.texts] == ["animal", "mammal", "cat", "dog", "owl"]
    assert len(draw_tree(read_tree({"top": range(500)}), title="Wide").texts) == MAX_NODES
    plt.close("all")
