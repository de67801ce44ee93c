"""From tables of word counts by class to class probabilities.

A table is words × classes. It scores a document as naive Bayes does, divided by √(tokens + 1),
which keeps long documents from seeming certain.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.text.corpus import Corpus


@storable
@dataclass(frozen=True)
class WordScores:
    """A linear classifier of documents: words × classes `weights`, and class `offsets`."""

    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of_table(cls, table: np.ndarray, typical: sparse.csr_matrix) -> Self:
        """Naive Bayes with equal classes, scaled to scores of unit size on `typical` documents."""
        sizes = table.sum(axis=0)
        present = sizes > 0
        if present.sum() < 2:
            return cls(np.zeros(table.shape), np.zeros(len(sizes)))
        # Classes are brought to one size first, or add-one smoothing would favour the largest.
        logs = np.log1p(table * sizes[present].mean() / np.where(present, sizes, np.inf))
        logs -= np.outer(logs.sum(axis=1), present / present.sum())
        offsets = np.zeros(len(sizes))
        spread = np.linalg.norm(cls(logs, offsets)(typical)) / np.sqrt(typical.shape[0])
        return cls(logs / (spread or 1), offsets)

    def __call__(self, counts: sparse.csr_matrix) -> np.ndarray:
        """Documents × classes scores, which `log_softmax` turns into log probabilities."""
        return (counts @ self.weights) / np.sqrt(counts.sum(axis=1).A + 1) + self.offsets


def scores_by(table: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """Documents × classes scores under a table, of unit size on these very documents."""
    if not counts.shape[0]:
        return np.zeros((0, table.shape[1]))
    return WordScores.of_table(table, counts)(counts)


def class_table(corpus: Corpus, n_classes: int) -> np.ndarray:
    """The word counts of each class's labelled documents."""
    rows = np.flatnonzero(corpus.labelled)
    members = (np.ones(len(rows)), (corpus.labels[rows], rows))
    return (sparse.csr_matrix(members, (n_classes, len(corpus))) @ corpus.counts).T.toarray()


def class_totals(corpus: Corpus) -> Corpus:
    """The labelled documents, with those of one class and one domain joined into one."""
    rows = np.flatnonzero(corpus.labelled)
    groups, group = np.unique(
        [corpus.domain[rows], corpus.labels[rows]], axis=1, return_inverse=True
    )
    members = sparse.csr_matrix((np.ones(len(rows)), (group, rows)), (groups.shape[1], len(corpus)))
    return Corpus(members @ corpus.counts, *groups)


def log_frequencies(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.log((np.bincount(labels, minlength=n_classes) + 1) / (len(labels) + n_classes))


def telling_words(distributions: np.ndarray, n: int) -> np.ndarray:
    """For each row, the `n` columns that add most to its divergence from the rows' mean."""
    parts = rel_entr(distributions, distributions.mean(axis=0))
    return np.argsort(-parts, axis=1, kind="stable")[:, :n]
