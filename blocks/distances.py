"""Distances and similarities between points, sets, discrete distributions and samples.

A sample is an array of rows × features; a one-dimensional array is one feature.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special, stats
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial import distance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, pairwise_distances_chunked
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

MAX_COUPLED_PAIRS = 1_000_000
MAX_PAIRED_ROWS = 10_000
_BANDWIDTH_ROWS = 500


def minkowski(x: ArrayLike, y: ArrayLike, p: float = 2) -> float:
    """(Σ |x − y|^p)^(1/p), for p ≥ 1."""
    _require_order(p)
    return float(distance.minkowski(*_vectors(x, y), p))


def euclidean(x: ArrayLike, y: ArrayLike) -> float:
    return minkowski(x, y, 2)


def mahalanobis(x: ArrayLike, y: ArrayLike, covariance: ArrayLike, ridge: float = 1e-6) -> float:
    """√((x − y)ᵀ Σ⁻¹ (x − y)), with each variance raised by the share `ridge` so that Σ inverts."""
    gap = np.subtract(*_vectors(x, y))
    covariance = np.atleast_2d(covariance)
    variances = np.diag(covariance)
    regularised = covariance + ridge * np.diag(np.where(variances > 0, variances, 1))
    return float(np.sqrt(gap @ np.linalg.solve(regularised, gap)))


def cosine_similarity(x: ArrayLike, y: ArrayLike) -> float:
    """x·y / (‖x‖ ‖y‖), in [−1, 1]."""
    u, v = _vectors(x, y)
    if not (u.any() and v.any()):
        raise ValueError("A vector of zeros has no direction, so no cosine.")
    return float(1 - distance.cosine(u, v))


def pearson_correlation(x: ArrayLike, y: ArrayLike) -> float:
    return float(stats.pearsonr(*_vectors(x, y)).statistic)


def jaccard_similarity(x: Iterable[Hashable], y: Iterable[Hashable]) -> float:
    """The size of two sets' intersection over that of their union; 1 if both are empty."""
    first, second = set(x), set(y)
    return len(first & second) / len(first | second) if first or second else 1.0


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """Σ p log(p/q) in nats, from probabilities or counts. Infinite where q = 0 < p."""
    return float(special.rel_entr(*_distributions(p, q)).sum())


def jensen_shannon_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """½ KL(p‖m) + ½ KL(q‖m) with m = (p + q)/2. At most log 2; only its root is a metric."""
    first, second = _distributions(p, q)
    middle = (first + second) / 2
    return (kl_divergence(first, middle) + kl_divergence(second, middle)) / 2


def mutual_information(x: ArrayLike, y: ArrayLike) -> float:
    """The mutual information, in nats, of paired discrete values."""
    return float(mutual_info_score(x, y))


def hsic(X: Any, Y: Any) -> float:
    """tr(KHLH)/(n − 1)², with Gaussian kernels. It measures dependence between paired rows."""
    X, Y = _sample(X), _sample(Y)
    n = X.shape[0]
    if n != Y.shape[0] or not 2 <= n <= MAX_PAIRED_ROWS:
        raise ValueError(
            f"HSIC needs 2 to {MAX_PAIRED_ROWS:,} paired rows, but got {n:,} and {Y.shape[0]:,}."
        )
    K, L = (rbf_kernel(sample, gamma=median_gamma(sample)) for sample in (X, Y))
    centred = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()
    return float(np.vdot(centred, L) / (n - 1) ** 2)


def squared_mmd(X: Any, Y: Any, gamma: float | None = None, unbiased: bool = True) -> float:
    """mean k(x, x') + mean k(y, y') − 2 mean k(x, y), with k = exp(−gamma ‖x − y‖²).

    The unbiased form leaves out each row's pair with itself, and may be negative.
    """
    X, Y = _samples(X, Y, least_rows=2 if unbiased else 1)
    gamma = median_gamma(_stacked(X, Y)) if gamma is None else gamma

    def within(sample: Any) -> float:
        n = sample.shape[0]
        own = n if unbiased else 0
        return (_kernel_sum(sample, sample, gamma) - own) / (n * n - own)

    return within(X) + within(Y) - 2 * _kernel_sum(X, Y, gamma) / (X.shape[0] * Y.shape[0])


