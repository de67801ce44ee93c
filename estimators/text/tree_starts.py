"""Where the fits of topic trees start. That matters, since no update moves a whole branch."""

import numpy as np
from scipy import sparse

from bayes_transfer.blocks.clusters import arrange, cluster, embed
from bayes_transfer.estimators.text.classifiers.class_tree import GrownTree, PlacedCorpus
from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.scoring.reverse_validation import Crossing
from bayes_transfer.estimators.text.scoring.word_scores import WordScores

# A spare leaf starts nearly flat, so that it takes only what no known leaf explains.
_HINT = 0.1


def hinted_topics(
    grown: GrownTree, corpus: PlacedCorpus, eta: float, cross: Crossing, rng: np.random.Generator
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
        bridged = cross(table[tops].T, counts)
        table[tops], table[0] = bridged.T, bridged.sum(axis=1)
        top = tops[WordScores.of_table(bridged, counts)(counts).argmax(axis=1)]
        on_way[1:] = tree.ancestry()[1:, top]
    if counts.nnz:
        points = embed(counts, 20, rng)
        for host in np.unique(tree.parent[grown.spare]):
            spares = np.flatnonzero(grown.spare & (tree.parent == host))
            words = cluster(points[on_way[host]], len(spares), rng).T @ counts[on_way[host]]
            table[spares] = _HINT * eta * words / words.mean(axis=1, keepdims=True).clip(min=1e-9)
    return (eta + table) * rng.uniform(0.9, 1.1, table.shape)


def arranged_topics(
    counts: sparse.csr_matrix, n_nodes: int, n_branches: int, eta: float, rng: np.random.Generator
) -> np.ndarray:
    """Nodes × words weights: the topics of a rough, flat LDA, arranged in a full tree."""
    flat = fit_lda(counts, n_nodes, 0.3, eta, rng)
    return flat["phi"][arrange(flat["theta"], n_branches, rng)]
