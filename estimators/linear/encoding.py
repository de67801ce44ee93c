"""From the user's rows to a linear model's data, at the first fit and at each update."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.likelihood import Sample
from bayes_transfer.blocks.linear.sites import Sites
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.linear.data import LinearData, OutcomeTotals
from bayes_transfer.estimators.linear.design import ROWS_FOR_SCALES, Design, is_missing
from bayes_transfer.estimators.linear.options import LinearOptions
from bayes_transfer.inference.limits import require_memory


class LinearEncoding(LinearOptions):
    """Learns the design and the outcome's scale. The kind of outcome supplies the first four."""

    def _family_type(self) -> type[Family]:
        raise NotImplementedError

    def _learn_outcome(self, rows: Rows) -> int:
        """Learn what is needed to read outcomes, and return the number of linear predictors."""
        raise NotImplementedError

    def _read_outcome(self, rows: Rows) -> np.ndarray:
        """Floats, NaN where a row is unlabelled."""
        raise NotImplementedError

    def _size_column(self) -> Hashable | None:
        """The column of trials or exposures, which is no feature."""
        return None

    def _read_size(self, rows: Rows) -> np.ndarray:
        return np.ones(len(rows))

    def _extend_design(self, rows: Rows, cells: list[np.ndarray], typical: np.ndarray) -> None:
        """Add any terms to the design that are learned from the `typical` rows."""

    def _weight_names(self) -> list[str]:
        outputs, names = self._link[2], self._design.names
        return names if outputs == 1 else [f"{name}:{k}" for name in names for k in range(outputs)]

    def _family(self) -> Family:
        return self._family_type()(*self._link)

    def _encode(self, rows: Rows) -> LinearData:
        self._check_options()
        outputs = self._learn_outcome(rows)
        y, size = self._read_outcome(rows), self._read_size(rows)
        labelled = ~np.isnan(y)
        if not labelled.any():
            raise ValueError("y has no labelled rows.")
        # Scales come from the sources, so that their fit does not depend on the target's rows.
        typical = labelled & (rows.domain != self._target)
        if not typical.any() or not np.ptp(y[typical]):
            typical = labelled

        if sparse.issparse(rows.X):
            self._check_size(rows.X.shape[1] * outputs, len(rows), outputs)
        table = self._features(rows)
        schema = Schema.learn(table)
        widths = (
            1 if column.levels is None else len(column.levels) - 1 for column in schema.columns
        )
        self._check_size((1 + sum(widths)) * outputs, len(rows), outputs)
        cells = schema.read(table)
        unborrowed = self._unborrowed(table.columns)
        self._design = Design.learn(schema, cells, typical, unborrowed, self.priors or ())
        self._extend_design(rows, cells, typical)
        self._imputed = sum(int(is_missing(values[labelled]).sum()) for values in cells)
        X = self._design.matrix(cells, len(rows))

        learned = self._family_type().learn(y[typical], size[typical])
        self._link = learned.centre, learned.unit, outputs
        variances = (X[typical] if typical.sum() >= ROWS_FOR_SCALES else X).var(axis=0)
        layout = self._learn_layout(self._design, self._family(), variances)
        sample = Sample(X, y[:, None], size[:, None])
        totals = OutcomeTotals.of(self._family(), sample, rows.domain, len(self.domains_))
        frozen = Sites.empty(len(self.domains_), len(layout.mean))
        return self._as_data(layout, totals, sample, rows.domain, frozen)

    def _encode_more(self, rows: Rows) -> LinearData:
        cells = self._design.schema.read(self._features(rows))
        self._design.warn_if_constants_vary(cells)
        y, size = self._read_outcome(rows), self._read_size(rows)
        self._imputed += sum(int(is_missing(values[~np.isnan(y)]).sum()) for values in cells)
        sample = Sample(self._design.matrix(cells, len(rows)), y[:, None], size[:, None])
        old, domain, n = self._summaries, rows.domain, len(self.domains_)
        totals = old.totals.padded(n).map(
            np.add, OutcomeTotals.of(self._family(), sample, domain, n)
        )
        frozen = old.likelier_sites
        if (kept := vars(self).get("_training")) is not None:
            # Rows that are still at hand need no approximation.
            sample, domain = (
                Sample.joined([kept.rows, sample]),
                np.concatenate([kept.domain, domain]),
            )
            frozen = kept.frozen
        return self._as_data(old.layout, totals, sample, domain, frozen.padded(n))

    def _as_data(
        self, layout: Layout, totals: OutcomeTotals, rows: Sample, domain: np.ndarray, frozen: Sites
    ) -> LinearData:
        members = self._membership(layout, totals, self._family())
        has_sources = totals.rows[np.arange(len(totals)) != self._target].any()
        target = self._target if has_sources else None
        return LinearData(self._family(), layout, members, totals, rows, domain, frozen, target)

    def _sample(self, rows: Rows) -> Sample:
        """Rows to predict, without their outcomes."""
        X = self._design.matrix(self._design.schema.read(self._features(rows)), len(rows))
        return Sample(X, np.full((len(rows), 1), np.nan), self._read_size(rows)[:, None])

    def _features(self, rows: Rows) -> pd.DataFrame:
        if sparse.issparse(rows.X):
            remedy = "Pass fewer rows at a time."
            require_memory(
                24 * np.prod(rows.X.shape, dtype=float), "Centring these sparse rows", remedy
            )
            return pd.DataFrame(rows.X.toarray(), columns=self._columns)
        return rows.X.drop(columns=[self._size_column()], errors="ignore")
