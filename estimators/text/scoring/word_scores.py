"""From tables of word counts by class to class probabilities.

A table is words × classes. It scores a document as naive Bayes does, divided by √(tokens + 1),
which keeps long documents from seeming certain. Several tables' scores are pooled by weights.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, rel_entr

from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.text.corpus import Corpus

FOLDS = 5
# Prior sds of the pooled weights and of the classes' offsets, on scores of unit size.
_WEIGHT_SD, _OFFSET_SD = 1.5, 0.5

# From the table of the target's own labelled documents to all the tables to pool.
type Tables = Callable[[np.ndarray], Sequence[np.ndarray]]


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
        logs = np.zeros(table.shape)
        logs[:, present] = np.log1p(table[:, present] * (sizes[present].mean() / sizes[present]))
        logs[:, present] -= logs[:, present].mean(axis=1, keepdims=True)
        offsets = np.zeros(len(sizes))
        spread = np.sqrt(np.square(cls(logs, offsets)(typical)).sum(axis=1).mean())
        return cls(logs / (spread or 1), offsets)

    def __call__(self, counts: sparse.csr_matrix) -> np.ndarray:
        """Documents × classes scores, which `log_softmax` turns into log probabilities."""
        return (counts @ self.weights) / np.sqrt(counts.sum(axis=1).A + 1) + self.offsets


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


def held_out_scores(
    tables: Tables, corpus: Corpus, n_classes: int, typical: sparse.csr_matrix
) -> np.ndarray:
    """Tables × documents × classes scores, each from tables that lack that document's fold."""
    blocks, order = [], []
    for seen, unseen in folds(corpus.labels):
        found = tables(class_table(corpus[seen], n_classes))
        blocks.append([WordScores.of_table(each, typical)(corpus.counts[unseen]) for each in found])
        order.append(np.flatnonzero(unseen))
    return np.concatenate(blocks, axis=1)[:, np.argsort(np.concatenate(order))]


def folds(labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of the seen and the unseen rows, with each class dealt out evenly."""
    fold = np.argsort(np.argsort(labels, kind="stable")) % FOLDS
    return ((fold != each, fold == each) for each in range(fold.max(initial=0) + 1))


def pool(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    weight_sd: float = _WEIGHT_SD,
    offset_sd: float = _OFFSET_SD,
) -> tuple[np.ndarray, np.ndarray]:
    """The most probable non-negative weights of the scores, and offsets, under normal priors."""
    centre = np.concatenate([weights, offsets])
    sds = np.repeat([weight_sd, offset_sd], [len(weights), len(offsets)])
    truth = np.eye(len(offsets))[labels]

    def loss(standard: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.split(centre + sds * standard, [len(scores)])
        log_proba = log_softmax(np.tensordot(weights, scores, 1) + offsets, axis=1)
        errors = np.exp(log_proba) - truth
        gradient = np.concatenate([np.tensordot(scores, errors, 2), errors.sum(axis=0)])
        return standard @ standard / 2 - (truth * log_proba).sum(), standard + sds * gradient

    bounds = [(-each / weight_sd, None) for each in weights] + [(None, None)] * len(offsets)
    found = centre + sds * minimize(loss, np.zeros(len(centre)), jac=True, bounds=bounds).x
    return found[: len(weights)], found[len(weights) :]


def held_out_log_scores(
    scores: np.ndarray,
    labels: np.ndarray,
    prior: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Each label's log probability, when the pool and its `prior` see only the other folds."""
    log_scores = np.empty(len(labels))
    for seen, unseen in folds(labels):
        weights, offsets = pool(scores[:, seen], labels[seen], *prior(seen))
        log_proba = log_softmax(np.tensordot(weights, scores[:, unseen], 1) + offsets, axis=1)
        log_scores[unseen] = log_proba[np.arange(len(log_proba)), labels[unseen]]
    return log_scores


def log_frequencies(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.log((np.bincount(labels, minlength=n_classes) + 1) / (len(labels) + n_classes))


def telling_words(distributions: np.ndarray, n: int) -> np.ndarray:
    """For each row, the `n` columns that add most to its divergence from the rows' mean."""
    parts = rel_entr(distributions, distributions.mean(axis=0))
    return np.argsort(-parts, axis=1, kind="stable")[:, :n]
