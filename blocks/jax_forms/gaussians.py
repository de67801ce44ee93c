"""Forms of Gaussian models whose factors, means or weights are integrated out."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.nn import logsumexp
from jax.ops import segment_sum

from bayes_transfer.blocks.jax_forms.rows import invert_plus_identity, log, owners, per_row
from bayes_transfer.blocks.linear.collapsed import Summary

_LOG_TWO_PI = math.log(2 * math.pi)


def low_rank_logp(
    directions: Array, scales: Array, noise: Array, shift: Array, scatter: Array, count: Array
) -> Array:
    """Σ over groups of −(n log |2πΣ| + tr Σ⁻¹S) / 2, where Σ = WᵀW + diag(noise)."""

    def deviance(scale: Array, noise: Array, u: Array, S: Array, n: Array) -> Array:
        W = scale[:, None] * directions
        A = W / noise
        C, log_det = invert_plus_identity(A @ W.T)
        squares = ((S.diagonal() + u**2) / noise).sum()
        explained = jnp.vdot(C, A @ S @ A.T + jnp.outer(A @ u, A @ u))
        return n * ((_LOG_TWO_PI + jnp.log(noise)).sum() + log_det) + squares - explained

    return -jax.vmap(deviance)(scales, noise, shift, scatter, count).sum() / 2


def masked_logp(
    loadings: Array, rate: Array, mean: Array, noise: Array, rows: Array, bounds: Array
) -> Array:
    """Σ_i log Σ_masks p(mask) N(row i's seen cells | mean, WᵀW over the mask + diag(noise))"""
    n_factors = len(loadings)

    def row_logp(row: Array, g: Array) -> Array:
        seen = ~jnp.isnan(row)
        x, A = jnp.where(seen, row - mean[g], 0), seen * loadings / noise[g]
        deviance = (seen * (_LOG_TWO_PI + jnp.log(noise[g])) + x**2 / noise[g]).sum()
        # Each factor doubles the masks. Where it is on, integrate it out, which changes the
        # precision M and the shift u of the factors that are left.
        M, u, log_weight = (jnp.eye(n_factors) + A @ loadings.T)[None], (A @ x)[None], jnp.zeros(1)
        for k in range(n_factors):
            pivot, column = M[:, 0, 0], M[:, 1:, 0]
            on = jnp.log(rate[g, k]) + (u[:, 0] ** 2 / pivot - jnp.log(pivot)) / 2
            log_weight = jnp.concatenate([log_weight + jnp.log1p(-rate[g, k]), log_weight + on])
            slope, rest = column / pivot[:, None], M[:, 1:, 1:]
            u = jnp.concatenate([u[:, 1:], u[:, 1:] - slope * u[:, :1]])
            M = jnp.concatenate([rest, rest - slope[:, :, None] * column[:, None]])
        return logsumexp(log_weight) - deviance / 2

    width = 16 * 2**n_factors + loadings.size
    return per_row(row_logp, rows, owners(bounds, len(rows)), width=width).sum()


def two_covariance_logp(
    centre: Array,
    between: Array,
    within: Array,
    count: Array,
    mean: Array,
    weight: Array,
    scatter: Array,
) -> Array:
    """An identity's mean of n vectors is N(centre, C), with C = between⁻¹ + within⁻¹ / n.

    One basis makes every C diagonal, but it has no derivative where eigenvalues meet. So hold it
    still, and use forms that are right to first order: log |C| = Σ log diag(C), and
    xᵀC⁻¹x = 2pᵀx − pᵀCp with p = C⁻¹x held still too.
    """
    root = jnp.linalg.cholesky(within)
    inverse, log_det = jnp.linalg.inv(root), 2 * jnp.log(root.diagonal()).sum()
    basis = stop_gradient(root) @ jnp.linalg.eigh(stop_gradient(inverse @ between @ inverse.T))[1]
    spread, noise = (basis.T @ jnp.linalg.solve(each, basis) for each in (between, within))

    x, variance = (mean - centre) @ basis, spread.diagonal() + noise.diagonal() / count[:, None]
    p = stop_gradient(x / variance)
    deviance = jnp.log(variance) + p * (2 * x - p @ spread - p @ noise / count[:, None])
    volume = weight.sum() * stop_gradient(log_det) + weight @ (count - 1) * log_det
    return (volume - weight @ deviance.sum(axis=1) - jnp.vdot(within, scatter)) / 2


def collapsed_likelihood(
    mean: Array, tau: Array, L: Array, log_sigma: Array, outlier_share: Array, *arrays: Array
) -> Array:
    """A follower's residuals e are N(0, diag(V) + GGᵀ), and an outlier's are independent."""
    data = Summary(*arrays)
    domain = owners(data.first_row, len(data.y))
    noise = jnp.where(data.count > 0, jnp.exp(2 * log_sigma), 1)

    def totals(terms: Array) -> Array:
        return segment_sum(terms, domain, len(noise))

    e = data.y - (data.X * mean[data.task_of[domain]]).sum(axis=1)
    V, G = noise[domain] + tau**2 * data.leverage, data.loadings @ jnp.tril(L)
    scaled = G / V[:, None]
    C, log_det = jax.vmap(invert_plus_identity)(totals(scaled[:, :, None] * G[:, None]))
    b = totals(scaled * e[:, None])
    misfit = totals(e**2 / V + jnp.log(V / noise[domain])) + log_det
    follower = data.leftover[:, 0] / noise - (misfit - jnp.einsum("da,dac,dc->d", b, C, b)) / 2

    own_V = noise[:, None] + data.own_variance
    own_misfit = (data.own_y**2 / own_V + jnp.log(own_V / noise[:, None])).sum(axis=1)
    outlier = data.leftover[:, 1] / noise - own_misfit / 2

    leaves = data.may_leave * outlier_share
    either = jnp.logaddexp(jnp.log1p(-leaves) + follower, log(leaves) + outlier)
    site = log_sigma * (data.sigma_site[:, 0] - data.sigma_site[:, 1] * log_sigma / 2)
    return (either + site - data.count * (log_sigma + _LOG_TWO_PI / 2)).sum()
