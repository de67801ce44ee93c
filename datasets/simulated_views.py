"""Simulated domains that fill different columns, as one split."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_transfer.datasets.split import TransferSplit

N_TEST = 200


def views_split(
    frames: Mapping[str, pd.DataFrame], n_target: int, truth: dict[str, Any], **options: Any
) -> TransferSplit:
    """Each domain's frame has its classes in "y", unless it has no labels.

    The "target" frame keeps its first `n_target` labels, and holds out its last `N_TEST` rows.
    """
    rows = pd.concat([each.assign(domain=name) for name, each in frames.items()], ignore_index=True)
    X, y = rows.drop(columns="y"), rows["y"].astype("Int64")
    target = rows.index[rows["domain"] == "target"]
    test = rows.index.isin(target[-N_TEST:])
    shown = y.mask(rows.index.isin(target[n_target:]))
    if len(target) == N_TEST:
        options["new_domains"] = "allow"
    description = "Simulated views of shared classes."
    return TransferSplit(
        X[~test],
        shown[~test],
        X[test],
        y[test].astype(int),
        "domain",
        "target",
        description,
        options,
        truth,
    )
