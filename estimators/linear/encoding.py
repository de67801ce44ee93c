"""From the user's rows to a linear model's data, by sums over parts of them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.blocks.linear.families import Family, Normal
from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.products import Products
from bayes_transfer.blocks.linear.sites import Array, Sites
from bayes_transfer.blocks.spread import Spread
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.linear.data import LinearData, OutcomeTotals
from bayes_transfer.estimators.linear.design import ROWS_FOR_SCALES, Design, Tally, is_missing
from bayes_transfer.estimators.linear.options import LinearOptions
from bayes_transfer.estimators.shards import Shards, added
from bayes_transfer.inference.limits import require_memory


@dataclass(frozen=True)
class Part:
    """A part of the rows. `X` is first the cells of `Schema.read`, and later the design matrix."""

    X: Any
    y: Array
    size: Array
    domain: Array
    start: int
    imputed: int

    def through(self, design: Design) -> Self:
        return replace(self, X=design.matrix(self.X, len(self.y)))

    def labelled_in(self, domains: Array) -> Array:
        """Which rows have an outcome, and are from the domains in a mask."""
        return domains[self.domain] & ~np.isnan(self.y)


class LinearEncoding(LinearOptions):
    """Learns the design and the outcome's scale. The kind of outcome supplies the first three."""

    def _family_type(self) -> type[Family]:
        raise NotImplementedError

    def _learn_outcome(self, shards: Shards) -> int:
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

    def _extend_design(self, cells: Shards, typical: Array) -> None:
        """Add any terms to the design that are learned from the `typical` domains' rows."""

    def _weight_names(self) -> list[str]:
        outputs, names = self._link[2], self._design.names
        return names if outputs == 1 else [f"{name}:{k}" for name in names for k in range(outputs)]

    def _family(self) -> Family:
        return self._family_type()(*self._link)

    def _encode(self, rows: Rows) -> LinearData:
        return self._encode_shards(Shards([rows]))

    def _encode_shards(self, shards: Shards) -> LinearData:
        outputs = self._learn_outcome(shards)
        schema = self._learn_schema(shards, outputs)
        cells = shards.map(self._reader()._read_part, schema)
        # Scales come from the sources, so that their fit does not depend on the target's rows.
        typical = np.arange(len(self.domains_)) != self._target
        sources, target, (unlabelled, _) = cells.sum(_tallies, schema, typical)
        usual, y = sources
        if not y.varies:
            typical, (usual, y) = np.ones_like(typical), added(sources, target)
        if not y.count:
            raise ValueError("y has no labelled rows.")
        everyone, unborrowed = sources[0] + target[0] + unlabelled, self._unborrowed(schema)
        self._design = Design.learn(schema, usual, everyone, unborrowed, self.priors or ())
        self._extend_design(cells, typical)
        self._link = *self._learn_link(y, cells, typical), outputs

        parts = cells.map(Part.through, self._design)
        count, total, squares = parts.sum(_moments, typical if y.count >= ROWS_FOR_SCALES else None)
        variances = squares / count - (total / count) ** 2
        layout = self._learn_layout(self._design, self._family(), variances)
        self._imputed = 0
        nothing = OutcomeTotals(*np.zeros((4, 0))), Sites.empty(0, len(layout.mean))
        return self._with_parts(parts, layout, *nothing)

    def _encode_more_shards(self, shards: Shards) -> LinearData:
        cells = shards.map(self._reader()._read_part, self._design.schema)
        parts, old = cells.map(_through_old_design, self._design), self._summaries
        if (kept := vars(self).get("_training")) is None:
            return self._with_parts(parts, old.layout, old.totals, old.likelier_sites)
        # Rows that are still at hand need no approximation.
        data = self._with_parts(parts, old.layout, old.totals, kept.frozen)
        rows, domain = Sample.joined([kept.rows, data.rows]), np.append(kept.domain, data.domain)
        return replace(data, rows=rows, domain=domain)

    def _learn_schema(self, shards: Shards, outputs: int) -> Schema:
        n_rows = 0 if shards.lazy else len(shards.parts[0])
        if n_rows and sparse.issparse(X := shards.parts[0].X):
            self._check_size(X.shape[1] * outputs, n_rows, outputs)
        schema = Schema.learn_in_parts(shards.map(self._reader()._features))
        widths = (1 if each.levels is None else len(each.levels) - 1 for each in schema.columns)
        self._check_size((1 + sum(widths)) * outputs, n_rows, outputs)
        return schema

    def _learn_link(self, y: Spread, cells: Shards, typical: Array) -> tuple[float, float]:
        """The family's centre and unit."""
        if self._family_type().conjugate:
            family: Family = Normal.of(y)
        else:
            (part,) = cells.parts
            chosen = part.labelled_in(typical)
            family = self._family_type().learn(part.y[chosen], part.size[chosen])
        return family.centre, family.unit

    def _with_parts(
        self, parts: Shards, layout: Layout, totals: OutcomeTotals, frozen: Sites
    ) -> LinearData:
        """The data of these rows, added to the `totals` and `frozen` sites of earlier ones."""
        family, n = self._family(), len(self.domains_)
        totals, frozen, part = totals.padded(n), frozen.padded(n), parts.parts[0]
        if family.conjugate:
            imputed, products = parts.sum(_products, family, n)
            statistics = products.as_sites(family)
            totals, frozen = totals + OutcomeTotals.of_statistics(statistics), frozen + statistics
        else:
            imputed = part.imputed
            totals += OutcomeTotals.of(family, part.y, part.size, part.domain, n)
        self._imputed += imputed
        if parts.lazy:
            kept = self._rows_for_report(parts, totals.rows)
            part = Part(kept.X, kept.y, np.ones(len(kept.y)), kept.domain, 0, 0)
        rows = Sample(part.X, part.y[:, None], part.size[:, None])
        return self._as_data(layout, totals, rows, part.domain, frozen)

    def _as_data(
        self, layout: Layout, totals: OutcomeTotals, rows: Sample, domain: Array, frozen: Sites
    ) -> LinearData:
        members = self._membership(layout, totals, self._family())
        has_sources = totals.rows[np.arange(len(totals)) != self._target].any()
        target = self._target if has_sources else None
        return LinearData(self._family(), layout, members, totals, rows, domain, frozen, target)

    def _read_part(self, rows: Rows, schema: Schema) -> Part:
        y, size, cells = (
            self._read_outcome(rows),
            self._read_size(rows),
            schema.read(self._features(rows)),
        )
        labelled = ~np.isnan(y)
        imputed = sum(int((is_missing(values) & labelled).sum()) for values in cells)
        return Part(cells, y, size, rows.domain, rows.start, imputed)

    def _sample(self, rows: Rows) -> Sample:
        """Rows to predict, without their outcomes."""
        X = self._design.matrix(self._design.schema.read(self._features(rows)), len(rows))
        return Sample(X, np.full((len(rows), 1), np.nan), self._read_size(rows)[:, None])

    def _features(self, rows: Rows) -> pd.DataFrame:
        if sparse.issparse(rows.X):
            n_bytes = 24 * np.prod(rows.X.shape, dtype=float)
            require_memory(n_bytes, "Centring these sparse rows", "Pass fewer rows at a time.")
            return pd.DataFrame(rows.X.toarray(), columns=self._columns)
        return rows.X.drop(columns=[self._size_column()], errors="ignore")


def _tallies(part: Part, schema: Schema, is_source: Array) -> list[tuple[Tally, Spread]]:
    """Features and outcomes of the sources' labelled rows, of the target's, and of the rest."""
    groups = part.labelled_in(is_source), part.labelled_in(~is_source), np.isnan(part.y)
    return [(Tally.of(schema, part.X, each), Spread.of(part.y[each])) for each in groups]


def _moments(part: Part, domains: Array | None) -> tuple[float, Array, Array]:
    """The count, sums and sums of squares of some domains' labelled rows, or of all rows."""
    chosen = np.ones(len(part.y)) if domains is None else 1.0 * part.labelled_in(domains)
    return chosen.sum(), chosen @ part.X, np.einsum("n,nf,nf->f", chosen, part.X, part.X)


def _products(part: Part, family: Family, n_domains: int) -> tuple[int, Products]:
    return part.imputed, Products.of(family, part.X, part.y, part.domain, n_domains)


def _through_old_design(part: Part, design: Design) -> Part:
    design.warn_if_constants_vary(part.X)
    return part.through(design)
