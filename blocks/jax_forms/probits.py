"""Forms of the probit likelihoods."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from bayes_transfer.blocks.jax_forms.rows import invert_plus_identity, owners, per_row
from bayes_transfer.blocks.probit import FARTHEST


def probit_logp(
    weights: Array, intercept: Array, features: Array, label: Array, bounds: Array
) -> Array:
    """Σ_i log of the label's share of the odds Φ(f) / Φ(−f), where f = x @ weights + intercept."""

    def row_logp(x: Array, label: Array, g: Array) -> Array:
        f = x @ weights[g] + intercept[g]
        # Beyond the cap, an output keeps the slope that it has there.
        f += jax.lax.stop_gradient(f.clip(-FARTHEST, FARTHEST) - f)
        log_odds = log_ndtr(f) - log_ndtr(-f)
        return jax.nn.log_softmax(jnp.append(0, log_odds) if len(f) == 1 else log_odds)[label]

    group = owners(bounds, len(label))
    return per_row(row_logp, features, label, group, width=weights[0].size).sum()


def latent_probit_logp(
    loadings: Array, variance: Array, weights: Array, bias: Array,
    count: Array, width: Array, scatter: Array, strength: Array, *labelled: Array,
) -> Array:  # fmt: skip
    """Rows are N(0, FFᵀ + vI), and their outputs are (xACb + bias) / √(1 + bᵀCb)."""

    def group(
        F: Array, v: Array, b: Array, bias: Array, n: Array, n_columns: Array, S: Array
    ) -> tuple[Array, Array, Array]:
        A = F / v
        C, log_det = invert_plus_identity(F.T @ A)
        deviance = n * (n_columns * jnp.log(v) + log_det) + S.trace() / v - jnp.vdot(C, A.T @ S @ A)
        shrink = (1 + (b * (C @ b)).sum(axis=0)) ** -0.5
        return deviance, A @ C @ b * shrink, bias * shrink

    each = loadings, variance, strength @ weights, bias, count, width, scatter
    deviance, slopes, intercept = jax.vmap(group)(*each)
    return probit_logp(slopes, intercept, *labelled) - deviance.sum() / 2


def rotation_penalty(loadings: Array, pilot: Array, stiffness: Array) -> Array:
    """Σ stiffness · (FᵀP − PᵀF)²"""
    overlap = loadings.mT @ pilot
    return (stiffness * (overlap - overlap.mT) ** 2).sum()
