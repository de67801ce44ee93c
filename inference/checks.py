"""Refuse an option that is not the kind of number that it should be."""

import math
from numbers import Integral, Real
from typing import Any


def require_count(value: Any, name: str, least: int = 1, most: float = math.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        reach = f", at least {least}" if most == math.inf else f" from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number{reach}, not {value!r}.")


def require_positive(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}.")


def require_probability(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")


def require_share(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def require_one_of(value: Any, name: str, known: Any) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {list(known)}, not {value!r}.")
