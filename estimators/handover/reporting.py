"""What a wrapped model tells the transfer report, and its plot."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import logsumexp

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.handover.evidence import log_bayes_factor
from bayes_transfer.estimators.handover.stages import Inputs, Stages
from bayes_transfer.estimators.held_out import cross_validated
from bayes_transfer.estimators.labelling import spread_over
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.verdict import Evidence
from bayes_transfer.inference import nuts
from bayes_transfer.inference.diagnostics import labelled_entries
from bayes_transfer.inference.settings import NUTS
from bayes_transfer.inference.structure import Structure

PARAMETERS = "Parameters"
_FOLDS = 4
_SHORT_NUTS = NUTS(draws=300, tune=150, chains=1)


class WrappedModel(Stages):
    """Base of the estimator that hands a wrapped model's posterior from sources to target."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each parameter in the sources, and after the target's rows."""
        table = self._parameters().head(plots.MAX_BARS)
        ax, rows = plots.axes(ax, height=1.6 + 0.35 * len(table)), np.arange(len(table))
        for shift, (stage, colour) in enumerate(
            {"sources": plots.ORANGE, "now": plots.BLUE}.items()
        ):
            if stage in table:
                style: dict[str, Any] = {"fmt": "o", "color": colour, "label": stage}
                ax.errorbar(table[stage], rows + shift / 4, xerr=2 * table[f"{stage}_sd"], **style)
        ax.set_yticks(rows + 1 / 8, [plots.literal(name) for name in table.index])
        ax.invert_yaxis()
        ax.set(title="The posterior that was handed over", xlabel="mean ± 2 sd")
        ax.legend(frameon=False)
        return ax

    def _parameters(self) -> pd.DataFrame:
        names = list(self._lent.shapes if self._lent else self._posterior)
        columns: dict[str, np.ndarray] = {}
        for stage, draws in {"sources": self._pooled, "now": self._posterior}.items():
            if draws is not None:
                labels, values = labelled_entries(draws[names])
                columns |= {stage: values.mean(axis=(1, 2)), f"{stage}_sd": values.std(axis=(1, 2))}
        return pd.DataFrame(columns, pd.Index(labels, name="parameter"))

    def _report(self, target: int | None) -> TransferReport:
        if target is None:
            summary = "With no target, all rows are pooled. Name one to learn whether it should be."
            return TransferReport(None, summary, tables={PARAMETERS: self._parameters()})
        if target != self._target:
            other = copy.copy(self)
            other._target, other._lent, other._lent_weight = target, None, self.source_weight
            other._fit_encoded(self._training_data("A report on another domain"))
            return other._report(target)
        report = super()._report(target)
        return replace(report, tables={PARAMETERS: self._parameters(), **report.tables})

    def _evidence(self, target: int) -> Evidence:
        own = self._modelled(self._training)
        if self._source_modes is None:
            return Evidence(len(own), 0.0, pd.Series(dtype=float), np.zeros(0))
        overall = self._means(own, self._pooled).mean(axis=0)
        each = [log_bayes_factor(row, own.y) for row in self._means(own, self._source_modes)]
        return Evidence(
            n_labelled=len(own),
            log_bayes_factor=log_bayes_factor(overall, own.y),
            source_log_bayes_factors=pd.Series(
                each, self.domains_[self._source_modes["draw"].values]
            ),
            row_gains=self._held_out_gains(own),
            borrowed_rows=self._rows_borrowed(),
        )

    def _held_out_gains(self, own: Inputs) -> np.ndarray:
        def gains(kept: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            scores = []
            for model in (self._model_for(own[kept]), self._plain(own[kept])):
                draws = nuts.run(model, _SHORT_NUTS, Structure(), self._rng(), progress=False)
                scores.append(
                    logsumexp(self._log_likelihood(own[held_out], draws.posterior), (0, 1))
                )
            return scores[0] - scores[1]

        return cross_validated(self._rng().permutation(len(own)), _FOLDS, gains)

    def _means(self, data: Inputs, draws: xr.Dataset) -> np.ndarray:
        family, parameters = self._outcomes(data, draws)
        return family.mean(**parameters)

    def _numeric_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        data = self._training
        numbers = pd.get_dummies(data.X.select_dtypes(exclude="datetime"), dtype=float)
        scaled = (numbers - numbers.mean()) / numbers.std()
        return scaled.fillna(0).to_numpy(dtype=float), data.y, data.domain

    def _source_profiles(self) -> np.ndarray:
        """What each source predicts for the same rows, less its level."""
        predicted = self._means(self._training[:200], self._source_modes)
        profiles = np.zeros((len(self.domains_), predicted.shape[1]))
        profiles[self._source_modes["draw"]] = predicted - predicted.mean(axis=1, keepdims=True)
        return np.nan_to_num(profiles)

    def _rehearses(self) -> bool:
        # Each rehearsal would have to fit the other sources afresh.
        return False

    def _report_notes(self) -> tuple[str, ...]:
        left_out = list(self._design.schema.identifiers) if self._design else []
        updated = self._lent is not None and not (self._training.domain != self._target).any()
        notes = {
            f"Left out as identifiers: {left_out}.": left_out,
            "Only the last update's rows were judged; earlier ones count as borrowed.": updated,
        }
        return tuple(note for note, applies in notes.items() if applies)

    def _rows_to_label(self, rows: Rows, n: int) -> np.ndarray:
        return spread_over(np.argsort(self._moments(rows, False)[:, 0], kind="stable"), n)
