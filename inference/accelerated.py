"""A model's log density in JAX, on the device that JAX prefers: a GPU where it finds one."""

import importlib
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.mode import JAX
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.graph.traversal import toposort
from pytensor.tensor import subtensor

from bayes_transfer.inference.density import Density

_INDEXING = subtensor.Subtensor, subtensor.AdvancedSubtensor, subtensor.AdvancedIncSubtensor
_PRECISION = "bayes_transfer_precision"


class JaxDensity(Density):
    """JAX needs every shape to be fixed, so the data are constants and `set_data` has no effect."""

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        # This setting belongs to the thread, and each chain has its own.
        with jax.enable_x64(True):
            joined = np.asarray(self._function(point))
        return joined[0], joined[1:]

    @cached_property
    def _function(self) -> Any:
        program = self.program
        self._check_indexes()
        parts = [pt.tensor(dtype="float64", shape=shape) for shape in self.shapes]
        given = [*parts, *map(pt.constant, self.data)]
        replacements = dict(zip([*program.values, *program.data], given, strict=True))
        joined = clone_replace(program.joined, replacements, rebuild_strict=False)
        function = program.compile(parts, [joined], JAX.excluding(_PRECISION)).vm.jit_fn
        return jax.jit(lambda point: function(*self._split(point))[0])

    def _check_indexes(self) -> None:
        """JAX reads the nearest entry in place of one that is out of range, so let NumPy look."""
        program = self.program
        nodes = [node for node in toposort([program.logp]) if isinstance(node.op, _INDEXING)]
        outputs = [node.outputs[0] for node in nodes]
        look = program.compile([*program.values, *program.data], outputs, "FAST_COMPILE")
        look(*self._unconstrain(self._typical), *self.data)


def _import_pytensors_forms() -> None:
    """That import sets JAX's precision for the whole program, which is not ours to change.

    So put the change off until the user compiles a PyTensor graph for JAX, and expects it.
    """
    users = jax.enable_x64.get_global()
    importlib.import_module("pytensor.link.jax.dispatch")
    if (pytensors := jax.enable_x64.get_global()) != users:
        jax.config.update("jax_enable_x64", users)
        change = graph_rewriter(lambda graph: jax.config.update("jax_enable_x64", pytensors))
        optdb.register(_PRECISION, change, "jax", position=0)


_import_pytensors_forms()
