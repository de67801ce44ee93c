"""Which domains use which topics, as pictures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.text.topic_report import joined, sharing, split_among_domains


def plot_shares(top_words: pd.DataFrame, shares: pd.DataFrame, ax: Axes | None) -> Axes:
    """The largest topics, named by their top words."""
    largest = shares.mean().nlargest(plots.MAX_BARS).index
    title = "Topics by domain" if len(shares) > 1 else "Topics"
    if len(largest) < shares.shape[1]:
        title += f" (largest {len(largest)} of {shares.shape[1]})"
    table = shares[largest].T.set_axis(joined(top_words)[largest].to_numpy())
    if len(shares) == 1:
        return plots.bars(table.iloc[:, 0], ax, title=title, label="share of tokens")
    return plots.heat_map(table, ax, title=title, label="share of the domain's tokens")


def plot_sharing(
    top_words: pd.DataFrame, shares: pd.DataFrame, target: int | None, ax: Axes | None
) -> Axes:
    """A bar for each of the largest topics, coloured by the domains that use it."""
    split, table = split_among_domains(shares), sharing(shares)
    if len(split) == 1:
        raise ValueError("Only one domain has text, so no topic is shared or specific.")
    keys = pd.DataFrame(
        {"specificity": table["specificity"].round(2), "main": split.values.argmax(0)}
    )
    order = keys.loc[table["share"].nlargest(plots.MAX_TICKS).index].sort_values(list(keys)).index
    first = np.argsort(
        split.index != (None if target is None else shares.index[target]), stable=True
    )
    split = split.iloc[first][order]
    shown = split.head(len(plots.PALETTE))
    parts = list(
        zip(map(plots.literal, shown.index), shown.to_numpy(), plots.PALETTE, strict=False)
    )
    if len(split) > len(shown):
        parts.append((f"{len(split) - len(shown)} more", 1 - shown.sum().to_numpy(), plots.GREY))
    ax = plots.axes(ax, width=8, height=1.6 + 0.25 * len(order))
    left, bars = np.zeros(len(order)), []
    for _, part, colour in parts:
        bars.append(ax.barh(range(len(order)), part, left=left, color=colour))
        left = left + part
    ax.set_yticks(range(len(order)), [plots.literal(name) for name in joined(top_words)[order]])
    ax.legend(bars, [name for name, *_ in parts], loc=(1.02, 0), frameon=False)
    title = "From shared topics to specific ones"
    if len(order) < len(table):
        title += f"\n(largest {len(order)} of {len(table)})"
    label = "part of the topic, with domains weighted equally"
    ax.set(title=title, xlabel=label, xlim=(0, 1), ylim=(len(order) - 0.4, -0.6))
    return ax
