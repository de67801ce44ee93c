"""Linear chains of tags, with the paths summed out by the forward algorithm.

A path's score is the sum of its tokens' `scores[t, tag]` and of `transitions[previous, tag]`, whose
last row is for a sentence's first tag. A score of -inf forbids a tag. Sentence i is the tokens
from `starts[i]` to `starts[i + 1]`, and may be empty.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import inlined, kernel


class Chains(NamedTuple):
    """Tagged sentences whose scores are a product of two CSR matrices, `features @ weights`.

    Attributes
    ----------
    starts, domain_index, importance
        For each sentence: its first token, its domain, and the multiple of its log likelihood.
    tags
        Each token's tag.
    feature_starts, feature_rows, feature_values
        Tokens × rows of the weights.
    weight_starts, weight_tags
        Where the weights stand in rows × tags.
    barred
        Domains × tags: -inf where a domain lacks a tag, and otherwise 0.
    """

    starts: np.ndarray
    domain_index: np.ndarray
    importance: np.ndarray
    tags: np.ndarray
    feature_starts: np.ndarray
    feature_rows: np.ndarray
    feature_values: np.ndarray
    weight_starts: np.ndarray
    weight_tags: np.ndarray
    barred: np.ndarray


def chain_likelihood(weights: Any, transitions: Any, chains: Chains) -> Any:
    """Σ importance · log p(tags | tokens), given each domain's `transitions`."""
    return ChainLikelihood()(weights, transitions, *chains)[0]


