"""A probit likelihood for any number of classes.

Each class has an output f that is positive with probability Φ(f), independently of the others.
Given that exactly one is positive, a class's probability is its share of the odds Φ(f) / Φ(−f).
Two classes have one output, for the second, which makes this the ordinary probit.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous
from scipy import optimize, special

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel, store

# No plausible output is this large. Capping them here keeps the odds from overflowing.
FARTHEST = 25.0
# The usual sd of an output, for features whose variances add up to 1.
OUTPUT_SD = 4.0
# An even arrangement of the classes counts as two features' worth of weights.
_EVENNESS = math.sqrt(2)


def n_outputs(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def probit_logp(weights: Any, intercept: Any, features: Any, label: Any, bounds: Any) -> Any:
    """The log probability of every row's label.

    Group g has the rows from `bounds[g]` to `bounds[g + 1]`, and their outputs are
    `features @ weights[g] + intercept[g]`. Only `weights` and `intercept` have gradients.
    """
    return ProbitLogp()(weights, intercept, features, label, bounds)[0]


def class_log_proba(outputs: np.ndarray) -> np.ndarray:
    """From outputs to classes, along the last axis."""
    tail = special.log_ndtr(-np.abs(outputs))
    log_odds = np.sign(outputs) * (np.log1p(-np.exp(tail)) - tail)
    if outputs.shape[-1] == 1:
        log_odds = np.concatenate([np.zeros_like(log_odds), log_odds], axis=-1)
    return special.log_softmax(log_odds, axis=-1)


def most_probable(
    features: np.ndarray, label: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode of `features @ projection @ vectors + intercept`, under standard normal priors."""
    features, label = np.array(features, order="C"), label.astype(np.int32)
    width = vectors.shape[1]

    def parts(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return point[width:].reshape(-1, len(vectors)), point[:width]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        projection, intercept = parts(point)
        logp, by_weight, by_intercept = group_logp(projection @ vectors, intercept, features, label)
        return point @ point / 2 - logp, point - np.append(by_intercept, by_weight @ vectors.T)

    start = np.zeros(width + features.shape[1] * len(vectors))
    return parts(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x)


def class_geometry(
    samples: Iterable[tuple[np.ndarray, np.ndarray]], n_classes: int, n_axes: int
) -> np.ndarray:
    """Axes × outputs: vectors that lie close where separate classifiers weigh two classes alike.

    Each sample is features and labels. With none, no two classes are closer than any others.
    """
    if n_classes == 2:
        return np.full((1, 1), OUTPUT_SD)
    weights = [most_probable(*each, OUTPUT_SD * np.eye(n_classes))[0] for each in samples]
    stack = np.vstack([*weights, _EVENNESS * np.eye(n_classes)])
    # Adding one number to every class's output says nothing of their arrangement.
    _, size, axes = np.linalg.svd(stack - stack.mean(axis=1, keepdims=True), full_matrices=False)
    vectors = (size[:, None] * axes)[:n_axes]
    return vectors * OUTPUT_SD * np.sqrt(n_classes) / np.linalg.norm(vectors)


@kernel
def group_logp(weights: Any, intercept: Any, features: Any, label: Any) -> Any:
    """One group's log probability, and its gradients for the weights and the intercept."""
    width = len(intercept)
    n_silent = 1 if width == 1 else 0
    logp, by_intercept = 0.0, np.zeros(width)
    odds, slope = np.empty(width), np.empty(width)
    # Each output gives way to its gradient once it is used.
    outputs = features @ weights
    for i in range(len(outputs)):
        chosen, total = label[i] - n_silent, float(n_silent)
        for c in range(width):
            output = outputs[i, c] + intercept[c]
            size = min(abs(output), FARTHEST)
            tail = math.erfc(size / math.sqrt(2)) / 2
            odds[c] = (1 - tail) / tail if output > 0 else tail / (1 - tail)
            slope[c] = math.exp(-size * size / 2) / (math.sqrt(2 * math.pi) * tail * (1 - tail))
            total += odds[c]
        logp += math.log((odds[chosen] if chosen >= 0 else 1) / total)
        for c in range(width):
            outputs[i, c] = slope[c] * ((c == chosen) - odds[c] / total)
            by_intercept[c] += outputs[i, c]
    return logp, features.T @ outputs, by_intercept


@kernel
def _logp_and_gradients(
    weights: Any, intercept: Any, features: Any, label: Any, bounds: Any
) -> Any:
    logp, by_weight, by_intercept = 0.0, np.empty(weights.shape), np.empty(intercept.shape)
    for g in range(len(weights)):
        rows = slice(bounds[g], bounds[g + 1])
        own = group_logp(
            contiguous(weights[g]),
            contiguous(intercept[g]),
            contiguous(features[rows]),
            contiguous(label[rows]),
        )
        logp += own[0]
        store(by_weight[g], own[1])
        store(by_intercept[g], own[2])
    return np.array(logp), by_weight, by_intercept


class ProbitLogp(FusedOp):
    kernel, n_varying = _logp_and_gradients, 2
