"""The likelihood's gradient: its admixtures by the kernel, and the chain rule for the rest."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bayes_transfer.blocks.admixture_passes import Mapper, Passes
from bayes_transfer.blocks.admixture_paths import PathPasses
from bayes_transfer.inference.checks import require_jax
from bayes_transfer.inference.cvb.functions import Functions, used_by
from bayes_transfer.inference.cvb.graph import SIMPLEXES, Arrays, Variable
from bayes_transfer.inference.cvb.terms import Block, summands

MAX_TOPICS = 2048


class Likelihood:
    """A log likelihood as a function of the variables' points.

    Attributes
    ----------
    thetas, phis
        The two operands of each admixture, with topics last.
    names
        The variables on which it depends.
    passes
        The counts and the kernel of each.
    unfused
        The names of the likelihoods that use a simplex in something other than an admixture.
    retired
        Topics that take no more tokens.
    set_aside
        While some tokens are held out: each admixture's whole counts, and those held out.
    """

    def __init__(
        self, terms: Mapping[str, Any], variables: Mapping[str, Variable], backend: str
    ) -> None:
        parts = [
            (name, part)
            for name, term in terms.items()
            if used_by([term], variables)
            for part in summands(term)
        ]
        blocks = [part for _, part in parts if isinstance(part, Block)]
        others = [(name, part) for name, part in parts if not isinstance(part, Block)]
        simplexes = {name: each for name, each in variables.items() if each.family in SIMPLEXES}
        self.unfused = sorted(
            {name for name, part in others if used_by([part], simplexes)}.difference(variables)
        )
        self.thetas = Functions([block.theta for block in blocks], variables)
        self.phis = Functions([block.phi for block in blocks], variables)
        self._others = Functions([part for _, part in others], variables)
        self.names = {*self.thetas.names, *self.phis.names, *self._others.names}
        self._ones = [np.ones((), part.dtype) for _, part in others]
        self.retired: list[int] = []
        self.set_aside: list[tuple[Any, Any]] = []
        for each in zip(blocks, self.thetas.shapes, self.phis.shapes, strict=True):
            _require_shapes(*each)
        self.passes = [
            _passes(block, shape[1], bool(self.phis.names), backend)
            for block, shape in zip(blocks, self.phis.shapes, strict=True)
        ]

    def copy(self) -> Self:
        """One that shares the counts and the graphs, and no array that a pass writes to."""
        other = copy.copy(self)
        other.passes = list(map(copy.copy, self.passes))
        return other

    def thetas_at(self, points: Arrays) -> list[np.ndarray]:
        """The first operands, as the kernel reads them."""
        return [np.ascontiguousarray(each, np.float32) for each in self.thetas(points)]

    def phis_at(self, points: Arrays) -> list[np.ndarray]:
        """The second operands, as the kernel reads them, with nothing in the retired topics."""
        phis = [np.ascontiguousarray(each, np.float32) for each in self.phis(points)]
        if not self.retired:
            return phis
        return [phi * ~np.isin(np.arange(phi.shape[1]), self.retired) for phi in phis]

    def run(
        self,
        thetas: list[np.ndarray],
        phis: list[np.ndarray],
        rows: list[np.ndarray],
        mapper: Mapper,
        squared: bool = False,
    ) -> None:
        """One pass of the kernel over these rows of each admixture."""
        for each, theta, phi, chosen in zip(self.passes, thetas, phis, rows, strict=True):
            each.run(theta, phi, chosen, squared, mapper)
            each.for_phi[:, self.retired] = 0

    def through_thetas(self, points: Arrays, squared: bool = False) -> dict[str, np.ndarray]:
        return self.thetas.gradients(points, [each.for_theta for each in self.passes], squared)

    def through_phis(self, points: Arrays, squared: bool = False) -> dict[str, np.ndarray]:
        return self.phis.gradients(points, [each.for_phi for each in self.passes], squared)

    def through_others(self, points: Arrays) -> dict[str, np.ndarray]:
        return self._others.gradients(points, self._ones)


def _require_shapes(block: Block, theta: tuple[int, ...], phi: tuple[int, ...]) -> None:
    counts, (n_columns, n_topics) = block.counts, phi
    width = n_topics if block.paths is None else sum(block.paths.shape)
    if (*theta, n_columns) != (counts.shape[0], width, counts.shape[1]):
        raise ValueError(
            f"admixture got theta of shape {theta} and phi of shape {phi[::-1]} "
            f"for counts of shape {counts.shape}."
        )
    if counts.indices.max(initial=0) >= n_columns:
        raise ValueError("admixture got a group for which phi has no table.")
    if n_topics > MAX_TOPICS:
        raise ValueError(f"cvb takes up to {MAX_TOPICS:,} topics, not {n_topics:,}.")


def _passes(block: Block, n_topics: int, with_phi: bool, backend: str) -> Passes:
    if backend == "jax":
        require_jax()
        from bayes_transfer.blocks.jax_forms.passes import JaxPasses

        return JaxPasses(block.counts, n_topics, with_phi, block.paths)
    if block.paths is None:
        return Passes(block.counts, n_topics, with_phi)
    return PathPasses(block.counts, n_topics, with_phi, block.paths)
