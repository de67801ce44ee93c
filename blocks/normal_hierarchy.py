"""A hierarchy's children and scales, in coordinates that a sampler finds easy."""

from typing import Any

import numpy as np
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
    """Sample a HalfNormal(s) scale as x in s asinh(c |sinh x|), which is logarithmic from cs to s.

    Below that range data cannot tell scales apart, and a logarithm makes an endless plain in which
    chains get lost. Above it the prior would become a cliff. So at both ends this is linear.
    """

    name = "folded"
    ndim_supp = 0
    _C = 0.04

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arcsinh(pt.sinh(value / inputs[-1]) / self._C)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-1] * pt.arcsinh(self._C * pt.abs(pt.sinh(value)))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        slope = self._C * pt.cosh(value) / pt.sqrt(1 + (self._C * pt.sinh(value)) ** 2)
        return pt.log(inputs[-1] * slope / 2)


def scatter(name: str, scale: Any, **dims: Any) -> Any:
    """A half-normal sd of children around their parent."""
    return pm.HalfNormal(name, scale, default_transform=FoldedScale(), **dims)


def lkj_factor(name: str, n: int, eta: float) -> Any:
    """The Cholesky factor of an LKJ correlation matrix, by Bartlett's decomposition.

    Unlike `pm.LKJCorr` it has no loop in its graph, which would be slow to compile.
    """
    below = pm.Data(f"{name}_below", np.tri(n, k=-1))
    freedom = pm.Data(f"{name}_freedom", n + 2.0 * eta - 1 - np.arange(n))
    diagonal = pt.sqrt(pm.ChiSquared(f"{name}_diagonal", freedom))
    rows = below * pm.Normal(f"{name}_raw", size=below.shape) + pt.diag(diagonal)
    return pm.Deterministic(name, rows / pt.sqrt((rows**2).sum(axis=1, keepdims=True)))
