"""Pool the bridge, the sources' labels and the target's, and weigh the evidence for borrowing.

The pool holds tables of word counts by class. Two need sources: the bridge from all labels, and
naive Bayes on all labels. Two are the same from the target's labels alone. Reverse validation sets
their weights, and any target labels then correct them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.scoring import evidence
from bayes_transfer.estimators.text.scoring.reverse_validation import BridgeCheck, Crossing
from bayes_transfer.estimators.text.scoring.word_scores import (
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

    `table` holds the unlabelled documents' word counts by class, as the topics assign them. Of
    the sources' counts, the share `common` joins them: one number, or one for each word and class.
    """

    table: np.ndarray
    source_weight: float
    cross: Crossing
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
        self._source_scores = evidence.scores_from(self._sources, self.own, self._n_classes)
        self._typical = (self._target if self._target.counts.nnz else data).counts

    def bridged(self, own: np.ndarray | None = None) -> np.ndarray:
        """The fitted topics' table, with all of the target's labelled documents or with `own`."""
        lent = self._bridge.source_weight * self._bridge.common * self._source_table
        return self._bridge.table + lent + (self._own_table if own is None else own)

    def classifier(self, check: BridgeCheck) -> WordScores:
        """The tables pooled, with weights that the target's labels have corrected."""
        weights, offsets = self._prior(check, np.ones(len(self.own), dtype=bool))
        if len(self.own):
            weights, offsets = pool(self._held_out_scores(), self.own.labels, weights, offsets)
        own = self._own_table
        tables = self._tables(own) if len(self._sources) else [self.bridged(), own]
        each = [WordScores.of_table(table, self._typical).weights for table in tables]
        return WordScores(np.tensordot(weights, each, 1), offsets)

    def _tables(self, own: np.ndarray) -> Sequence[np.ndarray]:
        unlabelled = self._target.counts[~self._target.labelled]
        crossed = own
        if unlabelled.nnz and own.any():
            crossed = self._bridge.cross(own / self._bridge.source_weight, unlabelled)
        borrowed = [self.bridged(own), self._source_table + own] if len(self._sources) else []
        return [*borrowed, crossed, own]

    def _held_out_scores(self) -> np.ndarray:
        return held_out_scores(self._tables, self.own, self._n_classes, self._typical)

    def _prior(self, check: BridgeCheck, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tables' weights and the classes' offsets, before the pool sees target labels."""
        alone, offsets = self._prior_alone(seen)
        if not len(self._sources):
            return alone, offsets
        labels = self.own.labels[seen]
        # Labels that speak against the sources move the weight to the target's own tables.
        trust = np.exp(min(evidence.log_bayes_factor(self._source_scores[seen], labels), 0))
        borrowed = check.sharpness * np.array([check.kept, not check.kept])
        offsets = log_frequencies(np.append(self._sources.labels, labels), self._n_classes)
        return np.append(trust * borrowed, (1 - trust) * alone), offsets

    def _prior_alone(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.full(2, 0.5), log_frequencies(self.own.labels[seen], self._n_classes)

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
        members = rows_by_domain(self._sources.domain)
        return {names[d]: self._sources[rows] for d, rows in members.items()}

    def _gains(self, check: BridgeCheck) -> np.ndarray:
        """Each labelled target document's held-out log score, less that without sources."""
        scores, labels = self._held_out_scores(), self.own.labels
        borrowing = held_out_log_scores(scores, labels, partial(self._prior, check))
        return borrowing - held_out_log_scores(scores[-2:], labels, self._prior_alone)
