"""Each chooser's chances of choosing each candidate, without a table of choosers × candidates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.networks.links import Links
from bayes_transfer.estimators.text.corpus import draw_columns

_CELLS_AT_ONCE = 2**18
# The odds of a larger field are summed over a sample, or scoring would cost authors × authors.
MOST_SUMMED = 4096


@dataclass(frozen=True)
class Ranking:
    """A chance is a row of `choosers` times one of `candidates`. Both have topics for columns."""

    choosers: np.ndarray
    candidates: np.ndarray

    def of_all(self, choosers: np.ndarray) -> np.ndarray:
        """These choosers × every candidate."""
        return self.choosers[choosers] @ self.candidates.T

    def of_links(self, links: Links) -> np.ndarray:
        return np.einsum("ik,ik->i", self.choosers[links.chooser], self.candidates[links.chosen])

    def draw(self, choosers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A candidate for each entry of `choosers`."""
        chosen = np.empty_like(choosers)
        for at, distinct, row in _blocks(choosers, len(self.candidates)):
            chosen[at] = draw_columns(self.of_all(distinct), row, rng)
        return chosen


@dataclass(frozen=True)
class OddsRanking(Ranking):
    """The product is a link's probability, and a chance is in proportion to `activity` × its odds.

    Each chooser has a `field`, 0 or 1, and chooses from the other. The candidates are the first
    choosers.
    """

    activity: np.ndarray
    field: np.ndarray

    def of_all(self, choosers: np.ndarray) -> np.ndarray:
        across = self.field[choosers, None] != self.field[: len(self.candidates)]
        scores = across * self.activity * _odds(super().of_all(choosers))
        return scores / scores.sum(axis=1, keepdims=True)

    def of_links(self, links: Links) -> np.ndarray:
        scores = self.activity[links.chosen] * _odds(super().of_links(links))
        for field, rows in rows_by_domain(self.field[links.chooser]).items():
            points, weights = self._across_from(field)
            for at, distinct, row in _blocks(links.chooser[rows], len(points)):
                scores[rows[at]] /= (_odds(self.choosers[distinct] @ points.T) @ weights)[row]
        return scores

    def _across_from(self, field: int) -> tuple[np.ndarray, np.ndarray]:
        """The other field's candidates and their activity, or a sample that stands for them."""
        across = np.flatnonzero(self.field[: len(self.candidates)] != field)
        points, weights = self.candidates[across], self.activity[across]
        if len(across) <= MOST_SUMMED:
            return points, weights
        # Even steps of activity, along an order that keeps like candidates together.
        order = np.argsort(points.argmax(axis=1) + points.max(axis=1))
        step = weights.sum() / MOST_SUMMED
        taken = np.searchsorted(weights[order].cumsum(), step * (np.arange(MOST_SUMMED) + 0.5))
        return points[order[taken]], np.full(MOST_SUMMED, step)


def _odds(probabilities: np.ndarray) -> np.ndarray:
    return probabilities / (1 - probabilities)


def _blocks(choosers: np.ndarray, width: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Some positions in `choosers`, the distinct ones there, and each one's place among those."""
    distinct, row = np.unique(choosers, return_inverse=True)
    size = 1 + _CELLS_AT_ONCE // (1 + width)
    for block, at in rows_by_domain(row // size).items():
        yield at, distinct[block * size :][:size], row[at] % size
