"""The lines with which models of counts begin: their dims, their settings and symmetric priors."""

from numbers import Integral
from typing import Any

import pymc as pm
import pytensor.tensor as pt

# Added to a concentration that is itself learned, to keep its gradients finite.
FLOOR = 0.02


def coords(**dims: Any) -> dict[str, Any]:
    """A model's coords, from each dim's labels or its size."""
    return {
        dim: range(int(each)) if isinstance(each, Integral) else each for dim, each in dims.items()
    }


def settings(**numbers: float) -> list[Any]:
    """Each number as `pm.Data`, so that another value needs no compiling."""
    return [pm.Data(name, float(value)) for name, value in numbers.items()]


def symmetric_dirichlet(name: str, concentration: Any, *, dims: str | tuple[str, ...]) -> Any:
    """A Dirichlet variable with the same concentration for each entry of its last dim."""
    size = pm.modelcontext(None).dim_lengths[dims if isinstance(dims, str) else dims[-1]]
    return pm.Dirichlet(name, pt.full(size, concentration, dtype="float64"), dims=dims)
