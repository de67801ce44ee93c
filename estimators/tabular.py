"""The transfer report of every model that predicts an outcome from a table."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from cachetools import LRUCache
from sklearn.base import is_classifier
from sklearn.utils import Tags

from bayes_transfer.estimators import source_ranking
from bayes_transfer.estimators.labelling import LabelSuggester
from bayes_transfer.estimators.report import CANNOT_TELL, TransferReport
from bayes_transfer.estimators.row_samples import RowSample
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.estimators.updating import Updatable
from bayes_transfer.estimators.verdict import Evidence, overview, report_evidence

MAX_REHEARSALS = 30
MAX_DOMAINS_IN_OVERVIEW = 30
# Of a domain with more labelled rows than this, a sample is cross-validated.
MAX_JUDGED_ROWS = 2000
_HELD_OUT_ROWS = 200
_CELLS_AT_ONCE, _REMEMBERED_BYTES = 2**22, 2**28
_ROWS_ELSEWHERE = (
    "The rows stayed on Dask's workers, but for a sample of the target's (with no target, of the "
    "smallest domains'). So other domains have no gain, and sources are neither rehearsed nor "
    "ranked by their features. For those, fit to a sample of the rows in memory."
)

type Arrays = tuple[np.ndarray, np.ndarray]


class TabularPredictor(LabelSuggester, Updatable):
    """Base, with `Classifier` or `Regressor`, of the models that take a table of features."""

    data_kind = "table"
    labels_needed = "source, and target if any"

    # After a fit to Dask's rows, only a sample is at hand, and this many were unlabelled.
    _is_sample, _unlabelled_elsewhere = False, 0

    def to_arviz(self, draws: int = 1000) -> xr.DataTree:
        if self._is_sample:
            raise ValueError(
                "to_arviz() needs the training rows, and they stayed on Dask's workers. Fit to a "
                "sample of them in memory; idata_ has this fit's draws."
            )
        return super().to_arviz(draws)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _evidence(self, target: int) -> Evidence:
        raise NotImplementedError

    def _labelled_sizes(self) -> np.ndarray:
        """How many labelled rows each domain has."""
        raise NotImplementedError

    def _source_profiles(self) -> np.ndarray:
        """Domains × numbers that describe each one's relation between features and outcome."""
        raise NotImplementedError

    def _numeric_rows(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """The training rows, unlabelled ones included.

        They are a dense or CSR matrix with columns on like scales, the outcome as floats (a class
        as its position, NaN if unlabelled), and each row's domain.
        """
        raise NotImplementedError

    def _rehearsal_gains(self, source: int, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """The gain in log score, from the other sources, on each `held_out` row of `source`.

        The source plays the target with only its `seen` rows. Both are positions in
        `_numeric_rows`. This is called up to 30 times, so it should reuse the fitted draws.
        """
        raise NotImplementedError

    def _rehearses(self) -> bool:
        return True

    def _report_notes(self) -> tuple[str, ...]:
        """What the encoding did to the data, such as cells imputed and columns left out."""
        return ()

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata_["posterior"].to_dataset()

    def _memo(self, work: Callable[..., Arrays], *key: Any) -> Arrays:
        """`work(*key)`, remembered, since each block of rows to predict asks for every domain."""
        cache, lock = self._remembered
        with lock:
            if (found := cache.get(key)) is None:
                found = work(*key)
                if cache.getsizeof(found) <= cache.maxsize:
                    cache[key] = found
        return found

    @cached_property
    def _remembered(self) -> tuple[LRUCache[Any, Arrays], Any]:
        return LRUCache(_REMEMBERED_BYTES, _n_bytes), threading.Lock()

    def _rows_for_report(self, parts: Shards, sizes: np.ndarray) -> RowSample:
        """Gather what the default report cross-validates, given each domain's labelled rows."""
        wanted = _smallest(sizes) if self._target is None else [self._target]
        group_of = np.full(len(sizes), -1)
        group_of[wanted] = wanted
        sample = RowSample.gather(parts, group_of, MAX_JUDGED_ROWS)
        self._is_sample = True
        self._unlabelled_elsewhere += int(sample.unlabelled)
        return sample

    def _report(self, target: int | None) -> TransferReport:
        if target is None:
            # Of many domains, the smallest borrow most.
            names, chosen = self.domains_.tolist(), _smallest(self._labelled_sizes())
            reports = [report_evidence(names[each], self._evidence(each)) for each in chosen]
            return overview(reports, len(names), self._report_notes())
        evidence = self._evidence(target)
        X, outcome, domain = self._numeric_rows()
        notes = self._report_notes()
        if unlabelled := int(np.isnan(outcome).sum()) + self._unlabelled_elsewhere:
            notes += (f"Skipped {unlabelled:,} unlabelled rows in fitting.",)
        report = report_evidence(self.domains_.tolist()[target], evidence, notes)
        if report.sources.empty:
            return report

        positions = self.domains_.get_indexer(report.sources.index)
        clusters = source_ranking.clusters(self._source_profiles()[positions])
        report = replace(report, sources=report.sources.assign(cluster=clusters))
        if self._is_sample:
            lacks = report.verdict == CANNOT_TELL or not len(evidence.row_gains)
            return replace(report, notes=(_ROWS_ELSEWHERE, *notes)) if lacks else report
        if not evidence.n_labelled and target in domain:
            likeness = source_ranking.without_labels(
                X, outcome if is_classifier(self) else None, domain, target, positions, self._rng()
            )
            ranked = report.sources.assign(**likeness).iloc[source_ranking.best_first(likeness)]
            report = replace(report, sources=ranked, notes=(source_ranking.CAVEAT, *report.notes))
        if report.verdict == CANNOT_TELL and self._rehearses():
            labelled = np.where(np.isnan(outcome), -1, domain)
            report = self._with_rehearsal(report, positions, labelled, evidence.n_labelled)
        return report

    def _with_rehearsal(
        self, report: TransferReport, sources: np.ndarray, domain: np.ndarray, size: int
    ) -> TransferReport:
        """Add what borrowing gained when each source played the target with `size` rows."""
        rng = self._rng()
        counts = np.bincount(domain[domain >= 0], minlength=len(self.domains_))
        players = np.sort(
            rng.permutation(np.sort(sources[counts[sources] >= size + 2]))[:MAX_REHEARSALS]
        )
        if len(players) < 2:
            return report
        gains = []
        for source in players:
            rows = rng.permutation(np.flatnonzero(domain == source))
            gains.append(self._rehearsal_gains(source, rows[:size], rows[size:][:_HELD_OUT_ROWS]))
        table = pd.DataFrame(
            {
                "gain": [each.mean() for each in gains],
                "held_out_rows": [len(each) for each in gains],
            },
            index=self.domains_[players].rename("source"),
        ).sort_values("gain", ascending=False)
        note = (
            f"When {len(table)} sources in turn played the target with {size} labelled rows, "
            f"borrowing helped {(table['gain'] > 0).sum()} of them, and gained "
            f"{table['gain'].mean():+.3f} ± {table['gain'].sem():.3f} in log score per row. "
            "That applies to the target only if it is like them."
        )
        return replace(
            report, tables={**report.tables, "Rehearsal": table}, notes=(note, *report.notes)
        )


def rows_at_once(width: int) -> int:
    """How many rows to encode at a time. A block pays for each domain in it, so it is large."""
    return 1 + _CELLS_AT_ONCE // max(width, 8)


def _n_bytes(arrays: Arrays) -> int:
    return sum(each.nbytes for each in arrays)


def _smallest(sizes: np.ndarray) -> np.ndarray:
    return np.argsort(sizes, kind="stable")[:MAX_DOMAINS_IN_OVERVIEW]
