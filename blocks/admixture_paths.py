"""A mixture of admixtures: each row takes one path through a tree, and mixes the topics on it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import csr_inputs
from bayes_transfer.blocks.admixture_passes import Passes
from bayes_transfer.blocks.fast_log import FAST_MATH, fast_log
from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel

# The float32 kernel gives no tokens to a path with less than this probability.
NEGLIGIBLE = 1e-4
_LANES = 16


def path_admixture(theta: Any, weights: Any, phi: Any, paths: Any, counts: Any) -> Any:
    """Σ_i log Σ_p weights[i, p] Π_w (Σ_l theta[i, l] phi[paths[p, l], w]) ^ counts[i, w].

    Parameters
    ----------
    theta
        Rows × levels.
    weights
        Rows × paths, or one for each path. A zero forbids the path.
    phi
        Nodes × columns.
    paths
        An array of paths × levels, which gives the node at each.
    counts
        A sparse or dense matrix of non-negative numbers, rows × columns.
    """
    theta, weights = pt.as_tensor(theta), pt.as_tensor(weights)
    if weights.ndim == 1:
        weights = pt.broadcast_to(weights, (theta.shape[0], weights.shape[0]))
    nodes = pytensor.shared(np.array(paths, dtype=np.int64, order="C"))
    both = pt.concatenate([theta, weights], axis=1)
    return PathAdmixture()(both, phi, *csr_inputs(counts), nodes)[0]


def path_posterior(
    theta: np.ndarray, weights: np.ndarray, phi: np.ndarray, paths: Any, counts: Any
) -> np.ndarray:
    """Rows × paths: the probability of each path, given the arguments of `path_admixture`."""
    weights = np.broadcast_to(weights, (len(theta), len(paths)))
    passes = PathPasses(sparse.csr_matrix(counts), len(phi), False, np.asarray(paths))
    passes.run(np.hstack([theta, weights]), phi.T, np.arange(len(theta)))
    shares = weights * passes.for_theta[:, -len(paths) :]
    return shares / shares.sum(axis=1, keepdims=True)


@kernel
def _value_and_gradients(
    both: np.ndarray,
    phi: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    n_columns: np.ndarray,
    paths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_paths, n_levels = paths.shape
    for_both, for_phi = np.zeros(both.shape), np.zeros(phi.shape)
    fits = both.shape == (len(starts) - 1, n_levels + n_paths) and phi.shape[1] == n_columns.item()
    if not fits or paths.min() < 0 or paths.max() >= len(phi):
        return np.array(np.nan), for_both, for_phi
    value, scores = 0.0, np.empty(n_paths)
    for row in range(len(both)):
        first, n_cells = starts[row], starts[row + 1] - starts[row]
        probabilities, best = np.zeros((n_paths, n_cells)), -np.inf
        for path in range(n_paths):
            scores[path] = np.log(both[row, n_levels + path])
            for cell in range(n_cells if scores[path] > -np.inf else 0):
                for level in range(n_levels):
                    chance = phi[paths[path, level], columns[first + cell]]
                    probabilities[path, cell] += both[row, level] * chance
                scores[path] += counts[first + cell] * np.log(probabilities[path, cell])
            best = max(best, scores[path])
        total = 0.0
        for path in range(n_paths):
            total += np.exp(scores[path] - best)
        value += best + np.log(total)
        for path in range(n_paths):
            share = np.exp(scores[path] - best) / total
            if share == 0:
                continue
            for_both[row, n_levels + path] = share / both[row, n_levels + path]
            for cell in range(n_cells):
                ratio = share * counts[first + cell] / probabilities[path, cell]
                for level in range(n_levels):
                    node, word = paths[path, level], columns[first + cell]
                    for_both[row, level] += ratio * phi[node, word]
                    for_phi[node, word] += ratio * both[row, level]
    return np.array(value), for_both, for_phi


class PathAdmixture(FusedOp):
    """The log likelihood and its gradients. The first operand is theta and weights side by side."""

    kernel, n_varying = _value_and_gradients, 2


def require_paths(paths: np.ndarray, n_nodes: int) -> None:
    if not 0 <= paths.min() <= paths.max() < n_nodes:
        raise ValueError(f"paths must hold positions among phi's {n_nodes} nodes.")


class PathPasses(Passes):
    """`Passes` for a path admixture, whose theta has the paths' weights after the levels'."""

    def __init__(
        self, counts: sparse.csr_matrix, n_nodes: int, with_phi: bool, paths: np.ndarray
    ) -> None:
        require_paths(paths, n_nodes)
        super().__init__(counts, n_nodes, with_phi, width=sum(paths.shape))
        self._paths, self.n_terms = paths, paths.size
        self._padded = np.pad(paths, [(0, -len(paths) % _LANES), (0, 0)]).T.ravel()

    def _kernel_for(self, phi: np.ndarray, squared: bool) -> Callable[..., None]:
        by_path = phi.take(self._padded, axis=1).reshape(len(phi), self._paths.shape[1], -1)
        return functools.partial(_kernel(self._paths.shape[1]), by_path, self._paths, squared)


@functools.cache
def _kernel(n_levels: int) -> Callable[..., None]:
    def one_pass(
        by_path: Any,
        paths: Any,
        squared: bool,
        both: Any,
        phi: Any,
        rows: Any,
        starts: Any,
        columns: Any,
        counts: Any,
        for_both: Any,
        for_phi: Any,
    ) -> None:
        scores = np.empty(by_path.shape[2], np.float32)
        for row in rows:
            cells = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
            scores[:] = for_both[row] = 0
            for cell in cells:
                word, count = np.uint64(columns[cell]), counts[cell]
                for path in range(len(scores)):
                    probability = np.float32(0)
                    for level in range(n_levels):
                        probability += both[row, level] * by_path[word, level, path]
                    scores[path] += count * fast_log(probability)
            best, total = np.float32(-np.inf), np.float32(0)
            for path in range(len(paths)):
                scores[path] += np.log(both[row, n_levels + path])
                best = max(best, scores[path])
            for path in range(len(paths)):
                scores[path] = np.exp(scores[path] - best)
                total += scores[path]
            for path in range(len(paths)):
                share = scores[path] / total
                slope = share / both[row, n_levels + path] if share else share
                for_both[row, n_levels + path] = slope * slope if squared else slope
                if share < NEGLIGIBLE:
                    continue
                for cell in cells:
                    word, probability = np.uint64(columns[cell]), np.float32(0)
                    for level in range(n_levels):
                        probability += both[row, level] * by_path[word, level, path]
                    ratio = share / probability
                    for level in range(n_levels):
                        slope = ratio * by_path[word, level, path]
                        for_both[row, level] += counts[cell] * (slope * slope if squared else slope)
                        if len(for_phi):
                            slope, node = ratio * both[row, level], np.uint64(paths[path, level])
                            slope = slope * slope if squared else slope
                            for_phi[word, node] += counts[cell] * slope

    one_pass.__qualname__ = f"path_admixture_{n_levels}"
    return kernel(one_pass, fastmath=FAST_MATH)
