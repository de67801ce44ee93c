"""The kinds of feedback that a domain can give: their values, and their distributions."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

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
    """A SciPy family that is Normal(loc, scale), or where `binary` has log odds loc / scale."""

    def __getattr__(self, name: str) -> Callable[..., np.ndarray]:
        normal = getattr(stats.norm, name)
        bernoulli = getattr(stats.bernoulli, name.replace("pdf", "pmf"))

        def either(*at: Any, loc: Any, scale: Any, binary: Any, **options: Any) -> np.ndarray:
            found = bernoulli(*at, p=expit(loc / scale), **options)
            return np.where(binary, found, normal(*at, loc=loc, scale=scale, **options))

        return either
