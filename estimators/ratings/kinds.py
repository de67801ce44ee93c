"""The kinds of feedback that a domain can give: their values, and their distributions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, log_expit

from bayes_transfer.blocks import mixtures
from bayes_transfer.estimators.domains import domain_positions
from bayes_transfer.inference.checks import require_one_of

KINDS = RATINGS, BINARY, IMPLICIT = "ratings", "binary", "implicit"

type Feedback = str | Mapping[Hashable, str]


def kinds_by_domain(feedback: Feedback, domains: pd.Index) -> np.ndarray:
    """Each domain's kind, and last that of any new domain."""
    if not isinstance(feedback, Mapping):
        require_one_of(feedback, "feedback, unless it is a dict by domain,", KINDS)
        return np.full(len(domains) + 1, feedback, dtype=object)
    kinds = np.full(len(domains) + 1, RATINGS, dtype=object)
    for name, kind in feedback.items():
        require_one_of(kind, f"feedback[{name!r}]", KINDS)
        kinds[domain_positions(domains, pd.Series([name]), False, "feedback=")] = kind
    return kinds


def checked_outcomes(y: np.ndarray, kind: str, domain: Hashable) -> np.ndarray:
    """One domain's y. Clicks become 1, and need no y at all."""
    given = y[~np.isnan(y)]
    if kind == BINARY and len(odd := given[(given != 0) & (given != 1)]):
        raise ValueError(f"{domain!r} has binary feedback, so y must be 0 or 1, not {odd[0]:g}.")
    if kind != IMPLICIT:
        return y
    if (given <= 0).any():
        raise ValueError(
            f"{domain!r} has implicit feedback, so each row is a click, but y holds "
            f"{given.min():g}. If that marks an item shown and not chosen, use 'binary'; "
            "otherwise drop those rows."
        )
    return np.sign(y) if len(given) else np.ones(len(y))


class NormalOrBernoulli:
    """A SciPy-like family: Normal(loc, scale), or where `binary` the log odds are loc / scale."""

    def mean(self, loc: Any, scale: Any, binary: Any) -> np.ndarray:
        return np.where(binary, expit(loc / scale), loc)

    def var(self, loc: Any, scale: Any, binary: Any) -> np.ndarray:
        chance = expit(loc / scale)
        return np.where(binary, chance * (1 - chance), scale**2)

    def logpdf(self, y: Any, loc: Any, scale: Any, binary: Any) -> np.ndarray:
        of_binary = log_expit((2 * y - 1) * loc / scale) + np.where(y * (1 - y) == 0, 0, -np.inf)
        normal = mixtures.log_density_by_draw((stats.norm, {"loc": loc, "scale": scale}), y)
        return np.where(binary & ~np.isnan(y), of_binary, normal)

    def rvs(self, loc: Any, scale: Any, binary: Any, size: Any, random_state: Any) -> np.ndarray:
        ones = random_state.random(size) < expit(loc / scale)
        return np.where(binary, ones, random_state.normal(loc, scale, size))

    def quantiles(self, levels: Sequence[float], loc: Any, scale: Any, binary: Any) -> np.ndarray:
        """Of the mixture over draws, as rows × levels."""
        found = np.less.outer(1 - expit(loc / scale).mean(axis=0), levels).astype(float)
        normal = stats.norm, {"loc": loc[:, ~binary], "scale": scale[:, ~binary]}
        found[~binary] = mixtures.quantiles(normal, levels)
        return found
