"""Pivots, the words that domains have in common, and their pairs with the other words."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import (
    class_table,
    log_frequencies,
    scores_by,
    telling_words,
)
from bayes_transfer.estimators.text.topic_report import joined
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.limits import require_memory

# A word is common to the domains if each has it in this many documents.
_COMMON = 5
_BYTES_PER_PAIR = 60
# Turns scores of unit size into log odds, to be weighed against the classes' frequencies.
_SLOPE = 3.0
# With labels, the priors of pi and phi weigh this many times the corpus.
ANCHOR = 10.0


def find_pivots(pivots: Any, corpus: Corpus, words: pd.Index, target: int | None) -> np.ndarray:
    """Mask the words that `pivots` lists or, if it is a number, at most so many of the best."""
    listed = isinstance(pivots, Collection) and not isinstance(pivots, str)
    is_pivot = _named(pivots, words) if listed else _chosen(corpus, target, pivots)
    require_count(is_pivot.sum(), "The number of pivots", least=2)
    require_count((~is_pivot).sum(), "The number of words that are not pivots", least=2)
    return is_pivot


def _chosen(corpus: Corpus, target: int | None, most: Any) -> np.ndarray:
    """Mask the words most frequent in all domains or, with labels, common ones that tell classes.

    With a target the sources count as one domain. At most a third of the words become pivots.
    """
    require_count(most, "pivots", least=2)
    present = Corpus(corpus.counts.sign(), corpus.domain, corpus.labels)
    sides = rows_by_domain(corpus.domain if target is None else corpus.domain == target)
    fewest = np.min([present.counts[rows].getnnz(axis=0) for rows in sides.values()], axis=0)
    # The second term ranks the words that some domain lacks.
    merit = fewest + present.counts.getnnz(axis=0) / len(corpus) / 10
    if corpus.labelled.any():
        table = class_table(present, corpus.labels.max() + 1)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / max(table.sum(), 1)
        chi_square = (np.square(table - expected) / (expected + 1e-9)).sum(axis=1)
        merit = chi_square * np.minimum(merit / _COMMON, 1) ** 2
    best = np.argsort(-merit, kind="stable")[: np.clip(len(merit) // 3, 2, most)]
    return np.isin(np.arange(len(merit)), best)


def _named(pivots: Collection[Any], words: pd.Index) -> np.ndarray:
    if unknown := [each for each in pivots if each not in words]:
        raise ValueError(
            f"The pivots {unknown[:10]} are not in the vocabulary, which of raw text is in lower "
            "case and has no stop words."
        )
    return words.isin(list(pivots))


def pair_counts(corpus: Corpus, is_pivot: np.ndarray, n_domains: int) -> sparse.csr_matrix:
    """How often each pivot shares a document with each other word, as (domain, pivot) × others.

    A document's pairs overlap, so they are scaled to sum to its length.
    """
    pivots, others = corpus.counts[:, is_pivot].tocoo(), corpus.counts[:, ~is_pivot]
    n_rows = n_domains * pivots.shape[1]
    n_pairs = min(
        pivots.getnnz(axis=1) @ others.getnnz(axis=1).astype(float), n_rows * len(is_pivot)
    )
    require_memory(_BYTES_PER_PAIR * n_pairs, "The pairs of words", "Use fewer pivots or words.")
    in_document = pivots.sum(axis=1).A1 * others.sum(axis=1).A1
    scale = corpus.lengths / np.where(in_document > 0, in_document, np.inf)
    rows = corpus.domain[pivots.row] * pivots.shape[1] + pivots.col
    cells = (pivots.data * scale[pivots.row], (rows, pivots.row))
    return sparse.csr_matrix(cells, (n_rows, len(corpus))) @ others


def anchored_priors(
    corpus: Corpus, is_pivot: np.ndarray, n_classes: int, n_domains: int, eta: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Concentrations that hold pi even, phi at each class's pivots, and psi near its domain."""
    table = class_table(corpus, n_classes).T
    sizes = table.sum(axis=1, keepdims=True).clip(min=1)
    by_class = 1 + table[:, is_pivot] * sizes.mean() / sizes
    by_domain = class_table(replace(corpus, labels=corpus.domain), n_domains).T
    weight = ANCHOR * corpus.counts.sum()
    for_phi = weight * by_class / by_class.sum(axis=1, keepdims=True)
    return weight, for_phi, eta + by_domain[:, None, ~is_pivot]


def table_by_vote(corpus: Corpus, spread: np.ndarray) -> np.ndarray:
    """The unlabelled documents' class table, once naive Bayes and `spread` have labelled them.

    `spread` is the words × classes table that the pivots have passed on to the other words.
    """
    unlabelled, n_classes = corpus[~corpus.labelled], spread.shape[1]
    if not len(unlabelled):
        return spread
    direct, passed_on = (
        scores_by(table, unlabelled.counts) for table in (class_table(corpus, n_classes), spread)
    )
    # Pairs rank the documents but cannot tell how common each class is, so naive Bayes says that.
    passed_on += direct.mean(axis=0) - passed_on.mean(axis=0)
    offsets = log_frequencies(corpus.labels[corpus.labelled], n_classes)
    labels = (_SLOPE * (direct + passed_on) / 2 + offsets).argmax(axis=1)
    return class_table(replace(unlabelled, labels=labels), n_classes)


def pivot_table(phi: np.ndarray, pivots: np.ndarray) -> pd.DataFrame:
    """The pivots that most set each topic apart from the others."""
    words = pd.DataFrame(pivots[telling_words(phi, 6)]).rename_axis("topic")
    return joined(words).to_frame("pivots")
