"""Complete tables of simulated ratings, as a split that shows few of the target's."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.split import TransferSplit


def rating_split(
    ratings: np.ndarray,
    n_target: int,
    rng: np.random.Generator,
    *,
    shared_users: bool,
    description: str,
    truth: dict[str, Any],
    shared_items: bool = False,
    **options: Any,
) -> TransferSplit:
    """From `ratings`, as domains × users × items with the target last and NaN for none.

    Each user keeps `n_target` of the target's ratings, and the others are held out.
    """
    n_domains, n_users, n_items = ratings.shape
    names = np.array([*(f"source {number}" for number in range(1, n_domains)), "target"])
    d, i, j = np.indices(ratings.shape).reshape(3, -1)
    user, item = i + n_users * d * (not shared_users), j + n_items * d * (not shared_items)
    X = pd.DataFrame({"domain": names[d], "user": user, "item": item})
    y = pd.Series(ratings.ravel(), name="rating")
    turn = rng.random(ratings.shape).argsort(axis=2).ravel()
    held_out = (d == n_domains - 1) & (turn >= n_target)
    shown, held_out = y.notna() & ~held_out, y.notna() & held_out
    return TransferSplit(
        X=X[shown],
        y=y[shown],
        X_test=X[held_out],
        y_test=y[held_out],
        domain="domain",
        target="target",
        description=description,
        options={"shared_users": shared_users, **options},
        truth=truth,
    )
