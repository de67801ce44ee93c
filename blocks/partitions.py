"""Domains that share their naive Bayes tables with the others in their cluster."""

import numpy as np
from scipy.special import logsumexp

from bayes_transfer.blocks.count_tables import Tables

_PASSES = 3


def cluster_counts(counts: np.ndarray, cluster: np.ndarray, n_clusters: int) -> np.ndarray:
    """Clusters × cells. A domain in cluster -1 counts nowhere."""
    return (cluster == np.arange(n_clusters)[:, None]) @ counts


def seats(
    counts: np.ndarray, cluster: np.ndarray, domain: int, concentration: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where a domain may sit, given the others' clusters: the counts there, and its log prior.

    The last seat is a cluster of its own.
    """
    others = np.where(np.arange(len(cluster)) == domain, -1, cluster)
    sizes = np.append(np.bincount(others[others >= 0]), concentration)
    log_prior = np.log(sizes[sizes > 0])
    return cluster_counts(counts, others, len(sizes))[sizes > 0], log_prior - logsumexp(log_prior)


def likely_partition(
    tables: Tables, counts: np.ndarray, n_clusters: int, concentration: float
) -> np.ndarray:
    """Each domain's cluster, largest cluster first, by moving domains to their likeliest one."""
    cluster, totals = np.full(len(counts), -1), np.zeros((n_clusters + 1, counts.shape[1]))
    for domain in np.tile(np.argsort(-counts.sum(axis=1), kind="stable"), _PASSES):
        totals[cluster[domain]] -= counts[domain]
        cluster[domain] = -1
        sizes = np.bincount(cluster[cluster >= 0], minlength=n_clusters)
        fit = tables.log_evidence(1 + totals[:-1], counts[domain])
        cluster[domain] = np.argmax(fit + np.log(np.where(sizes, sizes, concentration)))
        totals[cluster[domain]] += counts[domain]
    by_size = np.argsort(-np.bincount(cluster, minlength=n_clusters), kind="stable")
    return np.argsort(by_size)[cluster]
