"""A user's hierarchy, from a dict or a frame, as named nodes with parents."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.identifiers import positions
from bayes_transfer.estimators.storage import storable

ROOT = "(all)"

type TreeLike = Tree | Mapping[Any, Any] | pd.DataFrame | pd.Series
type Edge = tuple[Hashable, Hashable]  # A child, and its parent or None.


@storable
@dataclass(frozen=True, eq=False)
class Tree:
    """Named nodes under one root, in depth-first order.

    Attributes
    ----------
    nodes
        Their names. The root is the first, and every parent stands before its children.
    parent
        The position of each node's parent; -1 for the root.
    """

    nodes: pd.Index
    parent: np.ndarray

    @classmethod
    def from_edges(cls, edges: Iterable[Edge]) -> Self:
        """The tree of these (child, parent) pairs. Several tops are joined under `ROOT`."""
        parents = _parents(edges)
        if sum(parent is None for parent in parents.values()) > 1:
            parents = {node: ROOT if up is None else up for node, up in parents.items()}
            parents[ROOT] = None
        children: dict[Hashable, list[Hashable]] = {}
        for node, parent in parents.items():
            children.setdefault(parent, []).append(node)
        places: dict[Hashable, int] = {}
        waiting = children.get(None, [])
        while waiting:
            places[node := waiting.pop()] = len(places)
            waiting += reversed(children.get(node, []))
        if len(places) < len(parents):
            cycle = _cycle_above(next(node for node in parents if node not in places), parents)
            raise ValueError(f"The tree has a cycle: {' under '.join(map(repr, cycle))}.")
        names = pd.Index(list(places), dtype=object, tupleize_cols=False)
        return cls(names, np.array([places.get(parents[node], -1) for node in places]))

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def leaves(self) -> np.ndarray:
        """The positions of the nodes that have no children."""
        return np.setdiff1d(np.arange(len(self)), self.parent)

    @property
    def depth(self) -> np.ndarray:
        """Each node's number of ancestors."""
        return (self.paths() >= 0).sum(axis=1) - 1

    def paths(self) -> np.ndarray:
        """Nodes × levels: the positions from the root down to each node, then -1."""
        routes = [[0]]
        for node in range(1, len(self)):
            routes.append([*routes[self.parent[node]], node])
        return np.array(list(zip_longest(*routes, fillvalue=-1))).T

    def ancestry(self) -> np.ndarray:
        """Nodes × nodes: whether the column is the row or one of its ancestors."""
        above = np.eye(len(self), dtype=bool)
        for node in range(1, len(self)):
            above[node] |= above[self.parent[node]]
        return above

    def find(self, classes: Sequence[Any] | pd.Index | np.ndarray) -> np.ndarray:
        """The position of each class among the nodes. One that is missing is an error."""
        wanted = pd.Series(classes)
        found = positions(self.nodes, wanted, "y")
        if (found < 0).any():
            missing = wanted[found < 0].drop_duplicates().tolist()
            raise ValueError(
                f"The tree lacks {len(missing)} of the classes in y: {missing[:10]}. Its closest "
                f"names to {missing[0]!r} are {closest(missing[0], self.nodes)}."
            )
        return found

    def to_dict(self) -> dict[Hashable, Hashable]:
        """Each node's parent, by name."""
        return dict(zip(self.nodes[1:], self.nodes[self.parent[1:]], strict=True))


def read_tree(given: TreeLike) -> Tree:
    """The tree that a user wrote down in any of these ways.

    - child to parent: `{"cat": "mammal"}`, or a Series like it;
    - parent to children, nested at will: `{"animal": {"mammal": ["cat", "dog"]}}`;
    - a frame with a column "parent", and the children in its other column or else its index;
    - a frame of paths, with a column for each level from the top down.
    """
    if isinstance(given, Tree):
        return given
    if isinstance(given, pd.DataFrame):
        return Tree.from_edges(_frame_edges(given))
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"The tree must be a dict or a DataFrame, not {type(given).__name__}.")
    if any(is_list_like(value) for _, value in given.items()):
        return Tree.from_edges(_edges_below(None, given))
    return Tree.from_edges(given.items())


def _frame_edges(frame: pd.DataFrame) -> Iterator[Edge]:
    if "parent" in frame.columns:
        others = frame.drop(columns="parent")
        if others.shape[1] > 1:
            raise ValueError(
                f"Beside 'parent', the tree needs one column of children, not {list(others)}."
            )
        children = others.iloc[:, 0] if others.shape[1] else frame.index
        yield from zip(children, frame["parent"], strict=True)
        return
    for row in frame.itertuples(index=False):
        path = [None, *filter(pd.notna, row)]
        yield from ((child, parent) for parent, child in pairwise(path))


def _edges_below(parent: Hashable, children: Any) -> Iterator[Edge]:
    if isinstance(children, Mapping | pd.Series):
        for child, below in children.items():
            if below is not None and not is_list_like(below):
                raise ValueError(
                    f"The tree lists children under their parents, but gives {child!r} the single "
                    f"value {below!r}. If that is its child, write [{below!r}]."
                )
            yield child, parent
            yield from _edges_below(child, () if below is None else below)
        return
    # A set's order changes from one process to the next.
    for child in sorted(children, key=str) if isinstance(children, set | frozenset) else children:
        yield from _edges_below(parent, child) if is_list_like(child) else [(child, parent)]


def _parents(edges: Iterable[Edge]) -> dict[Hashable, Hashable]:
    parents: dict[Hashable, Hashable] = {}
    for child, parent in edges:
        if pd.isna(child):
            raise ValueError(f"The tree has a node with no name, under {parent!r}.")
        known = parents.setdefault(child, None)
        if pd.isna(parent):
            continue
        if known not in (None, parent):
            raise ValueError(
                f"The tree gives {child!r} two parents, {known!r} and {parent!r}. A name may stand "
                "in one place only, and a frame of paths runs from the top down."
            )
        parents[child] = parent
        parents.setdefault(parent, None)
    if not parents:
        raise ValueError("The tree is empty.")
    return parents


def _cycle_above(node: Hashable, parents: Mapping[Hashable, Hashable]) -> list[Hashable]:
    climbed: dict[Hashable, int] = {}
    while node not in climbed:
        climbed[node] = len(climbed)
        node = parents[node]
    return [*list(climbed)[climbed[node] :], node]
