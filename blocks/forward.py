"""Linear chains of tags, with the paths summed out by the forward algorithm.

A path's score is the sum of its tokens' `scores[t, tag]` and of `transitions[previous, tag]`, whose
last row is for a sentence's first tag. A score of -inf forbids a tag. Sentence i is the tokens
from `starts[i]` to `starts[i + 1]`, and may be empty.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import inlined, kernel, store

# Up to so many tags, a call to BLAS costs more than the product itself.
_FEW_TAGS = 6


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
    chains, value = Chains(*arrays), 0.0
    for_weights, for_transitions = np.zeros(weights.shape), np.zeros(transitions.shape)
    sentences = np.flatnonzero(chains.importance)
    for domain in range(len(transitions)):
        # Time grows with the square of the tags, so only the domain's own take part.
        is_own = chains.barred[domain] == 0
        own, place = np.append(np.flatnonzero(is_own), -1), np.cumsum(is_own) - 1
        n_tags = len(own) - 1
        steps, pairs = np.empty((n_tags + 1, n_tags)), np.zeros((n_tags + 1, n_tags))
        for i, j in np.ndindex(steps.shape):
            steps[i, j] = np.exp(transitions[domain, own[i], own[j]])
        for sentence in sentences[chains.domain_index[sentences] == domain]:
            first, last = chains.starts[sentence], chains.starts[sentence + 1]
            importance, previous = chains.importance[sentence], -1
            scores = _scores(weights, chains, first, last, place)
            belief, emitted, log_total = _forward(scores, steps)
            slopes = _backward(belief, emitted, steps)
            _add_pairs(belief, emitted, importance, pairs)
            value -= importance * log_total
            for token in range(last - first):
                tag = chains.tags[first + token]
                along = scores[token, place[tag]] + transitions[domain, previous, tag]
                value += importance * along
                for_transitions[domain, previous, tag] += importance
                slopes[token, place[tag]] -= 1
                previous = tag
            _pull_back(slopes, -importance, chains, first, place, for_weights)
        for i, j in np.ndindex(steps.shape):
            for_transitions[domain, own[i], own[j]] -= pairs[i, j] * steps[i, j]
    return np.array(value), for_weights, for_transitions


class ChainLikelihood(FusedOp):
    """The log likelihood and both of its gradients, from one pass each way over every sentence."""

    kernel, n_varying = value_and_gradients, 2


@kernel
def marginals(
    scores: np.ndarray, transitions: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's probability of each tag, and each sentence's log Σ_paths exp(score)."""
    steps = np.exp(transitions)
    proba, log_totals = np.empty(scores.shape), np.empty(len(starts) - 1)
    for sentence in range(len(log_totals)):
        tokens = slice(starts[sentence], starts[sentence + 1])
        belief, emitted, log_totals[sentence] = _forward(scores[tokens], steps)
        store(proba[tokens], _backward(belief, emitted, steps))
    return proba, log_totals


@kernel
def best_paths(scores: np.ndarray, transitions: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each token's tag on its sentence's path of highest score, by Viterbi's algorithm."""
    tags, n_tags = np.empty(len(scores), np.int64), scores.shape[1]
    best = np.full(scores.shape, -np.inf)
    for sentence in np.flatnonzero(starts[1:] > starts[:-1]):
        first, last = starts[sentence], starts[sentence + 1]
        store(best[first], scores[first] + transitions[-1])
        for token in range(first + 1, last):
            for previous in np.flatnonzero(best[token - 1] > -np.inf):
                so_far = best[token - 1, previous]
                for tag in range(n_tags):
                    through = so_far + transitions[previous, tag] + scores[token, tag]
                    best[token, tag] = max(best[token, tag], through)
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
    belief, emitted, log_total = np.empty(scores.shape), np.empty(scores.shape), 0.0
    for token in range(n_tokens):
        if token and n_tags > _FEW_TAGS:
            np.dot(belief[token - 1], steps[:-1], belief[token])
        else:
            for tag in range(n_tags):
                belief[token, tag] = 0.0 if token else steps[-1, tag]
                for previous in range(n_tags if token else 0):
                    belief[token, tag] += belief[token - 1, previous] * steps[previous, tag]
        top, total = -np.inf, 0.0
        for tag in range(n_tags):
            top = max(top, scores[token, tag])
        for tag in range(n_tags):
            emitted[token, tag] = np.exp(scores[token, tag] - top)
            total += belief[token, tag] * emitted[token, tag]
        for tag in range(n_tags):
            emitted[token, tag] *= 1 / total
            belief[token, tag] *= emitted[token, tag]
        log_total += top + np.log(total)
    return belief, emitted, log_total


@kernel
def _backward(belief: np.ndarray, emitted: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The marginals. `emitted` is multiplied by the weight of all that follows each tag."""
    proba, future = np.empty(belief.shape), np.ones(belief.shape[1])
    for token in range(len(belief) - 1, -1, -1):
        for tag in range(len(future)):
            emitted[token, tag] *= future[tag]
            proba[token, tag] = belief[token, tag] * future[tag]
        if len(future) > _FEW_TAGS:
            np.dot(steps[:-1], emitted[token], future)
        else:
            for previous in range(len(future)):
                future[previous] = 0.0
                for tag in range(len(future)):
                    future[previous] += steps[previous, tag] * emitted[token, tag]
    return proba


@kernel
def _add_pairs(belief: np.ndarray, emitted: np.ndarray, weight: float, pairs: np.ndarray) -> None:
    """After `_backward`, add each transition's expected count, divided by its step."""
    if not len(belief):
        return
    within = belief[:-1].T @ emitted[1:]
    for tag in range(len(within)):
        pairs[-1, tag] += weight * emitted[0, tag]
        for following in range(len(within)):
            pairs[tag, following] += weight * within[tag, following]


@kernel
def _scores(
    weights: np.ndarray, chains: Chains, first: int, last: int, place: np.ndarray
) -> np.ndarray:
    """Tokens × the domain's own tags, among which each tag has its `place`."""
    scores = np.zeros((last - first, place[-1] + 1))
    for token in range(first, last):
        own = scores[token - first]
        for entry in range(chains.feature_starts[token], chains.feature_starts[token + 1]):
            row, value = chains.feature_rows[entry], chains.feature_values[entry]
            for cell in _cells(chains.weight_starts, row):
                own[unsigned(place[unsigned(chains.weight_tags[cell])])] += value * weights[cell]
    return scores


@kernel
def _pull_back(
    slopes: np.ndarray,
    factor: float,
    chains: Chains,
    first: int,
    place: np.ndarray,
    for_weights: np.ndarray,
) -> None:
    for token in range(first, first + len(slopes)):
        own = slopes[token - first]
        for entry in range(chains.feature_starts[token], chains.feature_starts[token + 1]):
            row, value = chains.feature_rows[entry], factor * chains.feature_values[entry]
            for cell in _cells(chains.weight_starts, row):
                tag = unsigned(place[unsigned(chains.weight_tags[cell])])
                for_weights[cell] += value * own[tag]


@inlined
def _cells(starts: np.ndarray, row: int) -> range:
    """Unsigned positions spare numba its check for negative ones."""
    return range(unsigned(starts[row]), unsigned(starts[row + 1]))
