"""Refuse an option that is not the kind of value that it should be.

An option says what it accepts in its annotation: `Count`, `Positive`, `Probability`, `Share`,
`Annotated[int, Between(2, 100)]` or a `Literal` of names, perhaps with `| None`.
"""

import math
from dataclasses import dataclass, fields
from importlib.util import find_spec
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin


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


def require_jax() -> None:
    if find_spec("jax") is None:
        raise ImportError(
            "backend='jax' needs JAX. Install bayes-transfer with its extra [jax]: in a clone, "
            "pip install '.[jax]'."
        )


@dataclass(frozen=True)
class Between:
    """The whole numbers that an option accepts."""

    least: int
    most: float = math.inf

    def __call__(self, value: Any, name: str) -> None:
        require_count(value, name, self.least, self.most)


type Count = Annotated[int, Between(1)]
type Positive = Annotated[float, require_positive]
type Probability = Annotated[float, require_probability]
type Share = Annotated[float, require_share]


def require_as_annotated(record: Any) -> None:
    """Check each field of a dataclass whose annotation says what it accepts."""
    for field in fields(record):
        _require(getattr(record, field.name), field.name, field.type)


def _require(value: Any, name: str, annotation: Any) -> None:
    annotation = getattr(annotation, "__value__", annotation)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        parts[1](value, name)
    elif origin is Literal:
        require_one_of(value, name, parts)
    elif parts[1:] == (NoneType,) and value is not None:
        _require(value, name, parts[0])
