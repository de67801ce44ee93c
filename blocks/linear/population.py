"""What draws of the hyperparameters say about one domain's weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.sites import Array, Gaussians, Sites


@dataclass(frozen=True)
class Population:
    """Under each draw, a domain's weights are normal with this `mean` and `sd` (draws × weights).

    `correlation` is the Cholesky factor that ties the `low_rank` weights; the rest share one sd.
    """

    mean: Array
    sd: Array
    correlation: Array
    log_sigma: Array
    low_rank: Array

    def draw(self, rng: np.random.Generator) -> Array:
        """Weights of a domain that has no rows."""
        noise = rng.normal(size=self.mean.shape)
        noise[:, self.low_rank] = np.matvec(self.correlation, noise[:, self.low_rank])
        return self.mean + self.sd * noise

    def unrelated(self, mean: Array, sd: Array) -> Self:
        """The same draws of sigma, with a fixed prior on the weights."""
        mean, sd = (np.broadcast_to(each, self.mean.shape) for each in (mean, sd))
        return replace(self, mean=mean, sd=sd, correlation=np.eye(len(self.low_rank)))

    def condition(self, sites: Sites, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each draw, weights given one site, and the log evidence up to a term in sigma."""
        alike = np.ones(self.mean.shape[1])
        alike[self.low_rank] = 0
        rows, leverage = sites.as_rows(0).decorrelated(np.diag(alike))
        noise = np.exp(2 * self.log_sigma * (sites.count > 0))[:, None]
        scatter = (alike * self.sd**2).max(axis=1, keepdims=True)
        variance, factor = noise + scatter * leverage, self._factor()
        G = rows.X[:, self.low_rank] @ factor
        M = np.eye(len(self.low_rank)) + G.mT @ (G / variance[..., None])

        def solve(residual: Array) -> Array:
            explained = np.linalg.solve(M, np.vecmat(residual / variance, G)[..., None])
            return (residual - (G @ explained)[..., 0]) / variance

        residual = rows.y - self.mean @ rows.X.T
        volume = np.log(variance / noise).sum(axis=1) + np.linalg.slogdet(M).logabsdet
        log_evidence = (
            rows.leftover / noise[:, 0] - (volume + np.vecdot(residual, solve(residual))) / 2
        )

        # Matheron's rule: move a prior draw by what it fails to explain of noisy data.
        start = self.draw(rng)
        pull = solve(rows.y - start @ rows.X.T + np.sqrt(noise) * rng.normal(size=residual.shape))
        weights = start + scatter * alike * (pull @ rows.X)
        weights[:, self.low_rank] += np.matvec(factor, np.vecmat(pull, G))
        return weights, log_evidence

    def as_mixture(self, layout: Layout, n_levels: int, n_slopes: int) -> tuple[Gaussians, Array]:
        """Gaussians, and their chances, that together match the weights of a new domain.

        Given the scatter, the mean's posterior is close to normal. So draws are grouped by how
        far intercepts and slopes scatter, and each group is matched in mean and covariance.
        """
        level = _strata((self.sd**2) @ layout.intercept, n_levels)
        groups = level * n_slopes + _strata((self.sd**2) @ layout.slopes, n_slopes)
        members = [groups == group for group in np.unique(groups)]
        overall, factor = _covariance(self.mean), self._factor()
        covs = []
        for chosen in members:
            # A small group gives a noisy covariance; it keeps its size, and borrows its shape.
            cov, weight = (
                _covariance(self.mean[chosen]),
                1 / (1 + chosen.sum() / (4 * len(overall))),
            )
            cov += weight * (overall * np.trace(cov) / (np.trace(overall) or 1) - cov)
            scatter = np.diag((self.sd[chosen] ** 2).mean(axis=0))
            tied = np.tensordot(factor[chosen], factor[chosen], ([0, 2], [0, 2])) / chosen.sum()
            scatter[np.ix_(self.low_rank, self.low_rank)] = tied
            covs.append(cov + scatter)
        means = np.array([self.mean[chosen].mean(axis=0) for chosen in members])
        sigma = (
            np.full(len(members), each)
            for each in (self.log_sigma.mean(), self.log_sigma.std() or 1)
        )
        return Gaussians(means, np.array(covs), *sigma), np.mean(members, axis=1)

    def _factor(self) -> Array:
        return self.sd[:, self.low_rank, None] * self.correlation


def _strata(values: Array, n: int) -> Array:
    """Groups by rank, smaller towards the tails."""
    reach = 0.55 * np.sqrt(n)
    edges = stats.norm.cdf(np.linspace(-reach, reach, n - 1) if n > 2 else [0] * (n - 1))
    return np.searchsorted(np.quantile(values, edges), values)


def _covariance(draws: Array) -> Array:
    centred = draws - draws.mean(axis=0)
    return centred.T @ centred / len(draws)
