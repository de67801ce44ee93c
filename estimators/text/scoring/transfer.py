"""Pool the bridge, the sources' labels and the target's, and weigh the evidence for borrowing.

The pool holds classifiers made from tables of word counts by class. Two need sources: the bridge
from all labels, and naive Bayes on all labels. Two are the same from the target's labels alone.
Where the bridge confuses some classes, its mended form comes first. Reverse validation sets their
weights, and any target labels then correct them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring import evidence
from bayes_transfer.estimators.text.scoring.crossing import crossed
from bayes_transfer.estimators.text.scoring.pooling import (
    held_out_log_scores,
    held_out_scores,
    pool,
)
from bayes_transfer.estimators.text.scoring.reverse_validation import BridgeCheck, mended
from bayes_transfer.estimators.text.scoring.word_scores import (
    WordScores,
    class_table,
    log_frequencies,
    scores_by,
)
from bayes_transfer.estimators.verdict import Evidence


@dataclass(frozen=True)
class Bridge:
    """What a topic model lends to the pool.

    `table` holds the unlabelled documents' word counts by class, as the topics assign them. Of
    the sources' counts, the share `common` joins them: one number, or one for each word and class.
    """

    table: np.ndarray
    source_weight: float
    common: float | np.ndarray


class Transfer:
    """The documents as seen from one target: its `own` labelled ones, and the sources'."""

    def __init__(self, bridge: Bridge, data: Corpus, target: int | None) -> None:
        self._bridge, self._n_classes = bridge, bridge.table.shape[1]
        is_source = data.labelled_sources(target)
        self._sources, self.own = data[is_source], data[data.labelled & ~is_source]
        self._target = data if target is None else data[data.domain == target]
        self._source_table = class_table(self._sources, self._n_classes)
        self._own_table = class_table(self.own, self._n_classes)
        self._source_scores = scores_by(self._source_table, self.own.counts)
        self._typical = (self._target if self._target.counts.nnz else data).counts

    def bridged(self, own: np.ndarray | None = None) -> np.ndarray:
        """The fitted topics' table, with all of the target's labelled documents or with `own`."""
        lent = self._bridge.source_weight * self._bridge.common * self._source_table
        return self._bridge.table + lent + (self._own_table if own is None else own)

    def held_out_scores(self, check: BridgeCheck) -> np.ndarray:
        """The pool's members × `own` documents × classes: scores learned without their folds."""
        if not len(self.own):
            return np.empty((0, 0, self._n_classes))
        return held_out_scores(partial(self._members, check), self.own, self._n_classes)

    def classifier(self, check: BridgeCheck, held_out: np.ndarray) -> WordScores:
        """The members pooled, with weights that the target's labels have corrected."""
        weights, offsets = self._prior(check, np.ones(len(self.own), dtype=bool))
        if len(self.own):
            weights, offsets = pool(held_out, self.own.labels, weights, offsets)
        members = self._members(check, self._own_table)
        return WordScores(np.tensordot(weights, [each.weights for each in members], 1), offsets)

    def evidence(self, check: BridgeCheck, held_out: np.ndarray, names: pd.Index) -> Evidence:
        labels, gains = self.own.labels, np.empty(0)
        if len(labels) and len(self._sources):
            borrowing = held_out_log_scores(held_out, labels, partial(self._prior, check))
            gains = borrowing - held_out_log_scores(held_out[-2:], labels, self._prior_alone)
        overall = evidence.log_bayes_factor(self._source_scores, labels)
        table_of = partial(class_table, n_classes=self._n_classes)
        # The sources count as so many of the target's documents if it follows them, else as none.
        rows = self._source_table.sum() * self._typical.shape[0] / self._typical.sum()
        followed = np.linspace(0.005, 0.995, 100) < expit(overall)
        return Evidence(
            n_labelled=len(labels),
            log_bayes_factor=overall,
            source_log_bayes_factors=evidence.by_source(self._sources, self.own, table_of, names),
            row_gains=gains,
            borrowed_rows=self._bridge.source_weight * rows * followed,
        )

    def likeness(self, names: pd.Index) -> pd.DataFrame:
        return evidence.likeness(self._sources, self._target, self._n_classes, names)

    def _members(self, check: BridgeCheck, own: np.ndarray) -> list[WordScores]:
        """The pool, given a table of some of the target's labelled documents."""
        unlabelled = self._target.counts[~self._target.labelled]
        tables = [crossed(own, unlabelled) if unlabelled.nnz and own.any() else own, own]
        if len(self._sources):
            tables = [self.bridged(own), self._source_table + own, *tables]
        members = [WordScores.of_table(table, self._typical) for table in tables]
        if len(self._sources) and check.confused:
            weights = mended(members[0].weights, members[1].weights, check.confused)
            members.insert(0, replace(members[0], weights=weights))
        return members

    def _prior(self, check: BridgeCheck, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members' weights and the classes' offsets, before the pool sees target labels."""
        alone, offsets = self._prior_alone(seen)
        if not len(self._sources):
            return alone, offsets
        labels = self.own.labels[seen]
        # Labels that speak against the sources move the weight to the target's own tables.
        trust = np.exp(min(evidence.log_bayes_factor(self._source_scores[seen], labels), 0))
        chosen = [1, 0, 0] if check.confused else [check.kept, not check.kept]
        borrowed = check.sharpness * np.array(chosen)
        offsets = log_frequencies(np.append(self._sources.labels, labels), self._n_classes)
        return np.append(trust * borrowed, (1 - trust) * alone), offsets

    def _prior_alone(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.full(2, 0.5), log_frequencies(self.own.labels[seen], self._n_classes)
