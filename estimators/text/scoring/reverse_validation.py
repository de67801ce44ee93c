"""Without target labels, decide where a bridge to the target beats the source's own classifier.

Each of the two labels the target. Those labels are then carried back to the labelled documents,
where they can be marked. A bridge that has drifted from the classes to other themes fails there.
It may drift for some classes only, so each pair of classes is marked apart.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.crossing import crossed
from bayes_transfer.estimators.text.scoring.pooling import held_out_scores, pool
from bayes_transfer.estimators.text.scoring.word_scores import (
    WordScores,
    class_table,
    log_frequencies,
    scores_by,
)

# The source's classifier flatters itself on the way back, so the bridge may fall a little short.
SHARE_TO_KEEP = 0.9
_VAGUE_SD, _FIXED_SD = 5.0, 1e-6

type Groups = tuple[tuple[int, ...], ...]


@storable
@dataclass(frozen=True)
class BridgeCheck:
    """The outcome of reverse validation.

    Attributes
    ----------
    kept
        Whether predictions use the bridge.
    bridge_auc, source_auc
        The AUC on the labelled documents of what was learned from each one's labels, as a mean
        over pairs of classes.
    sharpness
        The weight that turned the chosen one's scores into the best probabilities there.
    confused
        Groups of classes, as positions in `classes_`, that a kept bridge failed to tell apart.
        It chooses between the groups, and naive Bayes within each.
    """

    kept: bool
    bridge_auc: float
    source_auc: float
    sharpness: float
    confused: Groups = ()


def check_bridge(
    labelled: Corpus, unlabelled: Corpus, bridged: np.ndarray, weight: float, may_reject: bool
) -> BridgeCheck:
    """Mark the `bridged` class table against the labelled documents' own.

    `weight` is what a labelled token counts for in a bridge.
    """
    n_classes, labels = bridged.shape[1], labelled.labels
    if not unlabelled.counts.nnz or np.ptp(labels) == 0:

        def naive_bayes(table: np.ndarray) -> list[WordScores]:
            return [WordScores.of_table(table, labelled.counts)]

        scores = held_out_scores(naive_bayes, labelled, n_classes)[0]
        return BridgeCheck(False, np.nan, np.nan, _sharpness(scores, labels))

    def relabelled(table: np.ndarray) -> np.ndarray:
        guesses = scores_by(table, unlabelled.counts).argmax(axis=1)
        return class_table(replace(unlabelled, labels=guesses), n_classes)

    source = scores_by(relabelled(class_table(labelled, n_classes)), labelled.counts)
    # The bridge's labels have two ways back: naive Bayes, and a second bridge.
    guessed = relabelled(bridged)
    tables = guessed, crossed(weight * guessed, labelled.counts)
    ways = [scores_by(table, labelled.counts) for table in tables]
    source_aucs, *aucs = (pairwise_aucs(each, labels) for each in (source, *ways))
    bridge, bridge_aucs = ways[np.sum(aucs, axis=1).argmax()], np.max(aucs, axis=0)
    classes, margins = np.unique(labels), bridge_aucs - 0.5 - SHARE_TO_KEEP * (source_aucs - 0.5)
    confused = _confused(margins, classes) if may_reject else ()
    kept = confused != (tuple(classes),)
    sharpness = _sharpness(mended(bridge, source, confused) if kept else source, labels)
    bridge_auc, source_auc = float(bridge_aucs.mean()), float(source_aucs.mean())
    return BridgeCheck(kept, bridge_auc, source_auc, sharpness, confused if kept else ())


def mended(bridge: np.ndarray, naive_bayes: np.ndarray, confused: Groups) -> np.ndarray:
    """The bridge's … × classes scores, with those of naive Bayes within each `confused` group."""
    scores = bridge.copy()
    for group in confused:
        lead = (bridge[:, group] - naive_bayes[:, group]).mean(axis=1, keepdims=True)
        scores[:, group] = naive_bayes[:, group] + lead
    return scores


def pairwise_aucs(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each pair of the labels' classes, in `pdist`'s order, the AUC of their scores' gap."""
    classes, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    scores, other = scores[:, classes], np.arange(len(classes))
    # Each document stands in one pair with every class. The pair's first class is the positive.
    first, second = np.minimum.outer(own, other), np.maximum.outer(own, other)
    gaps = np.take_along_axis(scores, first, 1) - np.take_along_axis(scores, second, 1)
    ranks = pd.Series(gaps.ravel()).groupby((first * len(classes) + second).ravel()).rank()
    sums = pd.DataFrame(ranks.to_numpy().reshape(gaps.shape)).groupby(own).sum().to_numpy()
    a, b = np.triu_indices(len(classes), 1)
    return (sums[a, b] / sizes[a] - (sizes[a] + 1) / 2) / sizes[b]


def _confused(margins: np.ndarray, classes: np.ndarray) -> Groups:
    """Join groups of classes for as long as the mean margin of the pairs between two is below 0."""
    group = fcluster(linkage(1 + margins, "average"), np.nextafter(1, 0), "distance")
    found = (tuple(classes[at].tolist()) for at in rows_by_domain(group).values())
    return tuple(sorted(each for each in found if len(each) > 1))


def _sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    offsets = log_frequencies(labels, scores.shape[1])
    return float(pool(scores[None], labels, np.ones(1), offsets, _VAGUE_SD, _FIXED_SD)[0][0])
