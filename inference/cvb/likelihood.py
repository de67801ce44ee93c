"""The likelihood's gradient: its admixtures by the kernel, and the chain rule for the rest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayes_transfer.blocks.admixture_passes import Mapper, Passes
from bayes_transfer.blocks.admixture_paths import PathPasses
from bayes_transfer.inference.cvb.graph import Arrays, Functions, Variable, used_by
from bayes_transfer.inference.cvb.terms import Block, summands

MAX_TOPICS = 2048


class Likelihood:
    """A log likelihood as a function of the variables' points.

    Attributes
    ----------
    thetas, phis
        The two operands of each admixture, with topics last.
    passes
        The counts and the kernel of each.
    unfused
        The names of the terms that hold something other than admixtures.
    retired
        Topics that take no more tokens.
    """

    def __init__(self, terms: Mapping[str, Any], variables: Mapping[str, Variable]) -> None:
        parts = [
            (name, part)
            for name, term in terms.items()
            if used_by([term], variables)
            for part in summands(term)
        ]
        self._blocks = [part for _, part in parts if isinstance(part, Block)]
        others = [(name, part) for name, part in parts if not isinstance(part, Block)]
        self.unfused = list(dict.fromkeys(name for name, _ in others))
        self.thetas = Functions([block.theta for block in self._blocks], variables)
        self.phis = Functions([block.phi for block in self._blocks], variables)
        self._others = Functions([part for _, part in others], variables)
        self._ones = [np.ones((), part.dtype) for _, part in others]
        self.retired: list[int] = []
        self.passes: list[Passes] = []

    def allocate(self, points: Arrays) -> None:
        operands = zip(self._blocks, self.thetas(points), self.phis(points), strict=True)
        self.passes = [_passes(*each, with_phi=bool(self.phis.names)) for each in operands]

    def run(
        self,
        thetas: list[np.ndarray],
        points: Arrays,
        rows: list[np.ndarray],
        mapper: Mapper,
        squared: bool = False,
    ) -> None:
        """One pass of the kernel over these rows of each admixture."""
        for each, theta, phi, chosen in zip(
            self.passes, thetas, self.phis(points), rows, strict=True
        ):
            each.run(theta, self.without_retired(phi), chosen, squared, mapper)
            each.for_phi[:, self.retired] = 0
            if squared:
                _signed_roots(each.for_theta)
                _signed_roots(each.for_phi)

    def through_thetas(self, points: Arrays) -> dict[str, np.ndarray]:
        return self.thetas.gradients(points, [each.for_theta for each in self.passes])

    def through_phis(self, points: Arrays) -> dict[str, np.ndarray]:
        return self.phis.gradients(points, [each.for_phi for each in self.passes])

    def through_others(self, points: Arrays) -> dict[str, np.ndarray]:
        return self._others.gradients(points, self._ones)

    def without_retired(self, phi: np.ndarray) -> np.ndarray:
        if self.retired:
            phi = phi.copy()
            phi[:, self.retired] = 0
        return phi


def added(parts: Iterable[Arrays]) -> dict[str, np.ndarray]:
    total: dict[str, np.ndarray] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total[name] + value if name in total else value
    return total


def _passes(block: Block, theta: np.ndarray, phi: np.ndarray, with_phi: bool) -> Passes:
    counts, (n_columns, n_topics) = block.counts, phi.shape
    width = n_topics if block.paths is None else sum(block.paths.shape)
    if (*theta.shape, n_columns) != (counts.shape[0], width, counts.shape[1]):
        raise ValueError(
            f"admixture got theta of shape {theta.shape} and phi of shape {phi.T.shape} "
            f"for counts of shape {counts.shape}."
        )
    if counts.indices.max(initial=0) >= n_columns:
        raise ValueError("admixture got a group for which phi has no table.")
    if n_topics > MAX_TOPICS:
        raise ValueError(f"cvb takes up to {MAX_TOPICS:,} topics, not {n_topics:,}.")
    if block.paths is None:
        return Passes(counts, n_topics, with_phi)
    return PathPasses(counts, n_topics, with_phi, block.paths)


def _signed_roots(squares: np.ndarray) -> None:
    """Take roots, with signs such that entries that meet in a sum add their squares on average."""
    rng = np.random.default_rng(0)
    signs = np.array([-1, 1], np.float32)
    np.sqrt(squares, out=squares)
    squares *= rng.choice(signs, squares.shape[1])
    squares *= rng.choice(signs, (len(squares), 1))
