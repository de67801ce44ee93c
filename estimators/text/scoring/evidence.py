"""What labelled, or failing that unlabelled, target documents say about each source."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import entr, logsumexp, softmax

from bayes_transfer.blocks.distances import jensen_shannon_divergence
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import WordScores, class_table, scores_by

# Equally likely slopes on scores of unit size: quantiles of a half-normal.
_SLOPES = stats.halfnorm(scale=3).ppf((np.arange(12) + 0.5) / 12)
_OFFSET_STEPS = 20
# Beyond this many scores, slopes are tried one at a time to save memory.
_CELLS_AT_ONCE = 10_000
_WORDS_SHOWN = 10
# Each source alone is judged on this many documents, or the cost would be sources × documents.
_MOST_JUDGED = 1000

# From documents to the words × classes table that they give.
type TableOf = Callable[[Corpus], np.ndarray]


def log_bayes_factor(scores: np.ndarray, labels: np.ndarray) -> float:
    """For labels rising with a source's scores, against ignoring them or falling with them.

    Each slope gets the class offsets that suit it, so class frequencies are no evidence.
    """
    classes, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return 0.0
    centred = (scores[:, classes] - scores[:, classes].mean(axis=0)).T.copy()
    slopes = np.concatenate([[0], _SLOPES, -_SLOPES])
    batches = np.array_split(slopes, len(slopes) if centred.size > _CELLS_AT_ONCE else 1)
    fits = np.concatenate([_fits(each[:, None, None] * centred, labels, sizes) for each in batches])
    follows, opposes = logsumexp(fits[1:].reshape(2, -1), axis=1) - np.log(len(_SLOPES))
    return float(follows - np.logaddexp(fits[0], opposes) + np.log(2))


def _fits(logits: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The labels' log likelihood under slopes × classes × documents logits and their best offsets.

    Offsets multiply the odds, so the classes can be scaled to their sizes with one exponential.
    """
    logits -= logits.max(axis=1, keepdims=True)
    odds, factors = np.exp(logits), np.ones((len(logits), len(sizes)))
    for _ in range(_OFFSET_STEPS):
        factors = sizes / (odds @ (1 / (factors[:, None] @ odds)).swapaxes(1, 2))[..., 0]
    of_labels = logits[:, labels, np.arange(len(labels))].sum(axis=1) + np.log(factors) @ sizes
    return of_labels - np.log(factors[:, None] @ odds).sum(axis=(1, 2))


def by_source(sources: Corpus, own: Corpus, table_of: TableOf, names: pd.Index) -> pd.Series:
    """Each source's `log_bayes_factor` on the target's `own` labelled documents."""
    if not len(own):
        return pd.Series(0.0, names[np.unique(sources.domain)].tolist())
    own, found = _thinned(own), {}
    for name, source in _each(sources, names):
        found[name] = log_bayes_factor(scores_by(table_of(source), own.counts), own.labels)
    return pd.Series(found, dtype=float)


def likeness(sources: Corpus, target: Corpus, n_classes: int, names: pd.Index) -> pd.DataFrame:
    """How far each source's words are from the target's, and how cleanly it splits the target."""
    own, judged, found = target.counts.sum(axis=0).A1, _thinned(target).counts, {}
    for name, source in _each(sources, names):
        table = class_table(source, n_classes)
        if not (own.any() and table.any()):
            found[name] = np.nan, np.nan
            continue
        distance = jensen_shannon_divergence(table.sum(axis=1) / table.sum(), own / own.sum())
        proba = softmax(np.median(_SLOPES) * scores_by(table, judged), axis=1)
        information = entr(proba.mean(axis=0)).sum() - entr(proba).sum(axis=1).mean()
        found[name] = float(distance), information / np.log(n_classes)
    return pd.DataFrame(found.values(), list(found), ["distance", "separation"])


def _each(sources: Corpus, names: pd.Index) -> Iterator[tuple[Hashable, Corpus]]:
    listed = names.tolist()
    return ((listed[d], sources[rows]) for d, rows in rows_by_domain(sources.domain).items())


def _thinned(corpus: Corpus) -> Corpus:
    """At most `_MOST_JUDGED` documents, with the classes in the same proportions."""
    step = 1 + max(len(corpus) - 1, 0) // _MOST_JUDGED
    return corpus[np.argsort(corpus.labels, kind="stable")[::step]]


def new_words(
    scores: WordScores, labelled: sparse.csr_matrix, words: np.ndarray, classes: np.ndarray
) -> pd.DataFrame:
    """The words that no labelled document has and that now speak most for each class."""
    unseen = labelled.getnnz(axis=0) == 0
    weights, index = scores.weights[unseen], pd.Index(words[unseen], name="word")
    second, best = np.sort(weights, axis=1)[:, -2:].T
    table = pd.DataFrame({"class": classes[weights.argmax(axis=1)], "weight": best - second}, index)
    table = table[table["weight"] > 0].sort_values("weight", ascending=False, kind="stable")
    table = table.groupby("class").head(_WORDS_SHOWN)
    return table.iloc[np.argsort(table.groupby("class").cumcount(), kind="stable")]
