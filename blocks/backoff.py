"""Pitman-Yor back-off with one table for each word, in a domain and in a model that domains share.

The arithmetic serves NumPy arrays and PyTensor variables alike.
"""

from typing import Any, NamedTuple

OWN, SHARED = 0, 1


class Counts(NamedTuple):
    """What the tables say of some tokens, each as level (own, shared) × order × token.

    Attributes
    ----------
    word
        The count of the token after its context.
    total, types
        The context's count, and how many different words the table lists after it.
    unlisted
        The part of `total` whose words are not listed.
    """

    word: Any
    total: Any
    types: Any
    unlisted: Any


def next_token(counts: Counts, a: Any, b: Any, lam: Any, uniform: Any, order: int) -> Any:
    """Each token's probability in its domain.

    The discounts `a` and strengths `b` broadcast against the counts. `lam[k]` is the weight, in the
    base of order k + 1, of the domain's own shorter context against the shared model.
    """
    listed = (counts.word - a * (counts.word > 0)) / (b + counts.total)
    left = (b + a * counts.types + counts.unlisted) / (b + counts.total)
    own = shared = uniform
    for k in range(order):
        shared = listed[SHARED, k] + left[SHARED, k] * shared
        own = listed[OWN, k] + left[OWN, k] * (lam[k] * own + (1 - lam[k]) * shared)
    return own
