"""A regression's fitted curve along one feature, as a table and as a plot."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.linear.design import Design
from bayes_transfer.estimators.linear.encoding import Part
from bayes_transfer.estimators.linear.outcomes import LinearRegressor
from bayes_transfer.estimators.linear.radial import MOST_ROWS, RadialDesign, add_bumps
from bayes_transfer.estimators.row_samples import RowSample
from bayes_transfer.estimators.shards import Shards
from bayes_transfer.inference.checks import Between, require_probability

MAX_CENTRES = 200
_POINTS = 100


class CurveRegressor(LinearRegressor):
    """Base of the regressions that are better read as curves than as coefficients.

    Parameters
    ----------
    n_centres
        The most bumps to use. There is at most one for every ten source rows.
    """

    n_centres: Annotated[int, Between(2, MAX_CENTRES)] = 20

    def curve(self, feature: Hashable, domain: Hashable = None, prob: float = 0.9) -> pd.DataFrame:
        """A domain's mean outcome along a numeric feature, with the others at their averages.

        The column `population` is the curve that the domains share. Counts and proportions are on
        the scale of `effects`, and dates are in days since 1970.
        """
        require_probability(prob, "prob")
        grids = self._grids()
        if feature not in grids:
            raise ValueError(f"feature must be one of the numeric {list(grids)}, not {feature!r}.")
        cells = [
            grids[feature] if each.name == feature else self._average(position)
            for position, each in enumerate(self._design.schema.columns)
        ]
        X, hierarchy = self._design.matrix(cells, _POINTS).T, self._hierarchy()
        position = self._target if domain is None else self._domain_position(domain)
        shared = hierarchy.draws["w0"]
        own = shared if position is None else self._weights(hierarchy, position)[0]
        lower, upper = np.quantile(own @ X, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        table = {"mean": own.mean(axis=0) @ X, "lower": lower, "upper": upper}
        table["population"] = shared.mean(axis=0) @ X
        return pd.DataFrame(table, pd.Index(grids[feature], name=feature)) + self._family().centre

    def plot(self, ax: Axes | None = None, feature: Hashable = None) -> Axes:
        """Draw the shared curve and the target's, by default along the feature that moves most."""
        curves = [self.curve(each) for each in (self._grids() if feature is None else [feature])]
        if not curves:
            return super().plot(ax)
        curve, ax = max(curves, key=lambda each: each["population"].std()), plots.axes(ax)
        name = "population" if self.target is None else plots.literal(self.target)
        ax.fill_between(curve.index, curve["lower"], curve["upper"], color=plots.BLUE, alpha=0.2)
        ax.plot(curve["mean"], color=plots.BLUE, label=f"{name}, with its 90% interval")
        if self.target is not None:
            ax.plot(curve["population"], "--", color=plots.ORANGE, label="shared by the sources")
        ax.set(title="The curve that transfers", ylabel="mean outcome")
        ax.set_xlabel(plots.literal(curve.index.name))
        ax.legend(frameon=False)
        return ax

    def _extend_design(self, cells: Shards, typical: np.ndarray) -> None:
        design = self._design
        curved = ~design.among(self._unborrowed(design.schema))
        curved[0] = False
        rows = RowSample.gather(cells.map(_with_rates, design), np.where(typical, 0, -1), MOST_ROWS)
        self._design = add_bumps(design, curved, rows.X, rows.y, rows.domain, self.n_centres)

    def _grids(self) -> dict[Hashable, np.ndarray]:
        check_is_fitted(self)
        design = self._design
        if not isinstance(design, RadialDesign):
            return {}
        low, high = design.usual_range
        steps, columns = np.linspace(low, high, _POINTS).T[1:], design.schema.columns
        return {
            columns[term.column].name: term.centre + term.scale * grid
            for term, grid in zip(design.terms, steps, strict=True)
            if term.is_number
        }

    def _average(self, column: int) -> np.ndarray:
        """Cells that put a column at its average: a number's centre, and no particular level."""
        numbers = (each for each in self._design.terms if each.column == column and each.is_number)
        return np.full(_POINTS, next((each.centre for each in numbers), -1))


def _with_rates(part: Part, design: Design) -> Part:
    return replace(part.through(design), y=part.y / np.maximum(part.size, 1e-12))
