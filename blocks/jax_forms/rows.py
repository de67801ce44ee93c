"""What the forms share: runs of rows, batches of rows, and logarithms that autodiff can pass."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

_NUMBERS_PER_BATCH = 2**23


def owners(starts: Any, n_items: int) -> Array:
    """Each item's run, where run r has the items from `starts[r]` to `starts[r + 1]`."""
    return jnp.zeros(n_items, int).at[starts[1:]].add(1, mode="drop").cumsum()


def per_row(function: Callable[..., Any], *arrays: Array, width: int) -> Any:
    """`function` of each row of `arrays`, which needs about `width` numbers to work in.

    Rows go in batches, which the gradient works out again, so only the results take up memory.
    """
    function = jax.checkpoint(function, prevent_cse=False)
    size = max(1, _NUMBERS_PER_BATCH // max(1, width))
    return jax.lax.map(lambda row: function(*row), arrays, batch_size=size)


def log(x: Array) -> Array:
    """The logarithm, with a gradient of 0 where x is 0. The true one would spread NaN."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))


def invert_plus_identity(M: Array) -> tuple[Array, Array]:
    """(I + M)⁻¹ and log |I + M|."""
    identity = jnp.eye(len(M))
    root = jnp.linalg.cholesky(identity + M)
    return cho_solve((root, True), identity), 2 * jnp.log(root.diagonal()).sum()
