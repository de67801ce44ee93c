"""Plots of what a ratings model borrowed."""

import numpy as np
from matplotlib.axes import Axes

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.ratings.report import HELD_OUT, TARGET_ONLY
from bayes_transfer.estimators.report import TransferReport


def gains(report: TransferReport, ax: Axes | None) -> Axes:
    """Each variant's gain over the target alone, with two standard errors either side."""
    table = report.tables[HELD_OUT].drop(TARGET_ONLY)
    ax = plots.bars(
        table["gain"],
        ax,
        title=f"Sources for {plots.literal(report.target)}: {report.verdict}",
        label="gain in log score per held-out rating over\nthe target alone (± 2 standard errors)",
        reference=0,
    )
    ax.errorbar(table["gain"], range(len(table)), xerr=2 * table["gain_se"], fmt="none", color="k")
    return ax


def factor_scales(scales: np.ndarray, ax: Axes | None) -> Axes:
    """The sorted scales, draws × factors, with 90% intervals. Those near 0 are unused."""
    ax = plots.axes(ax)
    ranks = np.arange(1, scales.shape[1] + 1)
    lower, middle, upper = np.quantile(scales, [0.05, 0.5, 0.95], axis=0)
    ax.errorbar(ranks, middle, [middle - lower, upper - middle], fmt="o", color=plots.BLUE)
    ax.set(title="How much each factor matters", xlabel="factor, largest first")
    ax.set(ylabel="scale, in sds of a rating (90% interval)", ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    return ax
