"""Which rows' outcomes would most reduce the doubt in a domain's predictions."""

import numpy as np

from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.sites import Array

_DRAWS = 50


def most_informative(
    family: Family, pool: Sample, weights: Array, log_sigma: Array, n: int
) -> tuple[Array, Array]:
    """The positions of up to n rows, chosen greedily, and how much each one helps.

    Doubt is the posterior variance of the pool's predictors, weighted by how much each matters to
    its outcome: about twice the log loss that more data could still remove. Each
    choice shrinks the covariance as its label would, so that a batch does not repeat itself.
    """
    (rows, features), outputs = pool.X.shape, family.outputs
    curvature = np.zeros((rows, outputs, outputs))
    for draw in np.linspace(0, len(weights) - 1, _DRAWS, dtype=int):
        eta, sigma = pool.predictors(weights[[draw]])[0], np.exp(log_sigma[draw])
        curvature += family.information(pool.size, eta, sigma) / _DRAWS
    roots = np.linalg.cholesky(curvature + 1e-12 * curvature.max() * np.eye(outputs))
    # Row i's label is worth as much as unit-noise observations of loads[i] @ weights.
    loads = np.einsum("nf,nqr->nrfq", pool.X, roots).reshape(rows, outputs, features * outputs)
    importance = np.tensordot(loads, loads, ([0, 1], [0, 1])) / rows
    cov, gains = np.atleast_2d(np.cov(weights.T)), []
    chosen: list[int] = []
    for _ in range(min(n, rows)):
        links = np.tensordot(loads, cov, 1)
        pulls = np.linalg.solve(np.eye(outputs) + links @ loads.mT, links)
        gain = (np.tensordot(links, importance, 1) * pulls).sum(axis=(1, 2))
        gain[chosen] = -np.inf
        chosen.append(best := gain.argmax())
        gains.append(gain[best])
        cov = cov - links[best].T @ pulls[best]
    return np.array(chosen), np.array(gains)
