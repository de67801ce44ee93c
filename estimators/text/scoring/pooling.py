"""Weigh several classifiers against each other, on labels that they have not seen."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import WordScores, class_table

FOLDS = 5
# Prior sds of the pooled weights and of the classes' offsets, on scores of unit size.
_WEIGHT_SD, _OFFSET_SD = 1.5, 0.5

# From the table of the target's own labelled documents to all the classifiers to pool.
type Members = Callable[[np.ndarray], Sequence[WordScores]]


def held_out_scores(members: Members, corpus: Corpus, n_classes: int) -> np.ndarray:
    """Members × documents × classes scores, each learned without that document's fold."""
    blocks, order = [], []
    for seen, unseen in folds(corpus.labels):
        counts = corpus.counts[unseen]
        blocks.append([each(counts) for each in members(class_table(corpus[seen], n_classes))])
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
    # With the documents along the last axis, sums over a few classes are fast.
    scores, truth = np.ascontiguousarray(scores.swapaxes(1, 2)), np.eye(len(offsets))[:, labels]

    def loss(standard: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.split(centre + sds * standard, [len(scores)])
        log_proba = log_softmax(np.tensordot(weights, scores, 1) + offsets[:, None], axis=0)
        errors = np.exp(log_proba) - truth
        gradient = np.concatenate([np.tensordot(scores, errors, 2), errors.sum(axis=1)])
        return standard @ standard / 2 - np.vdot(truth, log_proba), standard + sds * gradient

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