@kernel
def value_and_gradients(
    weights: np.ndarray, transitions: np.ndarray, *arrays: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`chain_likelihood` of NumPy arrays, and its gradients."""
    chains, steps = Chains(*arrays), np.exp(transitions)
    reverse = np.ascontiguousarray(steps.transpose(0, 2, 1))
    value, for_weights = 0.0, np.zeros(weights.shape)
    seen, expected = np.zeros(steps.shape), np.zeros(steps.shape)
    for sentence in np.flatnonzero(chains.importance):
        first, last = chains.starts[sentence], chains.starts[sentence + 1]
        domain, importance = chains.domain_index[sentence], chains.importance[sentence]
        scores = _scores(weights, chains, first, last, chains.barred[domain])
        belief, emitted, log_total = _forward(scores, steps[domain])
        _backward(belief, emitted, reverse[domain], expected[domain], importance)
        value -= importance * log_total
        previous = -1
        for token in range(last - first):
            tag = chains.tags[first + token]
            value += importance * (scores[token, tag] + transitions[domain, previous, tag])
            seen[domain, previous, tag] += importance
            belief[token, tag] -= 1
            previous = tag
        _pull_back(belief, -importance, chains, first, for_weights)
    return np.array(value), for_weights, seen - expected * steps


class ChainLikelihood(FusedOp):
    """The log likelihood and both of its gradients, from one pass each way over every sentence."""

    kernel, n_varying = value_and_gradients, 2


@kernel
def marginals(
    scores: np.ndarray, transitions: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's probability of each tag, and each sentence's log Σ_paths exp(score)."""
    steps = np.exp(transitions)
    reverse, unused = np.ascontiguousarray(steps.T), np.zeros(steps.shape)
    proba, log_totals = np.empty(scores.shape), np.empty(len(starts) - 1)
    for sentence in range(len(log_totals)):
        tokens = slice(starts[sentence], starts[sentence + 1])
        belief, emitted, log_totals[sentence] = _forward(scores[tokens], steps)
        _backward(belief, emitted, reverse, unused, 0.0)
        proba[tokens] = belief
    return proba, log_totals


@kernel
def best_paths(scores: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each token's tag on its sentence's path of highest score, by Viterbi's algorithm."""
    best, tags = scores.copy(), np.empty(len(scores), np.int64)
    for sentence in np.flatnonzero(starts[1:] > starts[:-1]):
        first, last = starts[sentence], starts[sentence + 1]
        best[first] += transitions[-1]
        for token in range(first + 1, last):
            for tag in range(scores.shape[1]):
                best[token, tag] += (best[token - 1] + transitions[:-1, tag]).max()
        tags[last - 1] = best[last - 1].argmax()
        for token in range(last - 2, first - 1, -1):
            tags[token] = (best[token] + transitions[:-1, tags[token + 1]]).argmax()
    return tags


@kernel
def drawn_paths(
    scores: np.ndarray, transitions: np.ndarray, starts: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """Each token's tag on a random path, given a uniform number for each token."""
    steps, tags = np.exp(transitions), np.empty(len(scores), np.int64)
    for sentence in range(len(starts) - 1):
        first, last = starts[sentence], starts[sentence + 1]
        belief, onward = _forward(scores[first:last], steps)[0], np.ones(scores.shape[1])
        for token in range(last - 1, first - 1, -1):
            ladder = np.cumsum(belief[token - first] * onward)
            tags[token] = (ladder[:-1] <= uniform[token] * ladder[-1]).sum()
            onward[:] = steps[:-1, tags[token]]
    return tags


@kernel
def _forward(scores: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """p(tag | tokens so far); exp(scores), scaled as those are; and the log of the paths' total."""
    n_tokens, n_tags = scores.shape
    belief, emitted, log_total = np.zeros(scores.shape), np.zeros(scores.shape), 0.0
    for token in range(n_tokens):
        for previous in range(n_tags + 1):
            share = _before(belief, token, previous)
            if share > 0:
                for tag in range(n_tags):
                    belief[token, tag] += share * steps[previous, tag]
        top, total = scores[token].max(), 0.0
        for tag in range(n_tags):
            if scores[token, tag] > -np.inf:
                emitted[token, tag] = np.exp(scores[token, tag] - top)
            total += belief[token, tag] * emitted[token, tag]
        for tag in range(n_tags):
            emitted[token, tag] /= total
            belief[token, tag] *= emitted[token, tag]
        log_total += top + np.log(total)
    return belief, emitted, log_total


@kernel
def _backward(
    belief: np.ndarray, emitted: np.ndarray, reverse: np.ndarray, pairs: np.ndarray, weight: float
) -> None:
    """Make `belief` the marginals, and add to `pairs` each transition's count over its step."""
    n_tokens, n_tags = belief.shape
    future, arriving = np.ones(n_tags), np.empty(n_tags)
    for token in range(n_tokens - 1, -1, -1):
        for tag in range(n_tags):
            arriving[tag] = emitted[token, tag] * future[tag]
            belief[token, tag] *= future[tag]
            future[tag] = 0
        for tag in range(n_tags):
            share = arriving[tag]
            if share > 0:
                for previous in range(n_tags):
                    future[previous] += share * reverse[tag, previous]
        for previous in range(n_tags + 1):
            share = weight * _before(belief, token, previous)
            if share > 0:
                for tag in range(n_tags):
                    pairs[previous, tag] += share * arriving[tag]


@inlined
def _before(belief: np.ndarray, token: int, previous: int) -> float:
    """The belief in the tag before a token. One more than the last tag stands for the start."""
    if token == 0 or previous == belief.shape[1]:
        return 1.0 if token == 0 and previous == belief.shape[1] else 0.0
    return belief[token - 1, previous]


@kernel
def _scores(
    weights: np.ndarray, chains: Chains, first: int, last: int, barred: np.ndarray
) -> np.ndarray:
    scores = np.empty((last - first, len(barred)))
    for token in range(first, last):
        for tag in range(len(barred)):
            scores[token - first, tag] = barred[tag]
        for entry in range(chains.feature_starts[token], chains.feature_starts[token + 1]):
            row, value = chains.feature_rows[entry], chains.feature_values[entry]
            for cell in range(chains.weight_starts[row], chains.weight_starts[row + 1]):
                scores[token - first, chains.weight_tags[cell]] += value * weights[cell]
    return scores


@kernel
def _pull_back(
    slopes: np.ndarray, factor: float, chains: Chains, first: int, for_weights: np.ndarray
) -> None:
    for token in range(first, first + len(slopes)):
        for entry in range(chains.feature_starts[token], chains.feature_starts[token + 1]):
            row, value = chains.feature_rows[entry], factor * chains.feature_values[entry]
            for cell in range(chains.weight_starts[row], chains.weight_starts[row + 1]):
                for_weights[cell] += value * slopes[token - first, chains.weight_tags[cell]]
