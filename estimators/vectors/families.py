"""Group classes into families, estimate their moments, and show the tree that results."""

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import fcluster, linkage

from bayes_transfer.estimators.tree_plot import draw_tree
from bayes_transfer.estimators.trees import Tree
from bayes_transfer.estimators.vectors.data import ClassSummary

CLASSES_PER_FAMILY = 3
# A feature that is constant within a class would otherwise have an unbounded precision.
VARIANCE_FLOOR = 0.02


def cluster(means: np.ndarray, at_most: int) -> np.ndarray:
    """Each class's family, numbered from 0, by Ward's clustering of the class means."""
    n_families = min(at_most, len(means) // CLASSES_PER_FAMILY)
    if n_families < 2:
        return np.zeros(len(means), dtype=int)
    return fcluster(linkage(means, "ward"), n_families, "maxclust") - 1


def spread(summary: ClassSummary) -> np.ndarray:
    """How far the class means lie from 0 along each coordinate."""
    return np.sqrt(0.1 + np.average(summary.mean**2, axis=0, weights=summary.weight))


def estimate(summary: ClassSummary, n_families: int) -> dict[str, np.ndarray]:
    """The variables of Gaussian families, from the moments of clustered classes."""
    # A lone example must not found a family, which would then only repeat it.
    enough = min(3, summary.count[summary.weight > 0].max())
    known = (summary.count >= enough) & (summary.weight > 0)
    count, mean, weight = summary.count[known], summary.mean[known], summary.weight[known]
    member = np.eye(n_families)[cluster(mean, n_families)]

    trust = weight * (count - 1) / (count + 3)
    own = -np.log((summary.squares[known] + 1) / count[:, None] + VARIANCE_FLOOR)
    typical = trust @ own / (trust.sum() + 1)
    precision = ((member.T * trust) @ own + typical) / (trust @ member + 1)[:, None]
    variance = (trust @ np.mean((own - typical) ** 2, axis=1) + 0.3) / (trust.sum() + 1)

    size = weight @ member
    centre = (member.T * weight) @ mean / (size[:, None] + 0.1)
    scatter = weight @ (np.exp(own) * (mean - member @ centre) ** 2) + spread(summary) ** 2
    return {
        "weight": (size + 1) / (size + 1).sum(),
        "centre": centre,
        "typical": typical,
        "precision": np.exp(precision),
        "shape": np.array(0.5 + 1 / variance),
        "closeness": (np.maximum(size - 1, 0).sum() + 1) / scatter,
    }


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
