from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pytest

from bayes_transfer.inference.checks import Between, Count, Positive, Share, require_as_annotated


@dataclass
class Record:
    size: Count = 1
    order: Annotated[int, Between(2, 6)] = 2
    scale: Positive | None = None
    weight: Share = 0
    kind: Literal["a", "b"] | None = "a"
    free: float | None = -1


def test_values_that_the_annotations_allow_pass():
    assert require_as_annotated(Record()) is None
    assert require_as_annotated(Record(np.int64(3), 6, np.float32(2), 1, None, "any")) is None


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("size", 1.5, "a whole number, at least 1"),
        ("size", None, "a whole number"),
        ("order", 7, "a whole number from 2 to 6"),
        ("scale", np.nan, "a number above 0"),
        ("weight", "1", "a number from 0 to 1"),
        ("kind", "c", r"one of \['a', 'b'\]"),
    ],
)
def test_any_other_is_refused_by_name(name, value, message):
    with pytest.raises(ValueError, match=f"{name} must be {message}"):
        require_as_annotated(Record(**{name: value}))
