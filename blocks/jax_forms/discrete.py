"""Forms that sum over counts, hidden states or paths of tags."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp
from jax.ops import segment_sum
from jax.scipy.special import betaln, gammaln

from bayes_transfer.blocks.forward import Chains
from bayes_transfer.blocks.jax_forms.rows import owners, per_row


def log_rising_sum(a: Array, n: Array) -> Array:
    """Σ sign(n) log rising(a, |n|), where rising(a, n) = Γ(n) / B(a, n)."""
    n = n[:, None]
    a, size = jnp.where(n == 0, 1, a), jnp.where(n == 0, 1.0, abs(n))
    return (jnp.sign(n) * (gammaln(size) - betaln(a, size))).sum(axis=-1)


def state_sum(field: Array, table: Array, states: Array, group: Array, weight: Array) -> Array:
    """Σ_i weight[i] · log Σ_s exp(field[i] · states[s] + table[group[i], s])"""
    sums = per_row(lambda f, g: logsumexp(states @ f + table[g]), field, group, width=len(states))
    return weight @ sums


def chain_likelihood(weights: Array, transitions: Array, *arrays: Any) -> Array:
    """Σ importance · (the score of a sentence's own tags − log Σ_paths exp(score))"""
    chains = Chains(*arrays)
    tags, tokens = chains.tags, jnp.arange(len(chains.tags))
    sentence = owners(chains.starts, len(tags))
    first, domain = chains.starts[sentence], chains.domain_index[sentence]

    table = jnp.zeros((len(chains.weight_starts) - 1, chains.barred.shape[1]))
    table = table.at[owners(chains.weight_starts, len(weights)), chains.weight_tags].add(weights)
    entries = chains.feature_values[:, None] * table[chains.feature_rows]
    scores = segment_sum(entries, owners(chains.feature_starts, len(entries)), len(tags))
    scores += chains.barred[domain]

    previous = jnp.where(tokens == first, -1, jnp.roll(tags, 1))
    own = scores[tokens, tags] + transitions[domain, previous, tags]
    totals = _forward(scores, jnp.exp(transitions), domain, first, _longest(chains))
    return chains.importance[sentence] @ (own - totals)


def _forward(scores: Array, steps: Array, domain: Array, first: Array, longest: int) -> Array:
    """What each token adds to the log of the total over its sentence's paths.

    The tokens are read in overlapping lanes, side by side. One opens every `longest` tokens and
    is twice that long, so each sentence lies whole in the last lane to open before it does.
    """

    @jax.checkpoint
    def step(belief: Array, token: tuple[Array, ...]) -> tuple[Array, Array]:
        score, d, opens = token
        top = jax.lax.stop_gradient(score.max())
        belief = jnp.where(opens, steps[d, -1], belief @ steps[d, :-1]) * jnp.exp(score - top)
        return belief / belief.sum(), top + jnp.log(belief.sum())

    def lane(tokens: Array) -> Array:
        along = scores[tokens], domain[tokens], first[tokens] == tokens
        return jax.lax.scan(step, jnp.ones(scores.shape[1]), along)[1]

    lanes = jnp.arange(0, len(scores), longest)[:, None] + jnp.arange(2 * longest)
    totals = jax.vmap(lane)(jnp.minimum(lanes, len(scores) - 1))
    home = first // longest
    return totals[home, jnp.arange(len(scores)) - home * longest]


def _longest(chains: Chains) -> int:
    """A bound on a sentence's length. Data that are not constants show only their size."""
    traced = isinstance(chains.starts, jax.core.Tracer)
    return len(chains.tags) if traced else int(np.diff(np.asarray(chains.starts)).max(initial=1))
