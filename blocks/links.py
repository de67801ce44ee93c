"""Pairs of labelled documents that should, and should not, share a topic."""

import numpy as np
from scipy import sparse

LINKS_PER_DOCUMENT = 5


def sample_links(
    labels: np.ndarray, rng: np.random.Generator
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Documents × documents counts of must-links and of cannot-links. A label of -1 gets none."""
    must, cannot = [], []
    for label in np.unique(labels[labels >= 0]):
        members = np.flatnonzero(labels == label)
        others = np.flatnonzero((labels >= 0) & (labels != label))
        rows = np.repeat(members, LINKS_PER_DOCUMENT)
        must.append([rows, rng.choice(members, len(rows))])
        cannot.append([rows, rng.choice(others, len(rows))])
    return _as_matrix(np.hstack(must), len(labels)), _as_matrix(np.hstack(cannot), len(labels))


def _as_matrix(pairs: np.ndarray, size: int) -> sparse.csr_matrix:
    pairs = pairs[:, pairs[0] != pairs[1]]
    return sparse.csr_matrix((np.ones(pairs.shape[1]), tuple(pairs)), (size, size))
