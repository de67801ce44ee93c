"""Concepts that languages share. `concepts[e, l]` is concept e's word in language l, or -1."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class ConceptTree(NamedTuple):
    """Each leaf's `language` and `word`; the `concept` and `leaf` of each path between the two.

    `counts` is documents × leaves.
    """

    language: np.ndarray
    word: np.ndarray
    concept: np.ndarray
    leaf: np.ndarray
    counts: sparse.csr_matrix


def concept_tree(
    counts: sparse.csr_matrix, language: np.ndarray, concepts: np.ndarray
) -> ConceptTree:
    """A leaf for each word that a language's text or concepts have: few of languages × words."""
    wide, (concept, place) = _by_language(counts, language, concepts), _paths(concepts, counts)
    # Without any word, a table would have no columns at all.
    leaves = np.flatnonzero(np.bincount(np.concatenate([[0], wide.indices, place])))
    sides, words = np.divmod(leaves, counts.shape[1])
    return ConceptTree(sides, words, concept, np.searchsorted(leaves, place), wide[:, leaves])


def concept_counts(
    counts: sparse.csr_matrix, language: np.ndarray, concepts: np.ndarray
) -> sparse.csr_matrix:
    """Documents × concepts, and then × the words that have no concept in the document's language.

    A word of several concepts is split among them.
    """
    wide, (concept, place) = _by_language(counts, language, concepts), _paths(concepts, counts)
    senses, n_words = np.bincount(place, minlength=wide.shape[1]), counts.shape[1]
    plain = np.flatnonzero(senses == 0)
    rows, columns = np.append(place, plain), np.append(concept, len(concepts) + plain % n_words)
    shape = wide.shape[1], len(concepts) + n_words
    return wide @ sparse.csr_matrix((1 / senses[rows].clip(min=1), (rows, columns)), shape)


def _by_language(
    counts: sparse.csr_matrix, language: np.ndarray, concepts: np.ndarray
) -> sparse.csr_matrix:
    """The counts with a column for each word of each language."""
    n_documents, n_words = counts.shape
    columns = counts.indices + n_words * np.repeat(language, np.diff(counts.indptr))
    shape = n_documents, concepts.shape[1] * n_words
    return sparse.csr_matrix((counts.data, columns, counts.indptr), shape)


def _paths(concepts: np.ndarray, counts: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The concept of each path, and its word as a column of `_by_language`."""
    concept, side = np.nonzero(concepts >= 0)
    return concept, side * counts.shape[1] + concepts[concept, side]
