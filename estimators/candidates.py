"""Which classes compete for a row, in models whose domains may have classes of their own."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.identifiers import positions


def candidate_classes(
    candidates: Any, classes: np.ndarray, counts: np.ndarray, target: int | None
) -> np.ndarray:
    """Domains × classes: which compete. A last row serves domains first seen at prediction.

    `counts` holds the labelled rows of each domain and class. `candidates` is "all", a list of
    classes, or "auto":

    - in a domain that shares no class with another, its own classes compete;
    - classes without any rows join those of the target, or of a domain without labels;
    - if there is only one domain, the classes without any rows compete;
    - in every other case, and wherever that leaves fewer than two, all classes do.
    """
    shape = (len(counts) + 1, len(classes))
    if pd.api.types.is_list_like(candidates):
        return np.broadcast_to(_listed(pd.Series(list(candidates)), pd.Index(classes)), shape)
    if candidates not in ("auto", "all"):
        raise ValueError(
            f"candidates must be 'auto', 'all' or a list of classes, not {candidates!r}."
        )
    own = np.vstack([counts > 0, np.zeros(len(classes), dtype=bool)])
    homes = own.sum(axis=0)
    if len(counts) == 1:
        own[:] = False
    takes_unseen = ~own.any(axis=1) | (np.arange(len(own)) == target)
    mask = own | np.outer(takes_unseen, homes == 0)
    mask[(own & (homes > 1)).any(axis=1) | (mask.sum(axis=1) < 2) | (candidates == "all")] = True
    return mask


def _listed(names: pd.Series, classes: pd.Index) -> np.ndarray:
    found = positions(classes, names, "candidates")
    if unknown := names[found < 0].tolist():
        raise ValueError(
            f"candidates has {unknown[:10]}, which the model does not know. The closest classes "
            f"to {unknown[0]!r} are {closest(unknown[0], classes)}."
        )
    if len(set(found)) < 2:
        raise ValueError(f"candidates needs two classes or more, not {names.tolist()}.")
    return np.isin(np.arange(len(classes)), found)
