"""A model's log density on one unconstrained vector."""

import math
from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayes_transfer.inference.checks import require_jax
from bayes_transfer.inference.program import compiling, program_for
from bayes_transfer.inference.structure import Structure

_START_ATTEMPTS = 20


def density_for(model: pm.Model, backend: str) -> "Density":
    if backend == "jax":
        require_jax()
        from bayes_transfer.inference.accelerated import JaxDensity

        return JaxDensity(model)
    return Density(model)


class Density:
    """A model's log density and gradient at its current data."""

    def __init__(self, model: pm.Model) -> None:
        if model.discrete_value_vars:
            names = [variable.name for variable in model.discrete_value_vars]
            raise ValueError(f"NUTS and ADVI need continuous variables. Sum out {names}.")
        self.program, data = program_for(model)
        self.data = [_plain(variable.get_value(borrow=True)) for variable in data]
        self._data_names = [variable.name for variable in data]
        self._free = [rv.name for rv in model.free_RVs]
        self._stored = self._free + [variable.name for variable in model.deterministics]
        self._typical = dict(zip(self._free, self.program.typical_point(*self.data), strict=True))
        self.shapes = [np.shape(part) for part in self._unconstrain(self._typical)]
        self.offsets = np.cumsum([0, *map(math.prod, self.shapes)])
        self.size = int(self.offsets[-1])

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        joined = self.program.logp_and_gradient(*self._split(point), *self.data)[0]
        return joined[0], joined[1:]

    def set_data(self, values: Mapping[str, np.ndarray]) -> None:
        """Replace some of the `pm.Data`, by name, with arrays of the same type."""
        for name, value in values.items():
            self.data[self._data_names.index(name)] = _plain(value)

    def start(self, structure: Structure, rng: np.random.Generator, jitter: float) -> np.ndarray:
        """A point of finite density: the structure's start values, and typical ones, jittered."""
        for attempt in range(_START_ATTEMPTS):
            given = structure.start(rng) if structure.start else {}
            # Given values were chosen with care: move them only off any point of zero gradient.
            reach = np.repeat(
                [0.01 if name in given else jitter for name in self._free], np.diff(self.offsets)
            )
            point = self.point(self._typical | dict(given))
            point += rng.uniform(-reach, reach) / (1 + attempt)
            with compiling():
                logp, gradient = self(point)
            if np.isfinite(logp) and np.isfinite(gradient).all():
                return point
        raise ValueError(
            "The log density or its gradient is not finite at the start. Look for data or a prior "
            "outside a distribution's support; the model's debug() method names the variable."
        )

    def point(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """From the free variables, by name, to one unconstrained vector."""
        return np.concatenate([np.ravel(part) for part in self._unconstrain(values)])

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """From chain × draw × coordinate to the free and deterministic variables, by name."""
        chains, draws, _ = points.shape
        stacks = self._split(points.reshape(chains * draws, self.size))
        values = self.program.constrain(*stacks, *self.data)
        return dict(
            zip(
                self._stored,
                (value.reshape(chains, draws, *value.shape[1:]) for value in values),
                strict=True,
            )
        )

    def _unconstrain(self, values: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        ordered = [
            np.broadcast_to(values[name], typical.shape).astype(typical.dtype)
            for name, typical in self._typical.items()
        ]
        return self.program.unconstrain(*ordered, *self.data)

    def _split(self, points: np.ndarray) -> list[np.ndarray]:
        return [
            points[..., first:last].reshape(points.shape[:-1] + shape)
            for first, last, shape in zip(self.offsets, self.offsets[1:], self.shapes, strict=False)
        ]


def _plain(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for each layout of an array, and the C callbacks know only this one."""
    return np.require(array, requirements=["C", "A", "W"])
