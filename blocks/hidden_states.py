"""Sums over every state of a few binary hidden units."""

from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous

from bayes_transfer.blocks.fused import FusedOp
from bayes_transfer.blocks.kernels import kernel

# A state whose log probability is this far below the best one's adds nothing to a sum.
NEGLIGIBLE = -30.0


def all_states(n_units: int) -> np.ndarray:
    """2 ** `n_units` rows of zeros and ones."""
    return (np.arange(2**n_units)[:, None] >> np.arange(n_units) & 1).astype(float)


def state_sum(field: Any, table: Any, states: Any, group: Any, weight: Any) -> Any:
    """Σ_i weight[i] · log Σ_s exp(field[i] · states[s] + table[group[i], s]).

    Only `field` and `table` have gradients.
    """
    return StateSum()(field, table, states, group, weight)[0]


@kernel
def normalise(logits: Any) -> float:
    """Overwrite log weights with their shares, and return the log of their sum."""
    best, total = -np.inf, 0.0
    for s in range(len(logits)):
        best = max(best, logits[s])
    for s in range(len(logits)):
        logits[s] = 0.0 if logits[s] - best < NEGLIGIBLE else np.exp(logits[s] - best)
        total += logits[s]
    for s in range(len(logits)):
        logits[s] *= 1 / total
    return best + np.log(total)


@kernel
def _sum_and_gradients(field: Any, table: Any, states: Any, group: Any, weight: Any) -> Any:
    value, by_table = 0.0, np.zeros(table.shape)
    shares = contiguous(field) @ contiguous(states).T
    for i in range(len(shares)):
        row, own, by_own = shares[i], contiguous(table[group[i]]), by_table[group[i]]
        for s in range(len(row)):
            row[s] += own[s]
        value += weight[i] * normalise(row)
        for s in range(len(row)):
            row[s] *= weight[i]
            by_own[s] += row[s]
    return np.array(value), shares @ contiguous(states), by_table


class StateSum(FusedOp):
    kernel, n_varying = _sum_and_gradients, 2
