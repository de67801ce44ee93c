"""What the models of sentences share: the column of tokens, and the report."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.estimators.arviz_groups import thinned
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows, is_frame
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.verdict import ASK_FOR_ONE, Evidence, report_evidence


class SentenceEstimator(TransferEstimator):
    """Base of the models whose rows are sentences.

    Parameters
    ----------
    tokens
        The column of sentences: lists of tokens, or text with spaces between them.
    """

    tokens: Hashable = "tokens"

    data_kind = "sequences"
    _prediction_draws: ClassVar[int]

    def _evidence(self, target: int, sources: Mapping[Hashable, int]) -> Evidence:
        """What the target's held-out sentences say of the sources, whose positions are given."""
        raise NotImplementedError

    def _shares(self) -> pd.DataFrame:
        """How much each domain relies on what is shared, from 0 to 1, in each part of the model."""
        raise NotImplementedError

    def _notes(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def _few_draws(self) -> xr.Dataset:
        return thinned(self.idata_, self._prediction_draws)["posterior"].to_dataset()

    def _training_rows(self, X: Any, y: Any, domains: Any) -> Rows:
        return super()._training_rows(self._as_frame(X), _cells(y), domains)

    def _new_rows(self, X: Any, y: Any = None, domains: Any = None) -> Rows:
        return super()._new_rows(self._as_frame(X), _cells(y), domains)

    def _as_frame(self, X: Any) -> Any:
        """Sentences may also come by themselves, as a list or a Series."""
        if isinstance(X, str):
            raise ValueError("X must hold several sentences, or one in a list: [text].")
        return X if is_frame(X) else pd.DataFrame({self.tokens: _cells(X)})

    def _report(self, target: int | None) -> TransferReport:
        shares, names = self._shares(), self.domains_.tolist()
        if target is None:
            summary = f"Each of the {len(names):,} domains borrows from the others. {ASK_FOR_ONE}"
            return TransferReport(None, summary, tables={"Reliance on what is shared": shares})
        with_rows = np.unique(self._training_data("This report").domain)
        sources = {names[each]: int(each) for each in with_rows if each != target}
        report = report_evidence(names[target], self._evidence(target, sources), self._notes())
        own = shares.iloc[target].to_frame("share")
        return replace(report, tables={"Reliance on what is shared": own} if sources else {})


def _cells(rows: Any) -> Any:
    """Nested lists as one cell for each row, which NumPy would read as a matrix or refuse."""
    return np.fromiter(rows, object) if isinstance(rows, list | tuple | np.ndarray) else rows
