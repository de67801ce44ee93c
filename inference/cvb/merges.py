"""Switch off surplus topics by merging pairs that held-out tokens cannot tell apart."""

from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.binomial import binomial_quantiles
from bayes_transfer.inference.cvb.loops import merging_changes
from bayes_transfer.inference.cvb.places import uniforms
from bayes_transfer.inference.cvb.sweeps import Sweeper
from bayes_transfer.inference.cvb.teams import Team

HELD_OUT_SHARE = 0.1
FIRST_ROUND, ROUND_EVERY = 30, 10
NEIGHBOURS = 3
QUIET_ROUNDS = 2


class Merger:
    """Holds tokens out of a team's data, merges topics between sweeps, then gives them back."""

    def __init__(self, team: Team, model: pm.Model, dim: str) -> None:
        self._team, self._quiet_rounds = team, 0
        self._axes = {
            name: dims.index(dim) for name, dims in model.named_vars_to_dims.items() if dim in dims
        }
        team.change(_hold_out)

    @property
    def finished(self) -> bool:
        return self._quiet_rounds >= QUIET_ROUNDS

    def after_sweep(self, sweeps: int) -> None:
        if sweeps < FIRST_ROUND or sweeps % ROUND_EVERY:
            return
        pairs = self._to_merge()
        self._quiet_rounds = 0 if pairs else self._quiet_rounds + 1
        if pairs:
            self._team.change(_merge, pairs, self._axes)
        elif self.finished:
            self._team.change(_give_back)

    def _to_merge(self) -> list[list[int]]:
        """Disjoint pairs whose held-out log likelihood falls by under one standard error."""
        pairs, sizes = self._team.ask(_neighbours), self._team.total(_sizes)
        shares = (sizes[pairs[:, 0]] / sizes[pairs].sum(axis=1)).astype(np.float32)
        change, variance = self._team.total(_changes, pairs, shares)
        chosen: list[list[int]] = []
        for pair in np.argsort(-change):
            if change[pair] >= -np.sqrt(variance[pair]) and not np.isin(pairs[pair], chosen).any():
                chosen.append(pairs[pair].tolist())
        return chosen


def _hold_out(sweeper: Any) -> None:
    likelihood, set_aside = sweeper.likelihood, []
    for passes in likelihood.passes:
        held, tokens = passes.counts.copy(), np.ceil(passes.counts.data)
        uniform = uniforms(sweeper.rng, held.nnz, np.float64, sweeper.place.cells)
        held.data *= binomial_quantiles(uniform, tokens, HELD_OUT_SHARE) / tokens.clip(min=1)
        held.eliminate_zeros()
        set_aside.append((passes.counts, held.copy()))
        passes.counts = passes.counts - held
    likelihood.set_aside = set_aside


def _give_back(sweeper: Sweeper) -> None:
    likelihood = sweeper.likelihood
    for passes, (whole, _) in zip(likelihood.passes, likelihood.set_aside, strict=True):
        passes.counts = whole
    likelihood.set_aside = []


def _merge(sweeper: Sweeper, pairs: list[list[int]], axes: dict[str, int]) -> None:
    kept, retired = np.transpose(pairs)
    sweeper.likelihood.retired = [*sweeper.likelihood.retired, *retired.tolist()]
    for name in axes.keys() & sweeper.simplexes.keys():
        factor = sweeper.factors[name]
        counts = np.moveaxis(factor.counts, axes[name], 0)
        counts[kept] += counts[retired]
        counts[retired] = 0
        factor.look_at(factor.counts, factor.own)


def _sizes(sweeper: Sweeper) -> Any:
    """The tokens in each topic."""
    likelihood = sweeper.likelihood
    thetas = likelihood.thetas_at(sweeper.means(likelihood.thetas.names))
    return sum(
        whole.sum(axis=1, dtype=np.float32).A1 @ theta
        for (whole, _), theta in zip(likelihood.set_aside, thetas, strict=True)
    )


def _changes(sweeper: Sweeper, pairs: np.ndarray, shares: np.ndarray) -> Any:
    likelihood, means = sweeper.likelihood, sweeper.means(sweeper.likelihood.names)
    operands = zip(likelihood.thetas_at(means), likelihood.phis_at(means), strict=True)
    return sum(
        merging_changes(theta, phi, held.indptr, held.indices, held.data, pairs, shares)
        for (theta, phi), (_, held) in zip(operands, likelihood.set_aside, strict=True)
    )


def _neighbours(sweeper: Sweeper) -> np.ndarray:
    """Each live topic paired with those nearest to it in Hellinger distance, the lower first."""
    likelihood = sweeper.likelihood
    phis = likelihood.phis_at(sweeper.means(likelihood.phis.names))
    live = np.setdiff1d(np.arange(phis[0].shape[1]), likelihood.retired)
    likeness = np.sum([roots.T @ roots for roots in map(np.sqrt, phis)], axis=0)[np.ix_(live, live)]
    np.fill_diagonal(likeness, -np.inf)
    nearest = np.argsort(-likeness, axis=1)[:, : min(NEIGHBOURS, len(live) - 1)]
    pairs = np.stack(np.broadcast_arrays(live[:, None], live[nearest]), axis=-1).reshape(-1, 2)
    return np.unique(np.sort(pairs, axis=1), axis=0)
