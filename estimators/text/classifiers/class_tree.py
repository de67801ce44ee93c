"""A tree of classes with spare leaves for new subtopics, and the documents placed on it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.clusters import cluster, embed
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.crossing import crossed
from bayes_transfer.estimators.text.scoring.word_scores import scores_by
from bayes_transfer.estimators.trees import ROOT, Tree, TreeLike, read_tree

MAX_NODES = 2048
# A spare leaf starts nearly flat, so that it takes only what no known leaf explains.
_HINT = 0.1


@dataclass(frozen=True)
class PlacedCorpus(Corpus):
    """Documents with the position of a `node` that each one's path passes: the root if unknown."""

    node: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.counts[rows], self.domain[rows], self.labels[rows], self.node[rows])


@storable
@dataclass(frozen=True)
class GrownTree:
    """A tree, which of its nodes are `spare`, and the `ends` at which a path may stop."""

    tree: Tree
    spare: np.ndarray
    ends: np.ndarray

    @classmethod
    def grow(cls, given: TreeLike | None, labels: pd.Index, n_spare: int) -> Self:
        """The labelled part of a tree, with spare children for its inner and its top nodes."""
        tree = read_tree({ROOT: list(labels)} if given is None else given)
        if len(labels):
            # Nothing would tie an unlabelled node's name to the documents that took it.
            used = set(tree.nodes[np.setdiff1d(tree.paths()[tree.find(labels)], -1)])
            tree = Tree.from_edges(edge for edge in tree.to_dict().items() if edge[0] in used)
        hosts = tree.nodes[np.union1d(tree.parent[1:], np.flatnonzero(tree.depth <= 1))]
        if (size := len(tree) + n_spare * len(hosts)) > MAX_NODES:
            raise ValueError(
                f"With its spare leaves the tree has {size:,} nodes; the most is {MAX_NODES:,}."
            )
        spares = {f"{host} / new {k + 1}": host for host in hosts for k in range(n_spare)}
        grown = Tree.from_edges([(tree.nodes[0], None), *(tree.to_dict() | spares).items()])
        ends = np.sort(grown.find([*tree.nodes[tree.leaves], *spares]))
        return cls(grown, grown.nodes.isin(list(spares)), ends)

    @property
    def paths(self) -> np.ndarray:
        """Paths × levels of nodes. A short path repeats its last."""
        paths = self.tree.paths()[self.ends]
        return np.where(paths < 0, self.ends[:, None], paths)

    @property
    def passes(self) -> np.ndarray:
        """Paths × nodes: whether the path passes through the node."""
        return self.tree.ancestry()[self.ends]

    def word_counts(self, corpus: PlacedCorpus) -> np.ndarray:
        """Nodes × words: the counts of the documents at or below each node."""
        return (sparse.csr_matrix(self.tree.ancestry())[corpus.node].T @ corpus.counts).toarray()

    def node_weights(self, by_path: np.ndarray, by_level: np.ndarray) -> np.ndarray:
        """Documents × nodes, from documents' weights of the paths and of the levels."""
        nodes = sparse.eye(len(self.tree), format="csr")
        weights = np.zeros((len(by_path), len(self.tree)))
        for level, on_path in enumerate(self.paths.T):
            weights += by_level[:, [level]] * (by_path @ nodes[on_path])
        return weights

    def path_classes(self, classes: np.ndarray) -> np.ndarray:
        """Paths × classes: 1 for the deepest class on each path, if it has any."""
        nodes = self.tree.find(classes)
        depths = self.passes[:, nodes] * (1 + self.tree.depth[nodes])
        return (depths > 0) & (depths == depths.max(axis=1, keepdims=True))


def ancestors_at(level: int | None, given: TreeLike | None) -> dict[Hashable, Hashable]:
    """For each node below `level`, its ancestor there."""
    if level is None or given is None:
        return {}
    tree = read_tree(given)
    deeper = tree.depth > level
    above = tree.paths()[deeper, level : level + 1].ravel()
    return dict(zip(tree.nodes[deeper], tree.nodes[above], strict=True))


def hinted_topics(
    grown: GrownTree, corpus: PlacedCorpus, eta: float, rng: np.random.Generator
) -> np.ndarray:
    """Nodes × words weights: labelled words, and for spare leaves a hint of a cluster's.

    Where the classes are the top nodes, a softer, flat model first deals the unlabelled words
    among them. With finer classes that does harm.
    """
    tree, counts = grown.tree, corpus.counts[~corpus.labelled]
    table = grown.word_counts(corpus[corpus.labelled])
    tops = np.flatnonzero((tree.depth == 1) & table.any(axis=1))
    on_way = np.ones((len(tree), counts.shape[0]), dtype=bool)
    if len(tops) == corpus.labels.max() + 1 > 1 and counts.nnz:
        bridged = crossed(table[tops].T, counts)
        table[tops], table[0] = bridged.T, bridged.sum(axis=1)
        top = tops[scores_by(bridged, counts).argmax(axis=1)]
        on_way[1:] = tree.ancestry()[1:, top]
    if counts.nnz:
        points = embed(counts, 20, rng)
        for host in np.unique(tree.parent[grown.spare]):
            spares = np.flatnonzero(grown.spare & (tree.parent == host))
            words = cluster(points[on_way[host]], len(spares), rng).T @ counts[on_way[host]]
            table[spares] = _HINT * eta * words / words.mean(axis=1, keepdims=True).clip(min=1e-9)
    return (eta + table) * rng.uniform(0.9, 1.1, table.shape)
