"""The compiled functions of a model's graph, shared by every model that has the same graph.

Data, prior settings and sizes are inputs of the compiled code, so new rows, a new target or a new
prior scale reuse it: from memory in this process, and from PyTensor's disk cache in the next.
"""

import gc
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs, rewrite_pregrad
from pytensor.graph.replace import clone_replace, vectorize_graph

from bayes_transfer.inference.graphs import data_variables, model_signature
from bayes_transfer.inference.native import Callbacks

_PROGRAMS: LRUCache[Hashable, "Program"] = LRUCache(maxsize=64)


def program_for(model: pm.Model) -> tuple["Program", list[Any]]:
    """The model's program, and the data variables that its functions take."""
    key, data = model_signature(model)
    if key not in _PROGRAMS:
        _PROGRAMS[key] = Program(model, data)
    return _PROGRAMS[key], data + _PROGRAMS[key].hidden_data


class Program:
    """Each function takes its own inputs, then the model's data.

    Attributes
    ----------
    values, data
        The symbolic inputs: the unconstrained variables, and the data.
    logp, joined
        The graphs of the log density, and of [log density, *gradient].
    hidden_data
        Data that only the log density reveals, such as those that a custom `logp` closes over.
    """

    def __init__(self, model: pm.Model, data: Sequence[Any]) -> None:
        logp = model.logp()
        if find_rng_nodes([logp]):
            raise ValueError(
                "The model's log density is random, as with pm.Minibatch: remove that."
            )
        # PyMC clones shared variables as it rewrites a graph, but a clone keeps its container.
        known = {each.container: each for each in [*data, *data_variables([logp])]}
        inputs = {container: each.type() for container, each in known.items()}
        self.hidden_data = list(known.values())[len(data) :]
        self.values, self.data = model.value_vars, list(inputs.values())
        self._check_bounds = model.check_bounds

        def of_inputs(outputs: Sequence[Any]) -> list[Any]:
            replacements = {each: inputs[each.container] for each in data_variables(outputs)}
            return clone_replace(list(outputs), replacements)

        typical = replace_rng_nodes(of_inputs(_typical_point(model)))
        self._typical_point, self._rngs = self._light([], typical), find_rng_nodes(typical)
        points, unconstrained = _unconstrained(model)
        self.unconstrain = self._light(points, of_inputs(unconstrained))
        stacks, stored = _constrained(model)
        self.constrain = self._light(stacks, of_inputs(stored))

        logp = rewrite_pregrad(logp)
        gradients = pytensor.grad(logp, self.values, disconnected_inputs="ignore")
        joined = pt.concatenate([logp[None], *(gradient.ravel() for gradient in gradients)])
        self.logp, self.joined = of_inputs([logp, joined.astype("float64")])

    def typical_point(self, *data: Any) -> list[Any]:
        # A variable may start from a draw of its prior, which must not depend on earlier fits.
        if self._rngs:
            reseed_rngs(self._rngs, 0)
        return self._typical_point(*data)

    @cached_property
    def logp_and_gradient(self) -> Any:
        """`joined` as a numba function, which compiles when it is first called."""
        with compiling():
            return self.compile([*self.values, *self.data], [self.joined], "NUMBA").vm.jit_fn

    @cached_property
    def callbacks(self) -> Callbacks:
        return Callbacks(self.logp_and_gradient)

    def compile(self, inputs: Sequence[Any], outputs: Sequence[Any], mode: Any) -> Any:
        # PyMC takes `check_bounds` from whichever model's `with` block it finds itself in.
        with pm.Model(model=None, check_bounds=self._check_bounds):
            return pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore", random_seed=0)

    def _light(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return self.compile([*inputs, *self.data], outputs, "FAST_COMPILE")


@contextmanager
def compiling() -> Iterator[None]:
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


def _unconstrained(model: pm.Model) -> tuple[list[Any], list[Any]]:
    """Inputs for the free variables, and the graph from them to their unconstrained values."""
    points = {rv: rv.type() for rv in model.free_RVs}
    unconstrained = [
        transform.forward(rv, *rv.owner.inputs)
        if (transform := model.rvs_to_transforms[rv]) is not None
        else rv
        for rv in points
    ]
    return list(points.values()), clone_replace(unconstrained, points)


def _constrained(model: pm.Model) -> tuple[list[Any], list[Any]]:
    """Inputs for stacks of unconstrained values, and the graph from them to what a fit stores."""
    values = model.value_vars
    stored = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    stacks = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in values]
    stacked = vectorize_graph(stored, dict(zip(values, stacks, strict=True)))
    # A deterministic of the data alone gains no draw axis by itself.
    return stacks, [
        many if many.ndim > one.ndim else pt.repeat(many[None], stacks[0].shape[0], axis=0)
        for one, many in zip(stored, stacked, strict=True)
    ]
