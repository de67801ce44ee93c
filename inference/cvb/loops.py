"""Vectorised loops over simplexes. Line i of an array has the prior `table[lines[i]]`."""

import numpy as np

from bayes_transfer.blocks.fast_log import FAST_MATH, fast_log
from bayes_transfer.blocks.kernels import inlined, kernel

_compiled = kernel(fastmath=FAST_MATH)
_TINY = np.finfo(np.float32).tiny
_QUARTER, _HALF, _ONE = np.float32(0.25), np.float32(0.5), np.float32(1)
_SLIGHT, _NEARLY_ONE, _MANY = np.float32(0.01), np.float32(0.9999), np.float32(30)
_LEAST_RATIO = np.float32(0.001)
# Of (exp(n) - 1) / n. The last is raised a little, to stand for the terms after it.
_SERIES = tuple(np.float32(1 / each) for each in (2, 6, 24, 70))


@_compiled
def step(
    point: np.ndarray,
    gradient: np.ndarray,
    counts: np.ndarray,
    own: np.ndarray,
    table: np.ndarray,
    lines: np.ndarray,
    momentum: np.float32,
    probed: bool,
) -> tuple[float, float]:
    moved = total = np.float32(0)
    uniform, first = table.size == 1, table[0, 0]
    for line in range(len(lines)):
        row = np.uint64(lines[line])
        for entry in range(point.shape[1]):
            slope = gradient[line, entry]
            count = point[line, entry] * slope
            change = count - counts[line, entry]
            counts[line, entry] = count
            moved += abs(change)
            total += count
            if probed:
                share = own[line, entry] / (slope * slope + _TINY)
                own[line, entry] = share if share < _ONE else _ONE
            ahead = count + momentum * change
            ahead = ahead if ahead > _QUARTER * count else _QUARTER * count
            prior = first if uniform else table[row, entry]
            point[line, entry] = prior + (_ONE - own[line, entry]) * ahead
    return float(moved), float(total)


@_compiled
def normalise(array: np.ndarray) -> None:
    """Make the entries along the middle of three axes sum to 1."""
    n_outer, n_entries, n_inner = array.shape
    if n_inner == 1:
        rows = array.reshape(n_outer, n_entries)
        for row in range(n_outer):
            total = np.float32(0)
            for entry in range(n_entries):
                total += rows[row, entry]
            scale = _ONE / total
            for entry in range(n_entries):
                rows[row, entry] *= scale
        return
    for outer in range(n_outer):
        totals = np.zeros(n_inner)
        for entry in range(n_entries):
            for inner in range(n_inner):
                totals[inner] += array[outer, entry, inner]
        scales = (1 / totals).astype(np.float32)
        for entry in range(n_entries):
            for inner in range(n_inner):
                array[outer, entry, inner] *= scales[inner]


@_compiled
def tables_per_weight(
    table: np.ndarray, lines: np.ndarray, counts: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The expected tables of Chinese restaurants, divided by their dish's prior weight, and summed.

    A count is a sum of tokens that each join it with the chance r = own · N. For a count n, tables
    per weight a are ψ(a + n) − ψ(a): the first term of that sum is exact, and the rest an integral,
    averaged over n > 0 to second order. The second result is weighted by r.
    """
    sums, weighted = np.zeros_like(table), np.zeros_like(table)
    for line in range(len(lines)):
        row = np.uint64(lines[line])
        for entry in range(counts.shape[1]):
            prior, count = table[row, entry], counts[line, entry]
            chance = min(own[line, entry] * count, _NEARLY_ONE)
            rate = count * _log_ratio(chance)
            present = _at_least_one(rate)
            mean = count / (present + _TINY)
            # Outside an admixture the chance is not measured, and the count is taken as it is.
            variance = mean * (count + _ONE - chance - mean) if chance > 0 else chance
            last = prior + max(mean, _ONE) - _HALF
            later = fast_log(last / (prior + _HALF)) - _HALF * variance / (last * last)
            tables = present * (_ONE / prior + later)
            sums[row, entry] += tables
            weighted[row, entry] += tables * chance
    return sums, weighted


@_compiled
def merging_changes(
    theta: np.ndarray,
    phi: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    pairs: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """For each pair of topics, the change in log likelihood if it merged, and its variance.

    The first of a pair has this share of the two's tokens. The operands have topics last.
    """
    sums = np.zeros((2, len(pairs)))
    weights, relative = np.empty_like(shares), np.empty_like(shares)
    for row in range(len(theta)):
        # The merged topic differs from each of the two by a multiple of their difference.
        for pair in range(len(pairs)):
            one, other = theta[row, pairs[pair, 0]], theta[row, pairs[pair, 1]]
            weights[pair] = shares[pair] * other - (_ONE - shares[pair]) * one
        for cell in range(starts[row], starts[row + 1]):
            word, before = columns[cell], np.float32(0)
            for topic in range(theta.shape[1]):
                before += theta[row, topic] * phi[word, topic]
            for pair in range(len(pairs)):
                relative[pair] = phi[word, pairs[pair, 0]] - phi[word, pairs[pair, 1]]
            for pair in range(len(pairs)):
                change = fast_log(max(_ONE + weights[pair] * relative[pair] / before, _LEAST_RATIO))
                sums[0, pair] += counts[cell] * change
                sums[1, pair] += counts[cell] * change * change
    return sums


@inlined
def _log_ratio(chance: np.float32) -> np.float32:
    """-log(1 - chance) / chance."""
    return -fast_log(_ONE - chance) / chance if chance > _SLIGHT else _ONE + _HALF * chance


@inlined
def _at_least_one(rate: np.float32) -> np.float32:
    """1 - exp(-rate)."""
    x = min(rate, _MANY)
    excess = x * (_ONE + x * (_SERIES[0] + x * (_SERIES[1] + x * (_SERIES[2] + x * _SERIES[3]))))
    return excess / (_ONE + excess)
