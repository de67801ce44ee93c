"""Forms that visit the observed cells of a matrix."""

import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp
from jax.ops import segment_sum

from bayes_transfer.blocks.jax_forms.rows import log, owners, per_row


def gathered_dot(left: Array, right: Array, left_index: Array, right_index: Array) -> Array:
    """left[i] · right[j] for each pair of indexes; NaN where one is out of range."""
    left, right = jnp.asarray(left), jnp.asarray(right)

    def cell(i: Array, j: Array) -> Array:
        inside = (i >= 0) & (i < len(left)) & (j >= 0) & (j < len(right))
        return jnp.where(inside, (left[i] * right[j]).sum(), jnp.nan)

    return per_row(cell, left_index, right_index, width=left.shape[1])


def admixture(
    theta: Array, phi: Array, starts: Array, columns: Array, counts: Array, n_columns: Array
) -> Array:
    """Σ counts[i, w] · log Σ_k theta[i, k] phi[k, w]"""
    probability = gathered_dot(theta, phi.T, owners(starts, len(counts)), columns)
    value = (counts * jnp.log(jnp.where(counts > 0, probability, 1))).sum()
    return jnp.where((len(theta) == len(starts) - 1) & (phi.shape[1] == n_columns), value, jnp.nan)


def path_admixture(
    both: Array,
    phi: Array,
    starts: Array,
    columns: Array,
    counts: Array,
    n_columns: Array,
    paths: Array,
) -> Array:
    """Σ_i log Σ_p weights[i, p] Π_w (Σ_l theta[i, l] phi[paths[p, l], w]) ^ counts[i, w]"""
    value = logsumexp(path_scores(both, phi, starts, columns, counts, paths), axis=1).sum()
    fits = (len(both) == len(starts) - 1) & (phi.shape[1] == n_columns)
    return jnp.where(fits & (paths.min() >= 0) & (paths.max() < len(phi)), value, jnp.nan)


def path_scores(
    both: Array, phi: Array, starts: Array, columns: Array, counts: Array, paths: Array
) -> Array:
    """Rows × paths: the log probability of the path and the row's tokens."""
    theta, weights = jnp.split(both, [paths.shape[1]], axis=1)
    by_word, rows = jnp.asarray(phi).T, owners(starts, len(counts))

    def cell(i: Array, word: Array, count: Array) -> Array:
        probability = (theta[i] * by_word[word][paths]).sum(axis=1)
        return count * log(jnp.where(count > 0, probability, 1))

    scores = segment_sum(per_row(cell, rows, columns, counts, width=paths.size), rows, len(both))
    return log(weights) + scores
