"""Carry topics from shared words over to each domain's own words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse


def read_word_map(word_map: Mapping[Any, Any], words: pd.Index, domain: Any) -> sparse.csr_matrix:
    """Shared words × the domain's words, with rows that sum to 1. Other words stay themselves.

    Each word is mapped to a word, a list of words, or a dict of words to their weights.
    """
    entries = [
        (word, other, weight)
        for word, others in word_map.items()
        for other, weight in _weighted(others).items()
    ]
    table = pd.DataFrame(entries, columns=["word", "other", "weight"])
    rows, columns = words.get_indexer(table["word"]), words.get_indexer(table["other"])
    weights = pd.to_numeric(table["weight"], errors="coerce").to_numpy(float)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"The word map of {domain!r} needs weights that are numbers, 0 or more.")
    known = (rows >= 0) & (columns >= 0) & (weights > 0)
    if entries and not known.any():
        raise ValueError(
            f"The word map of {domain!r} has no pair of words that are both in the vocabulary; "
            f"its first is {entries[0][:2]}. Raw text is read in lower case."
        )
    matrix = sparse.csr_matrix((weights[known], (rows[known], columns[known])), (len(words),) * 2)
    matrix += sparse.diags(matrix.getnnz(axis=1) == 0, dtype=float)
    return sparse.diags(1 / matrix.sum(axis=1).A1) @ matrix


def mapped(phi: Any, maps: Sequence[sparse.csr_matrix]) -> Any:
    """Domains × topics × words: `phi @ maps[d]`, at a cost that follows the maps' nonzeros."""
    cells = sparse.hstack(maps, format="coo")
    shared, own = pm.Data("shared_word", cells.row), pm.Data("own_word", cells.col)
    parts = phi.T[shared] * pm.Data("map_weight", cells.data)[:, None]
    n_topics, n_words = phi.shape
    by_word = pt.zeros((len(maps) * n_words, n_topics), parts.dtype)[own].inc(parts)
    return by_word.reshape((len(maps), n_words, n_topics)).mT


def in_shared_words(
    counts: sparse.csr_matrix, domain: np.ndarray, maps: Sequence[sparse.csr_matrix]
) -> sparse.csr_matrix:
    """The counts mapped back, by Bayes's rule with the other domains' word frequencies."""
    parts = []
    for position, forward in enumerate(maps):
        frequencies = (domain != position) @ counts + 0.01
        backward = sparse.diags(1 / (frequencies @ forward).clip(min=1e-9)) @ forward.T
        parts.append(counts[domain == position] @ backward @ sparse.diags(frequencies))
    return sparse.vstack(parts, format="csr")[np.argsort(np.argsort(domain, kind="stable"))]


def _weighted(others: Any) -> Mapping[Any, Any]:
    if isinstance(others, Mapping):
        return others
    return dict.fromkeys(others if pd.api.types.is_list_like(others) else [others], 1.0)
