"""What transferred, and whether borrowing helped: the record behind `transfer_report()`."""

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass, field

import pandas as pd

from bayes_transfer.estimators.storage import storable

BORROW, DO_NOT_BORROW, CANNOT_TELL = "borrow", "do not borrow", "cannot tell"
_ROWS_SHOWN = 10


@storable
@dataclass(frozen=True, repr=False, eq=False)
class TransferReport:
    """Whether to borrow, from whom and how much; or, without an outcome, what is shared.

    Attributes
    ----------
    target
        The domain that the report is about; None if it is about all of them.
    summary
        The finding and its evidence, in plain words.
    verdict
        "borrow", "do not borrow" or "cannot tell". None for a model that predicts no outcome.
    log_bayes_factor
        The evidence that the target follows the sources' relation between features and outcome,
        against its following none of them.
    gain, gain_se
        Log score per held-out target row, against the same model without sources.
    borrowed_rows, borrowed_rows_interval
        The weight of what the sources lend, in target rows, and its 90% interval.
    sources
        One row per source, best first, with a `relevance` between 0 and 1.
    features
        Which features transfer and which conflict.
    tables
        Anything else that the model has to show, by title.
    notes
        What to know before relying on the above.
    """

    target: Hashable
    summary: str
    verdict: str | None = None
    log_bayes_factor: float = math.nan
    gain: float = math.nan
    gain_se: float = math.nan
    borrowed_rows: float = math.nan
    borrowed_rows_interval: tuple[float, float] = (math.nan, math.nan)
    sources: pd.DataFrame = field(default_factory=pd.DataFrame)
    features: pd.DataFrame = field(default_factory=pd.DataFrame)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        tables = [
            f"\n{title}\n{table.head(_ROWS_SHOWN).to_string(float_format=_number)}"
            for title, table in self._titled_tables()
        ]
        return "\n".join([self._title(), *self.sentences(), *tables])

    def _repr_html_(self) -> str:
        parts = [f"<h4>{html.escape(self._title())}</h4>"]
        parts += [f"<p>{html.escape(sentence)}</p>" for sentence in self.sentences()]
        for title, table in self._titled_tables():
            parts.append(f"<p><b>{html.escape(title)}</b></p>")
            parts.append(table.head(_ROWS_SHOWN).to_html(float_format=_number, border=0))
        return f"<div>{''.join(parts)}</div>"

    def _title(self) -> str:
        about = "Transfer report" + ("" if self.target is None else f" for {self.target}")
        return f"{about}: {self.verdict}" if self.verdict else about

    def sentences(self) -> list[str]:
        """The summary, the gain, the rows borrowed and the notes."""
        sentences = [self.summary]
        if not math.isnan(self.gain):
            error = "" if math.isnan(self.gain_se) else f" ± {self.gain_se:.3f}"
            sentences.append(
                f"Gain in log score per held-out target row, against no sources: "
                f"{self.gain:+.3f}{error}."
            )
        if not math.isnan(self.borrowed_rows):
            low, high = self.borrowed_rows_interval
            sentences.append(
                f"The sources weigh as much as {self.borrowed_rows:,.0f} target rows "
                f"(90% interval {low:,.0f} to {high:,.0f})."
            )
        return [*sentences, *self.notes]

    def _titled_tables(self) -> list[tuple[str, pd.DataFrame]]:
        tables = {"Sources": self.sources, "Features": self.features, **self.tables}
        return [
            (
                f"{title} (first {_ROWS_SHOWN} of {len(table)})"
                if len(table) > _ROWS_SHOWN
                else title,
                table,
            )
            for title, table in tables.items()
            if not table.empty
        ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
