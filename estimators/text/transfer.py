"""Pool the bridge, the sources' labels and the target's, and weigh the evidence for borrowing.

There are three tables of word counts by class: the bridge's, that of all labelled documents, and
that of the target's. Reverse validation sets their weights, and target labels then correct them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_transfer.estimators.text import evidence
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.reverse_validation import BridgeCheck, Crossing
from bayes_transfer.estimators.text.word_scores import (
    WordScores,
    class_table,
    held_out_log_scores,
    held_out_scores,
    log_frequencies,
    pool,
)
from bayes_transfer.estimators.verdict import Evidence


@dataclass(frozen=True)
class Bridge:
    """What a topic model lends to the pool.

    `table` holds the unlabelled documents' word counts by class, as the topics assign them.
    """

    table: np.ndarray
    source_weight: float
    cross: Crossing


class Transfer:
    """The documents as seen from one target: its `own` labelled ones, and the sources'."""

    def __init__(self, bridge: Bridge, data: Corpus, target: int | None) -> None:
        self._bridge, self._n_classes = bridge, bridge.table.shape[1]
        is_source = data.labelled_sources(target)
        self._sources, self.own = data[is_source], data[data.labelled & ~is_source]
        self._target = data[data.domain == target]
        self._source_table = class_table(self._sources, self._n_classes)
        self._source_scores = evidence.scores_from(self._sources, self.own, self._n_classes)
        self._typical = (self._target if self._target.counts.nnz else data).counts
        self.tables = self._tables(class_table(self.own, self._n_classes))

    def classifier(self, check: BridgeCheck) -> WordScores:
        """The three tables pooled, with weights that the target's labels have corrected."""
        weights, offsets = self._prior(check, np.ones(len(self.own), dtype=bool))
        if len(self.own):
            scores = held_out_scores(self._tables, self.own, self._n_classes, self._typical)
            weights, offsets = pool(scores, self.own.labels, weights, offsets)
        each = [WordScores.of_table(table, self._typical).weights for table in self.tables]
        return WordScores(np.tensordot(weights, each, 1), offsets)

    def _tables(self, own: np.ndarray) -> Sequence[np.ndarray]:
        lent = self._bridge.source_weight * self._source_table
        return [self._bridge.table + lent + own, self._source_table + own, own]

    def _prior(self, check: BridgeCheck, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tables' weights and the classes' offsets, before the pool sees target labels."""
        labels = self.own.labels[seen]
        # Labels that speak against the sources move the weight to the target's own table.
        trust = np.exp(min(evidence.log_bayes_factor(self._source_scores[seen], labels), 0))
        weight = trust * check.sharpness
        weights = np.array([weight * check.kept, weight * (not check.kept), 1 - trust])
        return weights, log_frequencies(np.append(self._sources.labels, labels), self._n_classes)

    def evidence(self, check: BridgeCheck, names: list[Any]) -> Evidence:
        labels = self.own.labels
        by_source = {
            name: evidence.log_bayes_factor(
                evidence.scores_from(source, self.own, self._n_classes), labels
            )
            for name, source in self._each_source(names).items()
        }
        overall = evidence.log_bayes_factor(self._source_scores, labels)
        rows = self._sources.counts.sum() * self._typical.shape[0] / self._typical.sum()
        followed = np.linspace(0.005, 0.995, 100) < expit(overall)
        return Evidence(
            n_labelled=len(labels),
            log_bayes_factor=overall,
            source_log_bayes_factors=pd.Series(by_source, dtype=float),
            row_gains=self._gains(check) if len(labels) and by_source else np.empty(0),
            borrowed_rows=self._bridge.source_weight * rows * followed,
        )

    def likeness(self, names: list[Any]) -> pd.DataFrame:
        rows = {
            name: evidence.likeness(source, self._target, self._n_classes)
            for name, source in self._each_source(names).items()
        }
        return pd.DataFrame(rows.values(), index=list(rows))

    def _each_source(self, names: list[Any]) -> dict[Any, Corpus]:
        domain = pd.Series(self._sources.domain)
        return {names[d]: self._sources[rows] for d, rows in domain.groupby(domain).indices.items()}

    def _gains(self, check: BridgeCheck) -> np.ndarray:
        """Each labelled target document's log score, less that of a bridge from the others."""
        unlabelled, labels = self._target.counts[~self._target.labelled], self.own.labels

        def tables_alone(own: np.ndarray) -> Sequence[np.ndarray]:
            return [self._bridge.cross(own, unlabelled) if unlabelled.nnz else own, own]

        def prior_alone(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return np.full(2, 0.5), log_frequencies(labels[seen], self._n_classes)

        borrowing, alone = (
            held_out_log_scores(
                held_out_scores(tables, self.own, self._n_classes, self._typical), labels, prior
            )
            for tables, prior in (
                (self._tables, partial(self._prior, check)),
                (tables_alone, prior_alone),
            )
        )
        return borrowing - alone
