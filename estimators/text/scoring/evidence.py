"""What labelled, or failing that unlabelled, target documents say about each source."""

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import entr, log_softmax, logsumexp, softmax

from bayes_transfer.blocks.distances import jensen_shannon_divergence
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import WordScores, class_table

# Equally likely slopes on scores of unit size: quantiles of a half-normal.
_SLOPES = stats.halfnorm(scale=3).ppf((np.arange(12) + 0.5) / 12)
_OFFSET_STEPS = 20
_WORDS_SHOWN = 10


def log_bayes_factor(scores: np.ndarray, labels: np.ndarray) -> float:
    """For labels rising with a source's scores, against ignoring them or falling with them.

    Each slope gets the class offsets that suit it, so class frequencies are no evidence.
    """
    classes, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return 0.0
    centred = scores[:, classes] - scores[:, classes].mean(axis=0)
    logits = np.concatenate([[0], _SLOPES, -_SLOPES])[:, None, None] * centred
    for _ in range(_OFFSET_STEPS):
        logits += np.log(sizes / softmax(logits, axis=2).sum(axis=1, keepdims=True))
    fits = log_softmax(logits, axis=2)[:, np.arange(len(labels)), labels].sum(axis=1)
    follows, opposes = logsumexp(fits[1:].reshape(2, -1), axis=1) - np.log(len(_SLOPES))
    return float(follows - np.logaddexp(fits[0], opposes) + np.log(2))


def scores_from(source: Corpus, target: Corpus, n_classes: int) -> np.ndarray:
    """The target documents' scores under the source's labels alone."""
    if not len(target):
        return np.zeros((0, n_classes))
    return WordScores.of_table(class_table(source, n_classes), target.counts)(target.counts)


def likeness(source: Corpus, target: Corpus, n_classes: int) -> dict[str, float]:
    """How far apart their word frequencies are, and how cleanly the source splits the target."""
    words = [each.counts.sum(axis=0).A1 for each in (source, target)]
    if not all(each.any() for each in words):
        return {"distance": np.nan, "separation": np.nan}
    proba = softmax(np.median(_SLOPES) * scores_from(source, target, n_classes), axis=1)
    information = entr(proba.mean(axis=0)).sum() - entr(proba).sum(axis=1).mean()
    return {
        "distance": float(jensen_shannon_divergence(*(each / each.sum() for each in words))),
        "separation": float(information / np.log(n_classes)),
    }


def new_words(
    scores: WordScores,
    labelled: sparse.csr_matrix,
    words: np.ndarray,
    classes: np.ndarray,
) -> pd.DataFrame:
    """The words that no labelled document has and that now speak most for each class."""
    unseen = labelled.getnnz(axis=0) == 0
    ranked = np.sort(scores.weights[unseen], axis=1)
    table = pd.DataFrame(
        {
            "class": classes[scores.weights[unseen].argmax(axis=1)],
            "weight": ranked[:, -1] - ranked[:, -2],
        },
        index=pd.Index(words[unseen], name="word"),
    )
    table = table[table["weight"] > 0].sort_values("weight", ascending=False, kind="stable")
    table = table.groupby("class").head(_WORDS_SHOWN)
    return table.iloc[np.argsort(table.groupby("class").cumcount(), kind="stable")]
