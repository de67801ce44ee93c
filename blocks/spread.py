"""The mean, sd and range of some numbers, in a form that adds up over parts of them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_BITS = 32


def steady(value: float, scale: float) -> float:
    """`value` to ten digits of `scale`, so that the order in which it was summed leaves no trace.

    A sampler would turn a difference in the last digit into other draws.
    """
    step = 2.0 ** (math.frexp(scale)[1] - _BITS)
    return float(np.round(value / step) * step)


@dataclass(frozen=True)
class Spread:
    """`squares` are about the mean, and `has_inner` is whether any lies between the extremes."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    has_inner: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """NaN is left out."""
        values = values[~np.isnan(values)]
        if not len(values):
            return cls()
        mean, low, high = values.mean(), values.min(), values.max()
        inner = ((low < values) & (values < high)).any()
        return cls(len(values), mean, np.square(values - mean).sum(), low, high, inner)

    @classmethod
    def of_indicator(cls, ones: int, count: int) -> Self:
        if not count:
            return cls()
        share = ones / count
        return cls(count, share, ones * (1 - share), float(ones == count), float(ones > 0))

    def __add__(self, other: Self) -> Self:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        ends = {self.low, self.high, other.low, other.high}
        inner = self.has_inner or other.has_inner or len(ends) > 2
        mean = self.mean + gap * other.count / count
        return type(self)(count, mean, squares, min(ends), max(ends), inner)

    @property
    def varies(self) -> bool:
        return self.high > self.low

    @property
    def centre(self) -> float:
        return steady(self.mean, self.sd) if self.varies else float(self.low)

    @property
    def sd(self) -> float:
        sd = math.sqrt(self.squares / self.count)
        return steady(sd, sd)
