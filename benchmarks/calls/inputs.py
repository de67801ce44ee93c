"""Each model's simulated data at a size that users would bring, and at a multiple of it."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_transfer.datasets import TransferSplit

# A simulator's arguments that set the number of rows, and those that set their width.
_ROWS = {
    "n_documents": 300,
    "n_source_rows": 500,
    "n_rows": 50,
    "n_pairs": 200,
    "n_users": 200,
    "n_authors": 100,
    "n_links": 300,
    "n_source": 200,
}
_WIDTHS = {"n_tokens": 60, "n_words": 1200, "n_items": 100, "n_features": 12}
_SENTENCE_LENGTH = 15


def simulated(kind: Any, scale: int, seed: int, **options: Any) -> TransferSplit:
    """`scale` times the usual rows, with as many test rows as training rows."""
    sizes = {name: scale * usual for name, usual in _ROWS.items()} | _WIDTHS
    if kind.data_kind == "sequences":
        sizes["n_tokens"] = _SENTENCE_LENGTH
    accepted = _arguments(kind)
    options |= {name: size for name, size in sizes.items() if name in accepted}
    split = kind.simulate(random_state=seed, **options)
    rows = np.random.default_rng(seed).integers(len(split.X_test), size=len(split.X))
    X_test, y_test = (
        None if each is None else each.iloc[rows].reset_index(drop=True)
        for each in (split.X_test, split.y_test)
    )
    return replace(split, X_test=X_test, y_test=y_test)


def _arguments(kind: Any) -> set[str]:
    """What `simulate` takes by name, or hands on to its parent's."""
    found = inspect.signature(kind.simulate).parameters
    if "sizes" not in found:
        return set(found)
    return (
        {"n_users", "n_items"} if kind.data_kind == "ratings" else {"n_source_rows", "n_features"}
    )
