"""A given or learned tree, drawn as an outline with one line for each node."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayes_transfer.estimators import plots
from bayes_transfer.estimators.trees import Tree

MAX_NODES = 80
_LINE_INCHES = 0.23
_INDENTS_ACROSS = 24


def draw_tree(
    tree: Tree,
    ax: Axes | None = None,
    *,
    title: str,
    notes: Sequence[str] | None = None,
    weights: np.ndarray | None = None,
    marked: np.ndarray | None = None,
    hidden: np.ndarray | None = None,
) -> Axes:
    """Draw the nodes by name. Of a large tree, the upper levels and heaviest nodes are shown.

    Each node may have a note after its name and a weight, shown as the area of its dot; those that
    the mask `marked` picks out are orange, and the leaves that `hidden` does are left out.
    """
    depth = tree.depth
    weights = np.ones(len(tree)) if weights is None else weights / weights.max() * 4
    marked = np.zeros(len(tree), dtype=bool) if marked is None else marked
    order = np.lexsort((-weights, depth))
    order = order if hidden is None else order[~hidden[order]]
    shown = np.sort(order[:MAX_NODES])
    if len(shown) < len(order):
        title += f"\n({len(shown)} of {len(tree)} nodes)"
    ax = plots.axes(ax, width=5 if notes is None else 8, height=0.8 + _LINE_INCHES * len(shown))
    for line, node in enumerate(shown):
        x, above = depth[node], np.searchsorted(shown, tree.parent[node])
        if node:
            ax.plot([x - 1, x - 1, x], [above, line, line], color=plots.GREY, linewidth=0.8)
        name = ax.text(x + 0.5, line, plots.literal(tree.nodes[node]), va="center", size=9)
        if notes is not None:
            note = "  " + plots.literal(notes[node], width=80)
            ax.annotate(note, (1, 0.5), xycoords=name, va="center", size=9, color=plots.GREY)
    colours = np.where(marked[shown], plots.ORANGE, plots.BLUE).tolist()
    ax.scatter(depth[shown], np.arange(len(shown)), 4 + 30 * weights[shown], colours, zorder=3)
    ax.set(xlim=(-0.5, max(_INDENTS_ACROSS, 2 * depth.max())), ylim=(len(shown) - 0.4, -0.6))
    ax.set_title(title, loc="left")
    ax.set_axis_off()
    return ax
