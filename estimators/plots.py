"""The few kinds of plot that show what transferred, in one colour-blind-safe style."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
)
PALETTE = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE)
GREY = "#777777"
MAX_BARS = 20
MAX_TICKS = 30


def literal(name: Any, width: int = 40) -> str:
    """A user's name as plot text: never read as mathtext, and short enough to fit."""
    text = str(name)
    return (text if len(text) <= width else text[: width - 1] + "…").replace("$", r"\$")


def axes(ax: Axes | None, width: float = 7, height: float = 4) -> Axes:
    """The given axes, or those of a new figure, in the library's style."""
    if ax is None:
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bars(
    values: pd.Series, ax: Axes | None, *, title: str, label: str, reference: float | None = None
) -> Axes:
    """Horizontal bars, first on top. Of a long series, both ends are shown."""
    if len(values) > MAX_BARS:
        title += f"\n(first and last {MAX_BARS // 2} of {len(values)})"
        values = pd.concat([values.head(MAX_BARS // 2), values.tail(MAX_BARS // 2)])
    ax = axes(ax, height=1.6 + 0.25 * len(values))
    colours = BLUE if reference is None else np.where(values >= reference, BLUE, ORANGE).tolist()
    ax.barh(np.arange(len(values)), values, color=colours)
    ax.set_yticks(np.arange(len(values)), [literal(name) for name in values.index])
    ax.invert_yaxis()
    if reference is not None:
        ax.axvline(reference, color=GREY, linestyle="--", linewidth=1)
    ax.set(title=title, xlabel=label)
    return ax


def heat_map(table: pd.DataFrame, ax: Axes | None, *, title: str, label: str) -> Axes:
    """A table of non-negative numbers as colours."""
    shown_rows, shown_columns = np.minimum(table.shape, MAX_TICKS)
    ax = axes(ax, width=5 + 0.3 * shown_columns, height=2.2 + 0.25 * shown_rows)
    image = ax.imshow(table.to_numpy(dtype=float), aspect="auto", cmap="cividis", vmin=0)
    for axis, names in ((ax.yaxis, table.index), (ax.xaxis, table.columns)):
        ticks = np.arange(0, len(names), 1 + (len(names) - 1) // MAX_TICKS)
        axis.set_ticks(ticks, [literal(name) for name in names[ticks]])
        axis.set_label_text("" if names.name is None else literal(names.name))
    if max(len(str(name)) for name in table.columns) > 3:
        plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    ax.figure.colorbar(image, ax=ax, label=label)
    ax.set_title(title)
    return ax
