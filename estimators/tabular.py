"""The transfer report of every model that predicts an outcome from a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags

from bayes_transfer.estimators import source_ranking
from bayes_transfer.estimators.labelling import LabelSuggester
from bayes_transfer.estimators.report import CANNOT_TELL, TransferReport
from bayes_transfer.estimators.updating import Updatable
from bayes_transfer.estimators.verdict import Evidence, report_evidence

MAX_REHEARSALS = 30
MAX_DOMAINS_IN_OVERVIEW = 30
_HELD_OUT_ROWS = 200


class TabularPredictor(LabelSuggester, Updatable):
    """Base, with `Classifier` or `Regressor`, of the models that take a table of features."""

    data_kind = "table"
    labels_needed = "source, and target if any"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _evidence(self, target: int) -> Evidence:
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

    def _report(self, target: int | None) -> TransferReport:
        if target is None:
            return self._overview()
        evidence = self._evidence(target)
        X, outcome, domain = self._numeric_rows()
        notes = self._report_notes()
        if unlabelled := int(np.isnan(outcome).sum()):
            notes += (f"Skipped {unlabelled:,} unlabelled rows in fitting.",)
        report = report_evidence(self.domains_.tolist()[target], evidence, notes)
        if report.sources.empty:
            return report

        positions = self.domains_.get_indexer(report.sources.index)
        clusters = source_ranking.clusters(self._source_profiles()[positions])
        report = replace(report, sources=report.sources.assign(cluster=clusters))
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

    def _overview(self) -> TransferReport:
        """A line for each domain; of many, for the smallest, which borrow most."""
        sizes = np.bincount(self._numeric_rows()[2], minlength=len(self.domains_))
        chosen = np.argsort(sizes, kind="stable")[:MAX_DOMAINS_IN_OVERVIEW]
        columns = ("verdict", "gain", "gain_se", "borrowed_rows")
        reports = [report_evidence(None, self._evidence(position)) for position in chosen]
        table = pd.DataFrame(
            [{name: getattr(report, name) for name in columns} for report in reports],
            index=self.domains_[chosen].rename("domain"),
        ).sort_values("gain", ascending=False)
        which = "" if len(chosen) == len(sizes) else " smallest"
        tally = ", ".join(
            f"{count} {verdict!r}" for verdict, count in table["verdict"].value_counts().items()
        )
        return TransferReport(
            target=None,
            summary=f"Each domain borrows from the others. Verdicts of the {len(chosen)}{which} "
            f"domains: {tally}. For the evidence on one, call transfer_report(target=...).",
            tables={"Domains": table},
            notes=self._report_notes(),
        )
