"""A plate diagram of a `pm.Model`, drawn with matplotlib alone."""

from collections import defaultdict
from graphlib import TopologicalSorter

import numpy as np
import pymc as pm
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from pymc.model_graph import ModelGraph

from bayes_transfer.estimators import plots

_COLUMN, _ROW = 1.55, 1.35
_HALF_NODE = np.array([0, 0.17])


def diagram(model: pm.Model, ax: Axes | None = None) -> Axes:
    """Variables below their parents, with a plate round neighbours that share their dims."""
    shown = [each.name for each in (*model.basic_RVs, *model.deterministics, *model.potentials)]
    graph = ModelGraph(model).make_compute_graph()
    parents = {name: sorted(set(graph[name]) & set(shown)) for name in shown}
    dims = {name: tuple(filter(None, model.named_vars_to_dims.get(name, ()))) for name in shown}
    layers = _layers(parents, dims)
    places = {
        name: np.array([(i - (len(layer) - 1) / 2) * _COLUMN, -depth * _ROW])
        for depth, layer in enumerate(layers)
        for i, name in enumerate(layer)
    }
    width, height = _COLUMN * max(map(len, layers)) + 0.4, _ROW * len(layers)
    ax = plots.axes(ax, width, height)
    ax.set(xlim=(-width / 2, width / 2), ylim=(0.6 - height, 0.6))
    ax.set_axis_off()

    for layer in layers:
        for plate in dict.fromkeys(dims[name] for name in layer if dims[name]):
            sizes = [f"{dim} ({model.dim_lengths[dim].eval(mode='FAST_COMPILE')})" for dim in plate]
            _draw_plate(
                ax, np.array([places[name] for name in layer if dims[name] == plate]), sizes
            )
    for name, place in places.items():
        _draw_node(ax, model, name, place)
    for child, its_parents in parents.items():
        for parent in its_parents:
            # An edge that skips a layer bends round the nodes in between.
            bend = 0.25 if places[parent][1] - places[child][1] > 1.5 * _ROW else 0
            ax.add_patch(
                FancyArrowPatch(
                    tuple(places[parent] - _HALF_NODE),
                    tuple(places[child] + _HALF_NODE),
                    arrowstyle="-|>",
                    mutation_scale=10,
                    color=plots.GREY,
                    linewidth=0.8,
                    connectionstyle=f"arc3,rad={bend}",
                    zorder=2,
                )
            )
    return ax


def _layers(parents: dict[str, list[str]], dims: dict[str, tuple[str, ...]]) -> list[list[str]]:
    """Each variable one layer above its highest child, and beside those with its dims."""
    height: dict[str, int] = defaultdict(int)
    for name in reversed(list(TopologicalSorter(parents).static_order())):
        for parent in parents[name]:
            height[parent] = max(height[parent], height[name] + 1)
    return [
        sorted((name for name in parents if height[name] == level), key=dims.__getitem__)
        for level in range(max(height.values(), default=0), -1, -1)
    ]


def _draw_plate(ax: Axes, places: np.ndarray, sizes: list[str]) -> None:
    (left, y), (right, _) = places.min(axis=0), places.max(axis=0)
    depth = 0.32 + 0.12 * len(sizes)
    ax.add_patch(
        FancyBboxPatch(
            (left - 0.68, y - depth),
            right - left + 1.36,
            depth + 0.28,
            boxstyle="round,pad=0.04",
            fill=False,
            edgecolor=plots.BLUE,
        )
    )
    label = "\n× ".join(plots.literal(size) for size in sizes)
    ax.text(right + 0.68, y - depth, label, ha="right", va="bottom", size=7, color=plots.BLUE)


def _draw_node(ax: Axes, model: pm.Model, name: str, place: np.ndarray) -> None:
    variable = model[name]
    if variable in model.basic_RVs:
        kind = "~ " + getattr(variable.owner.op, "_print_name", ("",))[0]
    else:
        kind = "summed-out term" if variable in model.potentials else "deterministic"
    observed = variable in model.observed_RVs or variable in model.potentials
    box = {
        "boxstyle": "round,pad=0.4,rounding_size=1"
        if variable in model.basic_RVs
        else "square,pad=0.4",
        "facecolor": "#DDDDDD" if observed else "white",
    }
    ax.text(
        place[0],
        place[1],
        f"{plots.literal(name)}\n{kind}",
        ha="center",
        va="center",
        size=8,
        bbox=box,
        zorder=3,
    )
