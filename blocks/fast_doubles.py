"""Float64 functions in plain arithmetic, which LLVM can vectorise, as it cannot the C library's."""

import math

import numpy as np

from bayes_transfer.blocks.kernels import inlined

_LOG_2, _FRACTION_BITS, _BIAS = math.log(2), 52, 1023
_ROOT_OF_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
# Each series starts with its highest power.
_EXP = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_LOG = tuple(2 / odd for odd in range(19, 0, -2))
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
# From here up, Stirling's series is good to twelve decimals.
_SHIFT = 8
_LEAST_POWER = -700.0


@inlined
def exp(x: float) -> float:
    """To twelve digits, for x up to 700. Anything below -700 counts as that."""
    x = _LEAST_POWER if x < _LEAST_POWER else x
    doublings = np.rint(x * (1 / _LOG_2))
    power_of_two = np.int64((np.int64(np.int32(doublings)) + _BIAS) << _FRACTION_BITS)
    return _polynomial(_EXP, x - doublings * _LOG_2) * power_of_two.view(np.float64)


@inlined
def log(x: float) -> float:
    """Of a positive, finite number, to float64's precision."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> _FRACTION_BITS
    mantissa = np.int64(bits - (exponent << _FRACTION_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return np.int32(exponent) * _LOG_2 + s * _polynomial(_LOG, s * s)


@inlined
def log_rising(a: float, n: float) -> float:
    """log Γ(a + n) − log Γ(a), for a > 0 and n ≥ 0."""
    above = below = 1.0
    for step in range(_SHIFT):
        above, below = above * (a + step), below * (a + n + step)
    return _stirling(a + n + _SHIFT) - _stirling(a + _SHIFT) + log(above / below)


@inlined
def _stirling(x: float) -> float:
    """log Γ(x), less a constant."""
    inverse = 1 / x
    return (x - 0.5) * log(x) - x + inverse * _polynomial(_STIRLING, inverse * inverse)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for position in range(len(coefficients)):
        value = value * x + coefficients[position]
    return value
