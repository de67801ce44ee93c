"""Checks of the topic models' options."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def require_count(value: Any, name: str, least: int = 1, most: float = np.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = "" if most == np.inf else f" and at most {most:,}"
        raise ValueError(f"{name} must be a whole number, at least {least}{limit}; got {value!r}.")


def require_positive(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")
