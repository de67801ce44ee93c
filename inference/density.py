"""A model's log density on one unconstrained vector, compiled once for each graph.

Data, prior settings and sizes are inputs of the compiled code, so new rows, a new target or a new
prior scale reuse it: from memory in this process, and from PyTensor's disk cache in the next.
"""

import gc
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import graph_inputs

from bayes_transfer.inference.graphs import model_signature
from bayes_transfer.inference.native import Callbacks
from bayes_transfer.inference.structure import Structure

_START_ATTEMPTS = 20
_PROGRAMS: LRUCache[Hashable, "Program"] = LRUCache(maxsize=64)


class Program:
    """The compiled functions of one graph. Each takes its own inputs, then the model's data."""

    def __init__(self, model: pm.Model, data: Sequence[Any]) -> None:
        # PyMC clones shared variables as it rewrites a graph, but a clone keeps its container.
        self._data_inputs = {variable.container: variable.type() for variable in data}
        free, values = model.free_RVs, model.value_vars
        transforms = [model.rvs_to_transforms[rv] for rv in free]

        self.typical_point = self._compile([], _typical_point(model))
        points = [rv.type() for rv in free]
        unconstrained = [
            rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            for rv, transform in zip(free, transforms, strict=True)
        ]
        self.unconstrain = self._compile(
            points, clone_replace(unconstrained, dict(zip(free, points, strict=True)))
        )

        stored = model.replace_rvs_by_values([*free, *model.deterministics])
        stacks = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in values]
        stacked = vectorize_graph(stored, dict(zip(values, stacks, strict=True)))
        # A deterministic of the data alone gains no draw axis by itself.
        stacked = [
            many if many.ndim > one.ndim else pt.repeat(many[None], stacks[0].shape[0], axis=0)
            for one, many in zip(stored, stacked, strict=True)
        ]
        self.constrain = self._compile(stacks, stacked)

        logp = model.logp()
        if find_rng_nodes([logp]):
            raise ValueError(
                "The model's log density is random, as with pm.Minibatch: remove that."
            )
        logp = rewrite_pregrad(logp)
        gradients = pytensor.grad(logp, values, disconnected_inputs="ignore")
        joined = pt.concatenate([logp[None], *(gradient.ravel() for gradient in gradients)])
        with _compiling():
            self.logp_and_gradient = self._compile(
                values, [joined.astype("float64")], "NUMBA"
            ).vm.jit_fn

    @cached_property
    def callbacks(self) -> Callbacks:
        return Callbacks(self.logp_and_gradient)

    def _compile(
        self, inputs: Sequence[Any], outputs: Sequence[Any], mode: str = "FAST_COMPILE"
    ) -> Any:
        shared = [each for each in graph_inputs(outputs) if isinstance(each, SharedVariable)]
        data = {each: self._data_inputs.get(each.container, each) for each in shared}
        outputs = clone_replace(list(outputs), data)
        return pm.compile(
            [*inputs, *self._data_inputs.values()],
            outputs,
            mode=mode,
            on_unused_input="ignore",
            random_seed=0,
        )


class Density:
    """A model's log density and gradient at its current data."""

    def __init__(self, model: pm.Model) -> None:
        if model.discrete_value_vars:
            names = [variable.name for variable in model.discrete_value_vars]
            raise ValueError(f"NUTS and ADVI need continuous variables. Sum out {names}.")
        key, data = model_signature(model)
        if key not in _PROGRAMS:
            _PROGRAMS[key] = Program(model, data)
        self.program = _PROGRAMS[key]
        self.data = [
            np.require(variable.get_value(borrow=True), requirements=["C", "A", "W"])
            for variable in data
        ]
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
            self.data[self._data_names.index(name)] = value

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
            with _compiling():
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


@contextmanager
def _compiling() -> Iterator[None]:
    # Compiling makes so many objects that collecting them as it goes adds a seventh to its time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        # With fast-math, one seed gives different draws from freshly compiled and from cached code.
        with pytensor.config.change_flags(numba__fastmath=False):
            yield
    finally:
        if collecting:
            gc.enable()


def _typical_point(model: pm.Model) -> list[Any]:
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
    )
