"""Without target labels, decide whether a bridge to the target beats the source's own classifier.

Each of the two labels the target. Those labels are then carried back to the labelled documents,
where they can be marked. A bridge that has drifted from the classes to other themes fails there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring.word_scores import (
    WordScores,
    class_table,
    held_out_scores,
    log_frequencies,
    pool,
)

# The source's classifier flatters itself on the way back, so the bridge may fall a little short.
SHARE_TO_KEEP = 0.9
_VAGUE_SD, _FIXED_SD = 5.0, 1e-6

# From a class table, and unlabelled documents' counts, to the table after bridging to them.
type Crossing = Callable[[np.ndarray, sparse.csr_matrix], np.ndarray]


@storable
@dataclass(frozen=True)
class BridgeCheck:
    """The outcome of reverse validation.

    Attributes
    ----------
    kept
        Whether predictions use the bridge.
    bridge_auc, source_auc
        The AUC on the labelled documents of what was learned from each one's labels.
    sharpness
        The weight that turned the chosen one's scores into the best probabilities there.
    """

    kept: bool
    bridge_auc: float
    source_auc: float
    sharpness: float


def check_bridge(
    labelled: Corpus, unlabelled: Corpus, bridged: np.ndarray, cross: Crossing, may_reject: bool
) -> BridgeCheck:
    """Mark the `bridged` class table against the labelled documents' own."""
    n_classes = bridged.shape[1]
    if not unlabelled.counts.nnz:
        scores = held_out_scores(lambda table: [table], labelled, n_classes, labelled.counts)[0]
        return BridgeCheck(False, np.nan, np.nan, _sharpness(scores, labelled.labels))

    def relabelled(table: np.ndarray) -> np.ndarray:
        guesses = WordScores.of_table(table, unlabelled.counts)(unlabelled.counts).argmax(axis=1)
        return class_table(replace(unlabelled, labels=guesses), n_classes)

    def marked(table: np.ndarray) -> tuple[float, np.ndarray]:
        scores = WordScores.of_table(table, labelled.counts)(labelled.counts)
        return _auc(scores, labelled.labels), scores

    source_auc, source_scores = marked(relabelled(class_table(labelled, n_classes)))
    guessed = relabelled(bridged)
    # There are two ways back: naive Bayes, and the bridge itself.
    ways = [marked(guessed), marked(cross(guessed, labelled.counts))]
    bridge_auc, bridge_scores = max(ways, key=lambda way: way[0])
    kept = not may_reject or bridge_auc - 0.5 >= SHARE_TO_KEEP * (source_auc - 0.5)
    sharpness = _sharpness(bridge_scores if kept else source_scores, labelled.labels)
    return BridgeCheck(bool(kept), bridge_auc, source_auc, sharpness)


def _auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The mean over classes of the AUC of each against the rest."""
    ranked = np.sort(scores, axis=1)
    margins = scores - np.where(scores == ranked[:, -1:], ranked[:, -2:-1], ranked[:, -1:])
    return float(np.mean([roc_auc_score(labels == c, margins[:, c]) for c in np.unique(labels)]))


def _sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    offsets = log_frequencies(labels, scores.shape[1])
    return float(pool(scores[None], labels, np.ones(1), offsets, _VAGUE_SD, _FIXED_SD)[0][0])