def proxy_a_distance(X: Any, Y: Any, classifier: Any = None, random_state: int = 0) -> float:
    """2(1 − 2ε) clipped to [0, 2], where ε is a domain classifier's held-out balanced error.

    The default classifier is linear, so it sees differences in means but not in spread.
    """
    X, Y = _samples(X, Y, least_rows=2)
    sizes = X.shape[0], Y.shape[0]
    if classifier is None:
        classifier = make_pipeline(
            StandardScaler(with_mean=not sparse.issparse(X)),
            LogisticRegression(class_weight="balanced", max_iter=1000),
        )
    accuracy = cross_val_score(
        classifier,
        _stacked(X, Y),
        np.repeat([0, 1], sizes),
        scoring="balanced_accuracy",
        cv=StratifiedKFold(min(3, *sizes), shuffle=True, random_state=random_state),
        error_score="raise",
    )
    return float(np.clip(2 * (2 * accuracy.mean() - 1), 0, 2))


def wasserstein(X: Any, Y: Any, p: float = 1) -> float:
    """(min over couplings of E ‖x − y‖^p)^(1/p), exactly."""
    _require_order(p)
    X, Y = _samples(X, Y)
    n, m = X.shape[0], Y.shape[0]
    if X.shape[1] == 1 and not sparse.issparse(X):
        # Both quantile functions are constant between these levels, counted in units of 1/(n m).
        levels = np.union1d(np.arange(n) * m, np.arange(m) * n)
        gaps = np.sort(X[:, 0])[levels // m] - np.sort(Y[:, 0])[levels // n]
        return float((np.diff(levels, append=n * m) / (n * m) @ np.abs(gaps) ** p) ** (1 / p))
    if n * m > MAX_COUPLED_PAIRS:
        raise ValueError(
            f"{n:,} × {m:,} rows are too many to couple exactly; the limit is "
            f"{MAX_COUPLED_PAIRS:,} pairs. Take a random sample of each."
        )
    cost = (euclidean_distances if sparse.issparse(X) else distance.cdist)(X, Y) ** p
    if n == m:
        return float(cost[linear_sum_assignment(cost)].mean() ** (1 / p))
    margins = sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))]
    )
    # Whole masses and costs up to 1 suit the solver's absolute tolerances.
    unit = cost.max() or 1.0
    plan = linprog(cost.ravel() / unit, A_eq=margins, b_eq=np.repeat([m, n], [n, m]))
    return float((plan.fun * unit / (n * m)) ** (1 / p))


def median_gamma(X: Any) -> float:
    """The Gaussian kernel's gamma whose bandwidth is the median distance between unequal rows."""
    rows = X[:: 1 + (X.shape[0] - 1) // _BANDWIDTH_ROWS]
    squares = euclidean_distances(_centred(rows, rows), squared=True)
    # Equal rows come out a rounding error apart.
    apart = squares[squares > 1e-12 * squares.max()]
    return float(1 / (2 * np.median(apart))) if len(apart) else 1.0


def _kernel_sum(X: Any, Y: Any, gamma: float) -> float:
    def row_sums(distances: np.ndarray, start: int) -> np.ndarray:
        return np.exp(-gamma * distances**2).sum(axis=1)

    chunks = pairwise_distances_chunked(
        _centred(X, X), _centred(Y, X), reduce_func=row_sums, working_memory=64
    )
    return float(sum(chunk.sum() for chunk in chunks))


def _centred(X: Any, reference: Any) -> Any:
    """Distances from dot products lose their digits far from the origin."""
    return X if sparse.issparse(X) else X - reference.mean(axis=0)


def _stacked(X: Any, Y: Any) -> Any:
    return sparse.vstack([X, Y], format="csr") if sparse.issparse(X) else np.vstack([X, Y])


def _sample(X: Any, least_rows: int = 1) -> Any:
    X = np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X
    return check_array(X, accept_sparse="csr", dtype=float, ensure_min_samples=least_rows)


def _samples(X: Any, Y: Any, least_rows: int = 1) -> tuple[Any, Any]:
    X, Y = _sample(X, least_rows), _sample(Y, least_rows)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"The samples have {X.shape[1]} and {Y.shape[1]} features, not the same.")
    return X, Y


def _vectors(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    u, v = (np.asarray_chkfinite(values, dtype=float) for values in (x, y))
    if u.ndim != 1 or u.shape != v.shape:
        raise ValueError(f"Expected two vectors of one length, not shapes {u.shape} and {v.shape}.")
    return u, v


def _distributions(p: ArrayLike, q: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    u, v = _vectors(p, q)
    if min(u.min(), v.min()) < 0 or not (u.any() and v.any()):
        raise ValueError("Probabilities or counts must be non-negative, and not all zero.")
    return u / u.sum(), v / v.sum()


def _require_order(p: float) -> None:
    if not p >= 1:
        raise ValueError(f"p must be at least 1 for this to be a distance, not {p!r}.")
