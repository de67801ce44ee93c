"""What `compare` returns: the ranked methods, the verdict and the one to use."""

import html
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.evaluation.curves import LearningCurve, learning_curve
from bayes_transfer.evaluation.page import write_page
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import SIGNIFICANCE, configured, estimate

SOURCE_ONLY, TARGET_ONLY, POOLED = "SRC (source only)", "TGT (target only)", "ALL (pooled)"
CURVE_REPEATS = 4
LEAST_ROWS_FOR_CURVE = 6


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Methods scored on the same held-out target rows.

    Attributes
    ----------
    scores
        The `log_density` and `prediction` of each `model` for each held-out `row`.
    candidates
        Every method as it was scored, unfitted.
    fitted
        The catalogue's models among them, fitted to all the rows.
    """

    scores: pd.DataFrame
    candidates: Mapping[str, Any]
    fitted: Mapping[str, Any]
    problem: Problem
    time: Hashable
    seed: int
    n_jobs: int | None

    @cached_property
    def table(self) -> pd.DataFrame:
        """Best first: mean log score, paired gain over target-only, and accuracy or RMSE."""
        rows = {
            name: (*estimate(scores)[:2], *self._gain(name, TARGET_ONLY))
            for name, scores in self._row_scores.items()
        }
        columns = ["log_score", "se", "gain", "gain_se", "p_value"]
        table = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("model")
        truth = self.problem.y.to_numpy()[self.scores["row"]]
        predicted, by_model = self.scores["prediction"], self.scores["model"]
        if is_classifier(next(iter(self.fitted.values()))):
            table["accuracy"] = (predicted == truth).groupby(by_model).mean()
        else:
            squares = (predicted - truth).astype(float) ** 2
            table["rmse"] = np.sqrt(squares.groupby(by_model).mean())
        return table.sort_values("log_score", ascending=False, kind="stable")

    @property
    def model_name(self) -> str:
        """The best of the catalogue's models, which gives the verdict."""
        return next(name for name in self.table.index if name in self.fitted)

    @property
    def report(self) -> TransferReport:
        return self.fitted[self.model_name].transfer_report()

    @property
    def verdict(self) -> str | None:
        """ "borrow", "do not borrow" or "cannot tell", from the evidence in `report`."""
        return self.report.verdict

    @property
    def best_name(self) -> str:
        """`model_name`, unless the table's leader beats it by more than chance would."""
        leader, rivals = self.table.index[0], max(len(self.table) - len(self.fitted), 1)
        # On a few rows, one of many baselines usually leads by luck: hence Bonferroni's division.
        is_clear = self._gain(leader, self.model_name)[2] < SIGNIFICANCE / rivals
        return leader if is_clear else self.model_name

    @cached_property
    def best_(self) -> Any:
        """The method `best_name`, fitted to all the rows."""
        if self.best_name in self.fitted:
            return self.fitted[self.best_name]
        best = configured(self.candidates[self.best_name])
        return best.fit(self.problem.X, self.problem.y, **self.problem.routing)

    @cached_property
    def curve(self) -> LearningCurve | None:
        """`model_name` against target-only and pooled, fitted on first use; None with few rows."""
        if len(self.problem.labelled_target) < LEAST_ROWS_FOR_CURVE:
            return None
        names = [name for name in (TARGET_ONLY, self.model_name, POOLED) if name in self.candidates]
        model = self.fitted[self.model_name]
        return learning_curve(
            {name: self.candidates[name] for name in names},
            self.problem.X,
            self.problem.y,
            **self.problem.routing,
            domain=model.domain,
            target=model.target,
            repeats=CURVE_REPEATS,
            time=self.time,
            random_state=self.seed,
            n_jobs=self.n_jobs,
            progress=model.progress,
        )

    @property
    def summary(self) -> str:
        """What was held out, and which method to use."""
        if self.scores.empty:
            return "No labelled target row could be held out, so no method has a score."
        leader = self.table.index[0]
        luck = "" if leader == self.best_name else f" {leader} leads, but by no more than chance."
        return f"Held-out target rows: {len(self._row_scores):,}. Use {self.best_name}.{luck}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each method's gain over target-only, with a bar of ± 2 paired standard errors."""
        table = self.table[::-1]
        ax = plots.axes(ax, height=1.4 + 0.3 * len(table))
        for position, (name, row) in enumerate(table.iterrows()):
            colour = plots.BLUE if name in self.fitted else plots.GREY
            ax.errorbar(row["gain"], position, xerr=2 * row["gain_se"], fmt="o", color=colour)
        ax.axvline(0, color=plots.GREY, linestyle="--", linewidth=1)
        ax.set_yticks(range(len(table)), [plots.literal(name) for name in table.index])
        ax.set(xlabel="gain in log score per row over target-only (± 2 se)")
        return ax

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one self-contained page: verdict, sources, scores, curves and diagnostics."""
        write_page(self, path)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3f}".format)
        return f"Verdict: {self.verdict}. {self.report.summary}\n{self.summary}\n\n{table}"

    def _repr_html_(self) -> str:
        text = html.escape(f"{self.report.summary} {self.summary}")
        table = self.table.to_html(float_format="{:.3f}".format, border=0)
        return f"<div><h4>Verdict: {self.verdict}</h4><p>{text}</p>{table}</div>"

    @cached_property
    def _row_scores(self) -> pd.DataFrame:
        """Rows × methods. Repeats are averaged first, since they are not new evidence."""
        by_row = self.scores.pivot_table("log_density", "row", "model", dropna=False)
        return by_row.reindex(columns=list(self.candidates))

    def _gain(self, name: str, reference: str) -> tuple[float, float, float]:
        return estimate(self._row_scores[name] - self._row_scores.get(reference, np.nan))
