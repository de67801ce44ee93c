"""Refit a classifier of described classes without some rows, to calibrate it and weigh its sources.

Such a model scores a document as naive Bayes does, and is as overconfident. Its scores are
multiplied by a sharpness, which only rows that the fit has not seen can judge.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.evidence import by_source, log_bayes_factor
from bayes_transfer.estimators.text.scoring.word_scores import WordScores, class_table, scores_by
from bayes_transfer.estimators.verdict import Evidence

_GROUPS_OF_CLASSES = 3
_SHARPNESS = np.geomspace(0.01, 30, 50)
_LOG_PRIOR = -np.square(np.log(_SHARPNESS)) / 2

type Refit = Callable[[Corpus], WordScores]


def sharpness(refit: Refit, data: Corpus, n_examples: float, rng: np.random.Generator) -> float:
    """The best sharpness when some of the labelled classes in turn are cut to `n_examples` rows."""
    data, sizes = data[rng.permutation(len(data))], np.bincount(data.labels)
    is_spare = _rank_in_class(data.labels) >= np.minimum(n_examples, sizes // 2)[data.labels]
    seen, log_posterior = rng.permutation(np.flatnonzero(sizes)), _LOG_PRIOR.copy()
    for classes in np.array_split(seen, np.clip(len(seen) // 2, 1, _GROUPS_OF_CLASSES)):
        held_out = is_spare & np.isin(data.labels, classes)
        scores = refit(data[~held_out])(data.counts[held_out])
        log_posterior += _log_scores(scores, data.labels[held_out], classes).sum(axis=1)
    return float(_SHARPNESS[log_posterior.argmax()])


def evidence(
    refit: Refit, data: Corpus, shares: np.ndarray, target: int, names: pd.Index
) -> Evidence:
    """Whether the target's classes use the words of the sources' classes with their attributes."""
    own, sources = data[data.domain == target], data[data.domain != target]

    def table_of(source: Corpus) -> np.ndarray:
        return class_table(source, len(shares)) @ shares @ shares.T

    overall = log_bayes_factor(scores_by(table_of(sources), own.counts), own.labels)
    gains = np.empty(0)
    if len(sources) and len(np.unique(own.labels)) > 1:
        with_sources = _held_out(refit, data, data.domain == target)
        gains = with_sources - _held_out(refit, own, np.ones(len(own), dtype=bool))
    return Evidence(len(own), overall, by_source(sources, own, table_of, names), gains)


def _held_out(refit: Refit, data: Corpus, is_own: np.ndarray) -> np.ndarray:
    """The log score of each `is_own` row, when every other one of each class's is held out."""
    rows, labels = np.flatnonzero(is_own), data.labels[is_own]
    half, found = _rank_in_class(labels) % 2, np.empty((len(_SHARPNESS), len(rows)))
    for at in rows_by_domain(half).values():
        scores = refit(data[np.delete(np.arange(len(data)), rows[at])])(data.counts[rows[at]])
        found[:, at] = _log_scores(scores, labels[at], np.unique(labels))
    # Each row is scored under the sharpness's posterior given the other rows.
    total = (_LOG_PRIOR + found.sum(axis=1))[:, None]
    return logsumexp(total) - logsumexp(total - found, axis=0)


def _log_scores(scores: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Sharpnesses × rows: each label's log probability among these classes."""
    margins = scores[:, classes].T - scores[np.arange(len(labels)), labels]
    # The largest margin is the same one at every sharpness, so it is taken out only once.
    largest = margins.max(axis=0)
    margins -= largest
    sums = [np.exp(each * margins).sum(axis=0) for each in _SHARPNESS]
    return -np.outer(_SHARPNESS, largest) - np.log(sums)


def _rank_in_class(labels: np.ndarray) -> np.ndarray:
    return pd.Series(labels).groupby(labels).cumcount().to_numpy()
