"""Which domain each row is from, and which domain is the target."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.identifiers import learn_names, positions, require_filled

ONLY_DOMAIN = "all"
_WHAT = "The domain column"


def learn_domains(
    values: pd.Series | None, target: Hashable, allow_new: bool
) -> tuple[pd.Index, int | None]:
    """The domains' names, and the target's position among them.

    The position is None when there are several domains and all borrow from each other.
    """
    if values is None:
        return pd.Index([ONLY_DOMAIN]), 0
    require_filled(values, _WHAT)
    names = learn_names(values, _WHAT)
    if target is None:
        return names, 0 if len(names) == 1 else None
    position = int(domain_positions(names, pd.Series([target]), allow_new, "target")[0])
    return (names.append(pd.Index([target])) if position == len(names) else names), position


def distinct_domains(values: pd.Series) -> pd.Series:
    require_filled(values, _WHAT)
    return values.drop_duplicates()


def domain_positions(
    names: pd.Index, values: pd.Series, allow_new: bool, what: str = _WHAT
) -> np.ndarray:
    """Each value's position in `names`. New domains, if allowed, count on from its end."""
    require_filled(values, what)
    found = positions(names, values, what)
    new = values[found < 0]
    if len(new) and not allow_new:
        name = new.tolist()[0]
        raise ValueError(
            f"{what} names {name!r}, which has no training rows. The closest known domains are "
            f"{closest(name, names)}. If it really is new, set new_domains='allow'."
        )
    if len(new):
        found[found < 0] = len(names) + positions(learn_names(new, what), new, what)
    return found


def rows_by_domain(domain: np.ndarray) -> dict[int, np.ndarray]:
    """The positions of each domain's rows, in the domains' order."""
    return {int(each): rows for each, rows in pd.Series(domain).groupby(domain).indices.items()}
