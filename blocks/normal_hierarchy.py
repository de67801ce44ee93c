"""A hierarchy's children and scales, in coordinates that a sampler finds easy."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


def normal_child(name: str, mean: Any, sd: Any, estimate: Any, precision: Any, **dims: Any) -> Any:
    """A N(mean, sd) variable, sampled as `name`_raw: its distance from a rough posterior.

    The rough posterior combines the prior with an `estimate` of the given `precision`. Those two
    change no distribution. With no precision this is the non-centred form, with much it is the
    centred one, and so neither few data nor many make a funnel.
    """
    gain = precision * sd**2
    narrowing = pm.math.sqrt(1 + gain)
    shift = (estimate - mean) * gain / (1 + gain)
    raw = pm.Normal(f"{name}_raw", -shift * narrowing / sd, narrowing, **dims)
    return mean + shift + raw * sd / narrowing


class FoldedScale(Transform):
    """Sample a half-normal scale as x in c |sinh x|: logarithmic above c, and linear below it.

    Data cannot tell tiny scales apart. On the log scale those make an endless plain, in which a
    chain gets lost. Here c is a small share of the prior's own scale.
    """

    name = "folded"
    ndim_supp = 0
    _SHARE = 0.04

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arcsinh(value / (self._SHARE * inputs[-1]))

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._SHARE * inputs[-1] * pt.abs(pt.sinh(value))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self._SHARE * inputs[-1] * pt.cosh(value) / 2)


def scatter(name: str, scale: Any, **dims: Any) -> Any:
    """A half-normal sd of children around their parent."""
    return pm.HalfNormal(name, scale, default_transform=FoldedScale(), **dims)
