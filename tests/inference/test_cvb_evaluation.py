import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayes_transfer.inference.cvb.functions import Functions
from bayes_transfer.inference.cvb.graph import DIRICHLET, Variable
from bayes_transfer.inference.cvb.rebuilding import rebuilt_on

ROWS, COLUMNS = np.array([3, -1, 0, 0]), np.array([[0, 2], [1, 2], [2, 0], [1, 0]])
WEIGHTS = np.arange(12, dtype="float32").reshape(3, 4)
EXPRESSIONS = {
    "rows": lambda x: x[ROWS] * 2,
    "cells": lambda x: x[np.arange(4)[:, None], COLUMNS],
    "columns": lambda x: x[:, ROWS[1:]],
    "set": lambda x: pt.zeros((4, 5), "float32")[np.arange(4)[:, None], COLUMNS].set(x[:, :2]),
    "increment": lambda x: pt.ones((4, 3), "float32")[ROWS].inc(x),
    "slices": lambda x: pt.concatenate([x[:, 1:], x[:, 0, None] / 3], axis=1),
    "broadcast": lambda x: pt.concatenate([pt.broadcast_to(x.T, (2, 3, 4)), x.T[None]]),
    "sum": lambda x: pt.mul(x[:, :, None], WEIGHTS, 0.5).sum(axis=1),
    "product": lambda x: (x @ WEIGHTS).reshape((-1, 2)),
    "einsum": lambda x: pt.einsum("ij,jk->ki", x, WEIGHTS),
}


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_values_and_both_chain_rules_equal_those_of_the_jacobian(name, layout):
    rng, x = np.random.default_rng(0), pt.tensor("x", dtype="float32", shape=(4, 3))
    expression, point = EXPRESSIONS[name](x), np.array(rng.random((4, 3)), "float32", order=layout)
    slow = pytensor.function([x], expression, mode=pytensor.compile.Mode("py", None))
    # Every expression is affine, so differences give its Jacobian.
    units = np.eye(12, dtype="float32").reshape(12, 4, 3)
    jacobian = np.array([(slow(unit) - slow(0 * unit)).ravel() for unit in units])
    functions = Functions(rebuilt_on({x: x}, [expression], {}), {"x": Variable(DIRICHLET, x)})
    np.testing.assert_allclose(functions({"x": point})[0], slow(point), rtol=1e-5)
    cotangent = rng.random(functions.shapes[0], "float32")
    for power in (1, 2):
        found = functions.gradients({"x": point}, [cotangent], squared=power == 2)["x"]
        np.testing.assert_allclose(found.ravel(), jacobian**power @ cotangent.ravel(), rtol=1e-5)
