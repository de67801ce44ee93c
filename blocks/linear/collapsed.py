"""The likelihood of a hierarchy of regressions, with every domain's weights integrated out.

A follower's weights are N(mean, tau² I on the plain slopes + L L' on the few other weights). Its
rows are rotated once so that the first part is diagonal, and the second has low rank, so a
gradient costs one pass over the rows and no factorisation larger than L. An outlier's prior is
fixed, and so wholly diagonal. The two are summed exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import inlined, kernel
from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.sites import Array, Sites


class Summary(NamedTuple):
    """All that the likelihood needs of the data.

    Attributes
    ----------
    X, y, first_row
        The domains' reduced rows, end to end, and where each domain's begin.
    leverage, loadings
        How each row feels the scatter: as variance per unit tau², and as a row to multiply L by.
    own_y, own_variance
        Domains × weights: an outlier's residuals, and their prior variances. Padded with zeros.
    leftover
        Domains × 2: the log likelihood beyond those rows, as a follower and as an outlier.
    may_leave
        Whether each domain may be an outlier.
    count, sigma_site
        The rows whose noise is sigma; or else a domain's shift and precision in log sigma.
    task_of
        Each domain's row of `mean`.
    """

    X: Any
    y: Any
    first_row: Any
    leverage: Any
    loadings: Any
    own_y: Any
    own_variance: Any
    leftover: Any
    may_leave: Any
    count: Any
    sigma_site: Any
    task_of: Any


def summarise(
    sites: Sites, own_sites: Sites, layout: Layout, members: Membership, low_rank: Array
) -> Summary:
    """Reduce and rotate each domain's sites, which have been raised to their powers."""
    alike = np.ones(len(layout.mean))
    alike[low_rank] = 0
    fixed = np.where(layout.borrowed, 0, layout.mean)
    own_y, own_variance = np.zeros((2, *sites.shift.shape))
    pieces, leftover = [], np.empty((len(sites), 2))
    for d, (scatters, own_sd) in enumerate(zip(members.scatters, members.own_sd, strict=True)):
        rows, leverage = sites.as_rows(d).decorrelated(np.diag(scatters * alike))
        loadings = (rows.X * np.where(layout.borrowed, scatters, own_sd))[:, low_rank]
        pieces.append((rows.X * layout.borrowed, rows.y - rows.X @ fixed, leverage, loadings))
        own, variance = own_sites.as_rows(d).decorrelated(np.diag(own_sd**2))
        own_y[d, : len(own.y)], own_variance[d, : len(own.y)] = (
            own.y - own.X @ layout.mean,
            variance,
        )
        leftover[d] = rows.leftover, own.leftover
    X, y, leverage, loadings = map(np.concatenate, zip(*pieces, strict=True))
    return Summary(
        X=X,
        y=y,
        first_row=np.cumsum([0, *(len(piece[0]) for piece in pieces)]),
        leverage=leverage,
        loadings=loadings,
        own_y=own_y,
        own_variance=own_variance,
        leftover=leftover,
        may_leave=1.0 * members.may_leave,
        count=sites.count,
        sigma_site=np.column_stack([sites.sigma_shift, sites.sigma_precision]),
        task_of=members.task,
    )


def collapsed_likelihood(
    summary: Summary, mean: Any, tau: Any, L: Any, log_sigma: Any, outlier_share: Any
) -> Any:
    """log p(all domains' rows), given tasks × weights means and a lower triangular L."""
    return CollapsedRegressions()(mean, tau, L, log_sigma, outlier_share, *summary)[0]


