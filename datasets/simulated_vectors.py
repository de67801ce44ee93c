"""The split that the simulators of new classes share."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.few_shot import split_classes
from bayes_transfer.datasets.split import TransferSplit


def class_names(n_classes: int) -> list[str]:
    return [f"class {number + 1:02}" for number in range(n_classes)]


def simulated_classes(
    x: np.ndarray,
    n_new: int,
    n_examples: int,
    rng: np.random.Generator,
    truth: dict[str, Any],
    **options: Any,
) -> TransferSplit:
    """From rows × classes × features. The first `n_new` classes are the target's."""
    names = class_names(x.shape[1])
    frame = pd.DataFrame(x.reshape(-1, x.shape[2])).add_prefix("x")
    split = split_classes(
        frame.assign(label=np.tile(names, len(x))),
        "label",
        new=names[:n_new],
        n_examples=n_examples,
        random_state=rng,
        description="Simulated classes, of which some are new.",
    )
    return replace(split, options=split.options | options, truth=truth)
