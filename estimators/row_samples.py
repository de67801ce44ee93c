"""A sample of encoded rows that is the same however they are partitioned, and of bounded size."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.shards import Shards, sampled


class Encoded(NamedTuple):
    """A part of the rows: a dense or CSR matrix, and outcomes that are NaN where unlabelled."""

    X: Any
    y: np.ndarray
    domain: np.ndarray
    start: int


@dataclass(frozen=True)
class RowSample:
    """At most `most` labelled rows of each group, in their order, and a count of the unlabelled."""

    X: Any
    y: np.ndarray
    domain: np.ndarray
    position: np.ndarray
    group: np.ndarray
    most: int
    unlabelled: int

    @classmethod
    def gather(cls, parts: Shards, group_of: np.ndarray, most: int) -> Self:
        """One pass over `Encoded` parts. `group_of` numbers each domain's group; -1 is none."""
        return parts.sum(cls._of, group_of, most)

    @classmethod
    def _of(cls, part: Encoded, group_of: np.ndarray, most: int) -> Self:
        position, unlabelled = part.start + np.arange(len(part.y)), np.isnan(part.y)
        group = np.where(unlabelled, -1, group_of[part.domain])
        return cls(part.X, part.y, part.domain, position, group, most, unlabelled.sum())._thinned()

    def __add__(self, other: Self) -> Self:
        X = (sparse.vstack if sparse.issparse(self.X) else np.vstack)([self.X, other.X])
        columns = map(np.append, self._columns, other._columns)
        y, domain, position, group = columns
        unlabelled = self.unlabelled + other.unlabelled
        return type(self)(X, y, domain, position, group, self.most, unlabelled)._thinned()

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.y, self.domain, self.position, self.group

    def _thinned(self) -> Self:
        kept = np.zeros(len(self.y), bool)
        for group, rows in rows_by_domain(self.group).items():
            if group >= 0:
                kept[rows[sampled(self.position[rows], self.most)]] = True
        y, domain, position, groups = (each[kept] for each in self._columns)
        return replace(self, X=self.X[kept], y=y, domain=domain, position=position, group=groups)
