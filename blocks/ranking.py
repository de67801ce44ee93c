"""The best few of many scores."""

import numpy as np


def best_columns(scores: np.ndarray, n: int) -> np.ndarray:
    """Each row's `n` columns of the highest scores, best first. Of equal ones the earlier wins."""
    n = min(n, scores.shape[1])
    best = np.empty((len(scores), n), dtype=np.intp)
    for row, losses in enumerate(-scores if n else ()):
        # Only the contenders are sorted. NaN comes last, and contends if too few others do.
        contenders = np.flatnonzero(~(losses > np.partition(losses, n - 1)[n - 1]))
        best[row] = contenders[np.argsort(losses[contenders], stable=True)[:n]]
    return best
