"""From the evidence about a target to a verdict in plain words."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_transfer.estimators.report import BORROW, CANNOT_TELL, DO_NOT_BORROW, TransferReport

# A Bayes factor this large misleads at most one time in ten, and usually far less often.
DECISIVE_ODDS = 10.0
SUGGESTIVE_ODDS = 3.0
ASK_FOR_ONE = "For the evidence on one, call transfer_report(target=...)."


@dataclass(frozen=True)
class Evidence:
    """What a predictive model has learned about one target.

    Attributes
    ----------
    n_labelled
        The target's labelled rows.
    log_bayes_factor
        For the target following the sources' relation between features and outcome, against its
        following none of them. Agreement in feature frequencies, scale or noise must not count.
    source_log_bayes_factors
        The same for each source alone, indexed by the source's name.
    row_gains
        For each held-out target row, its log score minus that of the same model without sources.
    borrowed_rows
        Posterior draws of the prior's weight in target rows, where the model has such a weight.
    features
        One row per feature, with a `status` of "transfers", "conflicts" or "unclear".
    """

    n_labelled: int
    log_bayes_factor: float
    source_log_bayes_factors: pd.Series
    row_gains: np.ndarray
    borrowed_rows: np.ndarray = field(default_factory=lambda: np.full(1, np.nan))
    features: pd.DataFrame = field(default_factory=pd.DataFrame)


def verdict_for(log_bayes_factor: float) -> str:
    if abs(log_bayes_factor) >= math.log(DECISIVE_ODDS):
        return BORROW if log_bayes_factor > 0 else DO_NOT_BORROW
    return CANNOT_TELL


def feature_table(log_bayes_factors: pd.Series) -> pd.DataFrame:
    """Each feature's evidence for following the sources, and its status, most decisive first."""
    ordered = log_bayes_factors.sort_values(key=abs, ascending=False, kind="stable")
    status = np.where(
        abs(ordered) < math.log(SUGGESTIVE_ODDS),
        "unclear",
        np.where(ordered > 0, "transfers", "conflicts"),
    )
    return pd.DataFrame({"status": status, "log_bayes_factor": ordered}).rename_axis("feature")


def report_evidence(
    target: Hashable, evidence: Evidence, notes: tuple[str, ...] = ()
) -> TransferReport:
    """The verdict, gain, rows borrowed and ranked sources that follow from the evidence."""
    log_odds = evidence.source_log_bayes_factors.sort_values(ascending=False, kind="stable")
    sources = pd.DataFrame(
        {"relevance": (1 + np.tanh(log_odds / 2)) / 2, "log_bayes_factor": log_odds}
    ).rename_axis("source")
    if sources.empty:
        summary = "There are no sources to borrow from."
        return TransferReport(target, summary, CANNOT_TELL, 0.0, sources=sources, notes=notes)
    gains = evidence.row_gains
    low, high = np.quantile(evidence.borrowed_rows, [0.05, 0.95])
    can_judge = evidence.n_labelled > 0
    return TransferReport(
        target=target,
        summary=_sentence(evidence),
        verdict=verdict_for(evidence.log_bayes_factor) if can_judge else CANNOT_TELL,
        log_bayes_factor=float(evidence.log_bayes_factor) if can_judge else 0.0,
        gain=float(gains.mean()) if len(gains) else math.nan,
        gain_se=float(gains.std(ddof=1) / np.sqrt(len(gains))) if len(gains) > 1 else math.nan,
        borrowed_rows=float(np.mean(evidence.borrowed_rows)),
        borrowed_rows_interval=(float(low), float(high)),
        sources=sources,
        features=evidence.features,
        notes=notes,
    )


def overview(
    reports: Sequence[TransferReport], n_domains: int, notes: tuple[str, ...] = ()
) -> TransferReport:
    """A line for each of the `reports`, which are on all the domains or on the smallest."""
    table = pd.DataFrame(
        [(each.verdict, each.gain, each.gain_se, each.borrowed_rows) for each in reports],
        pd.Index([each.target for each in reports], name="domain", tupleize_cols=False),
        ["verdict", "gain", "gain_se", "borrowed_rows"],
    ).sort_values("gain", ascending=False)
    which = "" if len(reports) == n_domains else " smallest"
    tally = ", ".join(f"{n} {verdict!r}" for verdict, n in table["verdict"].value_counts().items())
    summary = (
        f"Each domain borrows from the others. Verdicts of the {len(reports)}{which} domains: "
        f"{tally}. {ASK_FOR_ONE}"
    )
    return TransferReport(None, summary, tables={"Domains": table}, notes=notes)


def _sentence(evidence: Evidence) -> str:
    if not evidence.n_labelled:
        return (
            "The target has no labelled rows, so nothing shows whether it follows the sources. "
            "Label a random sample of its rows and fit again."
        )
    rows = "row is" if evidence.n_labelled == 1 else "rows are"
    odds = math.exp(min(abs(evidence.log_bayes_factor), 20))
    times = "over 1,000" if odds > 1000 else f"{odds:.0f}" if odds >= 10 else f"{odds:.1f}"
    stories = ["follows the sources' pattern", "follows none of the sources"]
    likelier, other = stories if evidence.log_bayes_factor >= 0 else reversed(stories)
    advice = {
        BORROW: "Borrow.",
        DO_NOT_BORROW: "Do not borrow.",
        CANNOT_TELL: f"That is too close to call: a verdict takes {DECISIVE_ODDS:.0f} times.",
    }[verdict_for(evidence.log_bayes_factor)]
    return (
        f"The target's {evidence.n_labelled:,} labelled {rows} {times} times as likely if it "
        f"{likelier} as if it {other}. {advice}"
    )