@kernel
def _value_and_gradients(
    mean: Array, tau: Array, L: Array, log_sigma: Array, outlier_share: Array, X: Array, y: Array,
    first_row: Array, leverage: Array, loadings: Array, own_y: Array, own_variance: Array,
    leftover: Array, may_leave: Array, count: Array, sigma_site: Array, task_of: Array,
) -> tuple[Array, ...]:  # fmt: skip
    """A follower's residuals e are N(0, V + G G'), with V diagonal and G = loadings L."""
    weights, rank = X.shape[1], len(L)
    value, d_tau, d_share = np.zeros(()), np.zeros(()), np.zeros(())
    d_mean, d_L, d_log_sigma = np.zeros(mean.shape), np.zeros(L.shape), np.zeros(len(log_sigma))
    e, inverse_V, G = np.empty(weights), np.empty(weights), np.empty((weights, rank))
    M, b, u, row = np.empty((rank, rank)), np.empty(rank), np.empty(rank), np.empty(rank)
    scatter, leaves = tau[()] ** 2, outlier_share[()]
    log_stays, log_leaves = np.log1p(-leaves), np.log(leaves)
    for d in range(len(count)):
        first, n, t = (
            np.uint64(first_row[d]),
            np.uint64(first_row[d + 1] - first_row[d]),
            np.uint64(task_of[d]),
        )
        noise = math.exp(2 * log_sigma[d]) if count[d] > 0 else 1.0
        inverse_noise = 1 / noise

        # Woodbury's identity, with M = I + G' V⁻¹ G, b = G' V⁻¹ e and u = M⁻¹ b.
        misfit, growth = -2 * leftover[d, 0] * inverse_noise, 1.0
        for a in range(rank):
            b[a] = 0.0
            for c in range(rank):
                M[a, c] = a == c
        for i in range(n):
            residual = y[first + i]
            for j in range(weights):
                residual -= X[first + i, j] * mean[t, j]
            variance = noise + scatter * leverage[first + i]
            e[i], inverse_V[i] = residual, 1 / variance
            misfit += residual**2 * inverse_V[i]
            growth *= variance * inverse_noise
            if growth > 1e100:
                misfit, growth = misfit + math.log(growth), 1.0
            for a in range(rank):
                total = 0.0
                for c in range(a, rank):
                    total += loadings[first + i, c] * L[c, a]
                G[i, a] = total
            for a in range(rank):
                scaled = G[i, a] * inverse_V[i]
                b[a] += scaled * residual
                for c in range(rank):
                    M[a, c] += scaled * G[i, c]
        misfit += _invert(M, growth)
        for a in range(rank):
            u[a] = 0.0
            for c in range(rank):
                u[a] += M[a, c] * b[c]
            misfit -= b[a] * u[a]

        share, own_slope = 1.0, 0.0
        value[()] -= (misfit + count[d] * math.log(2 * math.pi)) / 2
        if may_leave[d]:
            outlier, own_slope = _outlier(own_y, own_variance, d, leftover[d, 1], noise)
            log_odds = log_leaves - log_stays + outlier + misfit / 2
            lesser = math.exp(-abs(log_odds))
            value[()] += log_stays + max(log_odds, 0.0) + math.log(1 + lesser)
            share = (lesser if log_odds > 0 else 1.0) / (1 + lesser)
            d_share[()] += (1 - share - leaves) / (leaves * (1 - leaves))

        slope = -2 * leftover[d, 0] * inverse_noise + n
        for i in range(n):
            pull, held = e[i], 0.0
            for a in range(rank):
                pull -= G[i, a] * u[a]
                total = 0.0
                for c in range(rank):
                    total += M[a, c] * G[i, c]
                row[a] = total * inverse_V[i]
                held += row[a] * G[i, a]
            pull *= inverse_V[i]
            excess = pull**2 - (1 - held) * inverse_V[i]
            slope += excess * noise
            d_tau[()] += share * excess * tau[()] * leverage[first + i]
            for j in range(weights):
                d_mean[t, j] += share * pull * X[first + i, j]
            for c in range(rank):
                for a in range(c + 1):
                    d_L[c, a] += share * loadings[first + i, c] * (pull * u[a] - row[a])

        linear = sigma_site[d, 0] - count[d]
        value[()] += log_sigma[d] * (linear - sigma_site[d, 1] * log_sigma[d] / 2)
        d_log_sigma[d] = linear - sigma_site[d, 1] * log_sigma[d]
        if count[d] > 0:
            d_log_sigma[d] += share * slope + (1 - share) * own_slope
    return value, d_mean, d_tau, d_L, d_log_sigma, d_share


@inlined
def _invert(M: Array, factor: float) -> float:
    """Invert a positive definite matrix in place, and return log(factor × its determinant)."""
    log_total = 0.0
    for k in range(len(M)):
        pivot, M[k, k] = M[k, k], 1.0
        factor *= pivot
        if factor > 1e100:
            log_total, factor = log_total + math.log(factor), 1.0
        for c in range(len(M)):
            M[k, c] /= pivot
        for a in range(len(M)):
            if a != k:
                multiple, M[a, k] = M[a, k], 0.0
                for c in range(len(M)):
                    M[a, c] -= multiple * M[k, c]
    return log_total + math.log(factor)


@inlined
def _outlier(
    y: Array, variance: Array, d: int, leftover: float, noise: float
) -> tuple[float, float]:
    """The log likelihood of domain d as an outlier, and its derivative in log sigma."""
    inverse_noise = 1 / noise
    misfit = slope = -2 * leftover * inverse_noise
    growth = 1.0
    for i in range(y.shape[1]):
        inverse = 1 / (noise + variance[d, i])
        square = y[d, i] ** 2 * inverse
        misfit += square
        slope += (square * noise + variance[d, i]) * inverse
        growth *= 1 + variance[d, i] * inverse_noise
        if growth > 1e100:
            misfit, growth = misfit + math.log(growth), 1.0
    return -(misfit + math.log(growth)) / 2, slope


class CollapsedRegressions(FusedOp):
    kernel, n_varying = _value_and_gradients, 5
