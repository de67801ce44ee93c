"""Word concepts of three kinds, and the classes' word distributions that they add up to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from bayes_transfer.blocks.clusters import as_simplexes, near
from bayes_transfer.inference.checks import Between, require_count
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS

_PER_CLASS = (2, 2, 1)

type ConceptCount = Annotated[int, Between(0, MAX_TOPICS)]


@dataclass(frozen=True)
class Concepts:
    """How many concepts there are of each kind.

    Identical and homogeneous concepts have `shared` words, phi. Homogeneous and distinct ones have
    each domain's `own`, psi.
    """

    identical: int
    homogeneous: int
    distinct: int

    @classmethod
    def of(cls, counts: tuple[int | None, int | None, int | None], n_classes: int) -> Self:
        """These counts, with a kind's default for so many classes wherever one is None."""
        pairs = zip(counts, _PER_CLASS, strict=True)
        return cls(*(each * n_classes if count is None else count for count, each in pairs))

    def __post_init__(self) -> None:
        require_count(self.shared, "n_identical + n_homogeneous", least=2)

    @property
    def shared(self) -> int:
        return self.identical + self.homogeneous

    @property
    def own(self) -> int:
        return self.homogeneous + self.distinct

    @property
    def kinds(self) -> list[str]:
        return [kind for kind, count in vars(self).items() if count]

    def words_by_kind(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Each kind's part of … × domains × classes × words, from arrays or from PyMC variables."""
        apart = self.distinct / (self.shared + self.distinct)
        A, phi, first, parts = (1 - apart) * values["A"], values["phi"], self.identical, {}
        if self.identical:
            parts["identical"] = (A[..., :first] @ phi[..., :first, :])[..., None, :, :]
        if self.homogeneous:
            weights, psi = A[..., first:] / 2, values["psi"][..., : self.homogeneous, :]
            shared = weights @ phi[..., first:, :]
            parts["homogeneous"] = shared[..., None, :, :] + weights[..., None, :, :] @ psi
        if self.distinct:
            weights = apart * values.get("B", np.ones((1, 1)))
            parts["distinct"] = weights @ values["psi"][..., self.homogeneous :, :]
        return parts

    def stacked(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """`words_by_kind` as … × kinds × domains × classes × words."""
        return np.stack(np.broadcast_arrays(*self.words_by_kind(values).values()), axis=-4)

    def start(
        self, table: np.ndarray, n_domains: int, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Deal the concepts out to the classes, each near its row of a classes × words `table`."""
        n_classes = len(table)
        owner = np.arange(self.shared + self.distinct) % n_classes
        words = near(table[owner], rng)
        weights = np.where(np.equal.outer(range(n_classes), owner), 1.0, 0.05)
        start = {"A": weights[:, : self.shared], "phi": words[: self.shared]}
        start["psi"] = np.tile(words[self.identical :], (n_domains, 1, 1))
        if self.distinct > 1:
            start["B"] = np.tile(weights[:, self.shared :], (n_domains, 1, 1))
        return as_simplexes(**start)


def kinds_table(words: pd.DataFrame) -> pd.DataFrame:
    """Each kind's share of the tokens and its top words, from the shares of words × kinds."""
    top = words.apply(lambda kind: " ".join(map(str, kind.nlargest(6).index)))
    return pd.DataFrame({"share of tokens": words.sum(), "top words": top}).rename_axis("kind")
