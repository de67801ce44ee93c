"""Naive Bayes whose domains fall into clusters; those in one cluster share all their tables.

    pi            ~ StickBreaking(concentration)      cut off at n_clusters
    cluster[d]    ~ Categorical(pi)                   summed out
    θ[k, c, f]    ~ Dirichlet(1)                      feature 0 is the class label
    x[f] | c      ~ Categorical(θ[cluster[d], c, f])

What transfers: the tables of the cluster that the target joins, with all the rows behind them.
When it hurts: sharing is all or nothing, so a large target that is only nearly like its sources
ends up alone; and where many sources agree, a small target joins them until its rows say otherwise.
Deviations: the cut-off; class frequencies belong to the cluster, not to the domain, since a small
target cannot estimate its own; and the temperature in prediction.

Roy & Kaelbling (2007). Efficient Bayesian task-level transfer learning. IJCAI.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_transfer.blocks.count_tables import Tables
from bayes_transfer.blocks.partitions import cluster_counts, likely_partition
from bayes_transfer.datasets import TransferSplit
from bayes_transfer.estimators.naive_bayes.clusters import ClusteredTables
from bayes_transfer.estimators.naive_bayes.counting import Counted
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.settings import CVB, NUTS, Settings
from bayes_transfer.inference.structure import Structure
from bayes_transfer.models.prior.hierarchical_naive_bayes import HierarchicalNaiveBayes

_DOMAINS_JUDGED = 12
_MOST_DOMAINS_FOR_NUTS, _MOST_WORK_FOR_NUTS = 100, 300_000


def clustered_naive_bayes(
    counts: np.ndarray, tables: Tables, n_clusters: int, concentration: float
) -> pm.Model:
    """`counts` is domains × cells, and `tables` says which cells make up each table."""
    coords = {"cluster": range(n_clusters), "break": range(n_clusters - 1)}
    with pm.Model(coords=coords | {"cell": np.flatnonzero(tables.later_cells)}) as model:
        here, later = map(pm.Data, ("count_here", "count_later"), tables.at_sticks(counts))
        cells_left = pm.Data("later_cells", 1.0 * tables.later_cells[tables.later_cells > 0])

        taken = pm.Beta("taken", 1, pm.Data("concentration", float(concentration)), dims="break")
        log_left = pt.concatenate([[0.0], pt.log(1 - taken).cumsum()])
        log_pi = log_left + pt.concatenate([pt.log(taken), [0.0]])
        # Tables differ in size, so each Dirichlet(1) is built from sticks: here, or later.
        stick = pm.Beta("stick", 1, cells_left, dims=("cluster", "cell"))
        fit = here @ pt.log(stick).T + later @ pt.log(1 - stick).T
        pm.Potential("counts", pt.logsumexp(log_pi + fit, axis=1).sum())
    return model


class ClusteredNaiveBayes(ClusteredTables):
    """Naive Bayes that finds families of domains, and lends the target its family's counts."""

    model_function = staticmethod(clustered_naive_bayes)
    paper = "Roy & Kaelbling (2007)"
    engines = ("nuts", "advi", "cvb")

    @property
    def _cap(self) -> int:
        return min(self.n_clusters, max(3, len(self.domains_)))

    def _build(self, data: Counted) -> pm.Model:
        return clustered_naive_bayes(data.counts, self._tables, self._cap, self.concentration)

    def _cluster_tables(self, draws: xr.Dataset, at_most: int | None) -> tuple[np.ndarray, ...]:
        return (
            Tables([self._cap]).log_shares(flat_draws(draws["taken"], at_most)),
            self._tables.log_shares(flat_draws(draws["stick"], at_most)),
        )

    def _auto_engine(self, data: Counted) -> Settings:
        # Many domains can be clustered in several ways, between which chains do not pass.
        few = len(data.counts) <= _MOST_DOMAINS_FOR_NUTS
        return (
            NUTS() if few and data.counts.size * self._cap < _MOST_WORK_FOR_NUTS else CVB(draws=200)
        )

    def _structure(self, data: Counted) -> Structure:
        def start(rng: np.random.Generator) -> dict[str, np.ndarray]:
            cluster = likely_partition(self._tables, data.counts, self._cap, self.concentration)
            counts = 1 + cluster_counts(data.counts, cluster, self._cap)
            here, later = self._tables.at_sticks(counts)
            return {"stick": here / (here + later)}

        def identified(draws: xr.Dataset) -> xr.Dataset:
            """How well each of some domains is explained."""
            log_pi, log_theta = self._cluster_tables(draws, None)
            some = data.counts[:: 1 + len(data.counts) // _DOMAINS_JUDGED]
            fit = np.logaddexp.reduce(log_pi[:, None] + some @ log_theta.mT, axis=2)
            by_chain = fit.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
            return xr.Dataset({"log_likelihood": (("chain", "draw", "domain"), by_chain)})

        return Structure(start=start, identified=identified)

    @staticmethod
    def simulate(relatedness: float = 1.0, random_state: Any = None, **sizes: int) -> TransferSplit:
        """As `HierarchicalNaiveBayes.simulate`, but every second source has its labels swapped."""
        split = HierarchicalNaiveBayes.simulate(relatedness, random_state, **sizes)
        swapped = [name for name in split.X["domain"].unique() if name[-1] in "02468"]
        y = split.X["domain"].isin(swapped).ne(split.y).astype(int).rename("y")
        return replace(split, y=y, truth=split.truth | {"swapped": swapped})
