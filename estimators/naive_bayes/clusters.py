"""Prediction and evidence for naive Bayes whose domains fall into clusters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.lending import evenly_chosen
from bayes_transfer.blocks.partitions import seats
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.naive_bayes.base import NaiveBayes
from bayes_transfer.estimators.naive_bayes.counting import N_COMPONENTS, Counted
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.verdict import Evidence
from bayes_transfer.inference.checks import Between, Positive

MAX_CLUSTERS = 200
_DRAWS_KEPT, _PARTITIONS = 200, 16
# A Dirichlet with this many counts is as good as its mean.
_CERTAIN = 1e9


class ClusteredTables(NaiveBayes):
    """Base of naive Bayes with clusters. A domain's own cluster and tables are summed out exactly.

    Parameters
    ----------
    n_clusters
        The most clusters that the domains may form.
    concentration
        How readily a domain starts a cluster of its own, against joining one other domain.
    """

    n_clusters: Annotated[int, Between(1, MAX_CLUSTERS)] = 10
    concentration: Positive = 1.0

    @property
    def same_cluster_(self) -> pd.DataFrame:
        """Domains × domains: the probability that two share a cluster."""
        check_is_fitted(self)
        chances = self._memberships
        same = np.tensordot(chances, chances, ([0, 2], [0, 2])) / len(chances)
        np.fill_diagonal(same, 1)
        return pd.DataFrame(same, self.domains_, self.domains_)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw which domains share a cluster."""
        same = self.same_cluster_
        order = np.argsort(self._memberships.mean(axis=0).argmax(axis=1), kind="stable")
        title, label = "Domains that share their tables", "probability of the same cluster"
        return plots.heat_map(same.iloc[order, order], ax, title=title, label=label)

    def _cluster_tables(self, draws: xr.Dataset, at_most: int | None) -> tuple[np.ndarray, ...]:
        """Log weights of the clusters, as draws × clusters, and their log tables, × cells."""
        raise NotImplementedError

    def _chances(self, draws: xr.Dataset, counts: np.ndarray, at_most: int | None) -> np.ndarray:
        """Draws × domains × clusters."""
        log_pi, log_theta = self._cluster_tables(draws, at_most)
        joint = log_pi[:, None] + counts @ log_theta.mT
        return np.exp(joint - logsumexp(joint, axis=2, keepdims=True))

    def _learn(self, data: Counted) -> None:
        chances = self._chances(self._posterior, data.counts, _DRAWS_KEPT)
        self._memberships = chances.astype(np.float32)
        self._partitions = _drawn(chances[:: 1 + len(chances) // _PARTITIONS], self._rng())

    def _seats(self, domain: int) -> tuple[np.ndarray, np.ndarray]:
        """The counts and the log prior of every cluster that a domain may join, in any draw."""
        partitions, repeats = np.unique(self._partitions, axis=0, return_counts=True)
        lent, log_prior = zip(
            *(seats(self._counts, each, domain, self.concentration) for each in partitions),
            strict=True,
        )
        shares = np.repeat(repeats / repeats.sum(), list(map(len, lent)))
        return np.concatenate(lent), np.concatenate(log_prior) + np.log(shares)

    def _chosen_seats(self, domain: int, counts: np.ndarray) -> np.ndarray:
        lent, log_prior = self._seats(domain)
        joint = log_prior + self._tables.log_evidence(1 + lent, counts)
        return lent[evenly_chosen((joint - logsumexp(joint))[:, None], N_COMPONENTS)[0]]

    def _prior_tables(
        self, domain: int, draws: xr.Dataset, counts: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[np.ndarray]:
        if rng is None:
            return iter(1 + self._chosen_seats(domain, counts))
        cluster = _drawn(self._chances(draws, counts[None], None), rng)[:, 0]
        log_theta = self._cluster_tables(draws, None)[1]
        return iter(_CERTAIN * np.exp(log_theta[np.arange(len(cluster)), cluster]))

    def _evidence(self, target: int) -> Evidence:
        tables, counts = self._tables, self._counts[target]

        def log_odds(lent: np.ndarray) -> np.ndarray:
            """For sharing these counts, against sharing only their frequencies, or nothing."""
            rivals = (1 + tables.class_blind(lent), np.ones((1, len(counts))))
            unrelated = np.logaddexp(*(tables.log_evidence(each, counts) for each in rivals))
            return tables.log_evidence(1 + lent, counts) - unrelated + np.log(2)

        lent, log_prior = self._seats(target)
        chance = np.exp(log_prior) * lent.any(axis=1)
        sources = np.delete(self._counts, target, axis=0)
        return Evidence(
            n_labelled=int(self._labelled_sizes()[target]),
            log_bayes_factor=logsumexp(log_odds(lent), b=chance / chance.sum())
            if lent.any()
            else 0,
            source_log_bayes_factors=pd.Series(log_odds(sources), self.domains_.delete(target)),
            row_gains=self._held_out_gains(target),
            borrowed_rows=tables.split(self._chosen_seats(target, counts))[0].sum(axis=1),
        )

    def _report(self, target: int | None) -> TransferReport:
        report = super()._report(target)
        if target is None or report.sources.empty:
            return report
        same = self.same_cluster_.iloc[target]
        return replace(report, sources=report.sources.assign(same_cluster=same))

    def _report_notes(self) -> tuple[str, ...]:
        used = np.median([len(set(each)) for each in self._partitions])
        full = f"All {self.n_clusters} clusters are in use; a larger n_clusters may fit better."
        crowded = used == self.n_clusters < len(self.domains_)
        return (*super()._report_notes(), *([full] if crowded else []))


def _drawn(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (chances.cumsum(axis=-1) < rng.random((*chances.shape[:-1], 1))).sum(axis=-1)
