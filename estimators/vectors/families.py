"""Group classes into families, and show the tree that results."""

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import fcluster, linkage

from bayes_transfer.estimators.tree_plot import draw_tree
from bayes_transfer.estimators.trees import Tree

CLASSES_PER_FAMILY = 3


def cluster(means: np.ndarray, at_most: int) -> np.ndarray:
    """Each class's family, numbered from 0, by Ward's clustering of the class means."""
    n_families = min(at_most, len(means) // CLASSES_PER_FAMILY)
    if n_families < 2:
        return np.zeros(len(means), dtype=int)
    return fcluster(linkage(means, "ward"), n_families, "maxclust") - 1


def names(n_families: int) -> list[str]:
    return [f"(family {number + 1})" for number in range(n_families)]


def tree_of(classes: np.ndarray, family: np.ndarray) -> Tree:
    """The tree in which each class stands under its family."""
    labels, order = names(family.max() + 1), np.argsort(family, kind="stable")
    parents = [labels[each] for each in family[order]]
    return Tree.from_edges(zip(classes[order].tolist(), parents, strict=True))


def plot(tree: Tree, candidates: np.ndarray, ax: Axes | None) -> Axes:
    """Draw the tree, with the candidates marked unless they are all its classes."""
    marked = tree.nodes.isin(candidates)
    if marked[tree.leaves].all():
        return draw_tree(tree, ax, title="Families of classes")
    return draw_tree(tree, ax, title="Families of classes (the target's in orange)", marked=marked)
