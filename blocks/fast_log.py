"""A float32 logarithm that LLVM can vectorise, which the C library's is not."""

import numpy as np

from bayes_transfer.blocks.kernels import inlined

FAST_MATH = {"reassoc", "contract", "nsz"}
_ROOT_OF_HALF = np.float32(np.sqrt(0.5)).view(np.int32)
_LOG_2, _ONE = np.float32(np.log(2)), np.float32(1)
_SERIES = tuple(np.float32(2 / odd) for odd in (1, 3, 5, 7))


@inlined
def fast_log(x: np.float32) -> np.float32:
    """The log of a positive number, to float32's precision. Zero gives about -88."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_OF_HALF) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _ONE) / (mantissa + _ONE)
    square = s * s
    series = _SERIES[0] + square * (_SERIES[1] + square * (_SERIES[2] + square * _SERIES[3]))
    return np.float32(exponent) * _LOG_2 + s * series
