"""A scale that is on, near its full size, or off, as one distribution.

It equals a `pm.Mixture` of the two, which takes longer to build than a short fit takes to run.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor.random.op import RandomVariable

# "Off" reaches up to "on", so that no valley lies between them for a sampler to cross.
ON_SPREAD, OFF_SCALE = 0.15, 0.4


class _SoftSwitchRV(RandomVariable):
    name, signature, dtype = "soft_switch", "(),()->()", "floatX"
    _print_name = ("SoftSwitch", r"\operatorname{SoftSwitch}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p_on: Any, full: Any, size: Any) -> np.ndarray:
        size = np.broadcast(p_on, full).shape if size is None else size
        on, off = rng.lognormal(0, ON_SPREAD, size), np.abs(rng.normal(0, OFF_SCALE, size))
        return full * np.where(rng.random(size) < p_on, on, off)


class SoftSwitch(PositiveContinuous):
    """p_on · LogNormal(log full, 0.15) + (1 − p_on) · HalfNormal(0.4 · full)."""

    rv_op = _SoftSwitchRV()

    @classmethod
    def dist(cls, p_on: Any, full: Any, **options: Any) -> Any:
        return super().dist([p_on, full], **options)

    def support_point(rv: Any, size: Any, p_on: Any, full: Any) -> Any:
        return full if rv_size_is_none(size) else pt.full(size, full)

    def logp(value: Any, p_on: Any, full: Any) -> Any:
        ratio = value / full
        on = pt.log(p_on / (ON_SPREAD * value)) - (pt.log(ratio) / ON_SPREAD) ** 2 / 2
        off = pt.log(2 * (1 - p_on) / (OFF_SCALE * full)) - (ratio / OFF_SCALE) ** 2 / 2
        return pt.logaddexp(on, off) - np.log(2 * np.pi) / 2
