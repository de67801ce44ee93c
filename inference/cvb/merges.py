"""Switch off surplus topics by merging pairs that held-out tokens cannot tell apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.admixture_passes import cell_probabilities
from bayes_transfer.inference.cvb.sweeps import Sweeper

HELD_OUT_SHARE = 0.1
FIRST_ROUND, ROUND_EVERY = 30, 10
NEIGHBOURS = 3
QUIET_ROUNDS = 2


@dataclass(frozen=True)
class HeldOut:
    """The tokens kept from one admixture."""

    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray


class Merger:
    """Holds tokens out of a sweeper's data, merges topics between sweeps, then gives them back."""

    def __init__(
        self, sweeper: Sweeper, model: pm.Model, dim: str, rng: np.random.Generator
    ) -> None:
        self._sweeper, self._quiet_rounds = sweeper, 0
        self._axes = {
            name: dims.index(dim)
            for name in sweeper.simplexes
            if dim in (dims := model.named_vars_to_dims.get(name, ()))
        }
        self._whole = [each.counts for each in sweeper.likelihood.passes]
        self._held_out = []
        for passes in sweeper.likelihood.passes:
            held = passes.counts.copy()
            tokens = np.ceil(held.data).astype(np.int64)
            held.data *= rng.binomial(tokens, HELD_OUT_SHARE) / tokens.clip(min=1)
            passes.counts = passes.counts - held
            self._held_out.append(HeldOut(*sparse.find(held)))

    @property
    def finished(self) -> bool:
        return self._quiet_rounds >= QUIET_ROUNDS

    def after_sweep(self) -> None:
        sweeps = self._sweeper.sweeps
        if sweeps < FIRST_ROUND or sweeps % ROUND_EVERY:
            return
        self._quiet_rounds = 0 if self._merge_round() else self._quiet_rounds + 1
        if self.finished:
            self.restore()

    def restore(self) -> None:
        for passes, whole in zip(self._sweeper.likelihood.passes, self._whole, strict=True):
            passes.counts = whole

    def _merge_round(self) -> bool:
        """Merge disjoint pairs whose held-out log likelihood falls by under one standard error."""
        likelihood = self._sweeper.likelihood
        means = self._means()
        operands = list(zip(likelihood.thetas_at(means), likelihood.phis_at(means), strict=True))
        sizes: Any = sum(
            whole.sum(axis=1, dtype=np.float32).A1 @ theta
            for whole, (theta, _) in zip(self._whole, operands, strict=True)
        )
        pairs = _neighbours([phi for _, phi in operands], likelihood.retired)
        shares = (sizes[pairs[:, 0]] / sizes[pairs].sum(axis=1)).astype(np.float32)
        changes: Any = sum(
            _changes(theta, phi, held, pairs, shares)
            for (theta, phi), held in zip(operands, self._held_out, strict=True)
        )
        change, variance = changes
        merged: set[int] = set()
        for pair in np.argsort(-change):
            if change[pair] >= -np.sqrt(variance[pair]) and merged.isdisjoint(pairs[pair]):
                merged.update(pairs[pair])
                self._merge(*sorted(pairs[pair]))
        for name in self._axes if merged else ():
            factor = self._sweeper.simplexes[name]
            factor.look_at(factor.counts, factor.own)
        return bool(merged)

    def _means(self) -> dict[str, np.ndarray]:
        simplexes = self._sweeper.simplexes
        return self._sweeper.points | {name: each.mean() for name, each in simplexes.items()}

    def _merge(self, kept: int, retired: int) -> None:
        self._sweeper.likelihood.retired.append(retired)
        for name, axis in self._axes.items():
            counts = np.moveaxis(self._sweeper.simplexes[name].counts, axis, 0)
            counts[kept] += counts[retired]
            counts[retired] = 0


def _neighbours(phis: list[np.ndarray], retired: list[int]) -> np.ndarray:
    """Each live topic paired with those nearest to it in Hellinger distance."""
    live = np.setdiff1d(np.arange(phis[0].shape[1]), retired)
    likeness = np.sum([roots.T @ roots for roots in map(np.sqrt, phis)], axis=0)[np.ix_(live, live)]
    np.fill_diagonal(likeness, -np.inf)
    nearest = np.argsort(-likeness, axis=1)[:, : min(NEIGHBOURS, len(live) - 1)]
    pairs = np.stack(np.broadcast_arrays(live[:, None], live[nearest]), axis=-1).reshape(-1, 2)
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _changes(
    theta: np.ndarray, phi: np.ndarray, held: HeldOut, pairs: np.ndarray, shares: np.ndarray
) -> Any:
    """For each pair, the change in held-out log likelihood if it merged, and its variance."""
    before = cell_probabilities(theta, phi, held.rows, held.columns)
    theta, phi = np.ascontiguousarray(theta.T), np.ascontiguousarray(phi.T)
    results = np.zeros((2, len(pairs)))
    for pair, (one, other) in enumerate(pairs):
        # The merged topic differs from each of the two by a multiple of their difference.
        weights = shares[pair] * theta[other] - (1 - shares[pair]) * theta[one]
        relative = weights[held.rows] * (phi[one] - phi[other])[held.columns] / before
        logs = np.log1p(relative.clip(min=-0.999))
        results[:, pair] = (held.counts * logs).sum(), (held.counts * logs**2).sum()
    return results
