"""What the sequence models' simulators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.split import TransferSplit


def sentences_split(
    tokens: Sequence[Any],
    tags: Sequence[Any] | None,
    n_source: int,
    n_target: int,
    truth: dict[str, Any],
    **options: Any,
) -> TransferSplit:
    """The sentences of two sources, then the target's, of which the first `n_target` are kept."""
    sizes = [n_source, n_source, len(tokens) - 2 * n_source]
    domain = np.repeat(["source 1", "source 2", "target"], sizes)
    X = pd.DataFrame({"domain": domain, "tokens": map(" ".join, tokens)})
    kept = X.index < 2 * n_source + n_target
    y = y_test = None
    if tags is not None:
        spelled = pd.Series(map(" ".join, tags), name="tags")
        y, y_test = spelled[kept], spelled[~kept]
    description = "Simulated sentences."
    return TransferSplit(
        X[kept], y, X[~kept], y_test, "domain", "target", description, options, truth
    )
