"""What the topic models' simulators share."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.split import TransferSplit


def planted_topics(owner: np.ndarray, present: Any, rng: np.random.Generator) -> np.ndarray:
    """Topics × words. Each word that is `present` is far likelier in its `owner` than elsewhere."""
    owned = np.equal.outer(np.arange(owner.max() + 1), owner)
    weights = rng.gamma(np.where(owned, 5.0, 0.1)) * present
    return weights / weights.sum(axis=1, keepdims=True)


def documents_split(
    counts: np.ndarray,
    domain: np.ndarray,
    n_test: int,
    truth: dict[str, Any],
    labels: np.ndarray | None = None,
    n_target: int = 0,
) -> TransferSplit:
    """A column for each word. The last domain is the target, and its last rows are held out.

    Of the target's other rows, the first `n_target` keep their labels.
    """
    names = np.array([*(f"source {each + 1}" for each in range(domain.max())), "target"])
    X = pd.DataFrame(counts).add_prefix("word")
    X = pd.concat([pd.Series(names[domain], name="domain"), X], axis=1)
    y = y_test = None
    if labels is not None:
        classes = "class " + pd.Series(labels, name="class").astype(str)
        hidden = np.flatnonzero(domain == domain.max())[n_target:]
        y, y_test = classes.mask(classes.index.isin(hidden)).iloc[:-n_test], classes.iloc[-n_test:]
    description = "Simulated word counts."
    return TransferSplit(
        X.iloc[:-n_test], y, X.iloc[-n_test:], y_test, "domain", "target", description, truth=truth
    )
