"""The collapsed engine's passes over the tokens, on JAX's default device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from bayes_transfer.blocks.admixture_passes import Mapper, Passes
from bayes_transfer.blocks.admixture_paths import NEGLIGIBLE, require_paths
from bayes_transfer.blocks.jax_forms.admixtures import gathered_dot, path_scores
from bayes_transfer.blocks.jax_forms.rows import owners, per_row


class JaxPasses(Passes):
    """`Passes` over all rows, of an admixture or with `paths` of a path admixture.

    The counts go to the device once. Each pass sends the operands and fetches their gradients.
    """

    def __init__(
        self, counts: sparse.csr_matrix, n_topics: int, with_phi: bool, paths: np.ndarray | None
    ) -> None:
        if paths is not None:
            require_paths(paths, n_topics)
        super().__init__(counts, n_topics, with_phi, 0 if paths is None else sum(paths.shape))
        self._paths = paths

    @property
    def counts(self) -> sparse.csr_matrix:
        return self._counts

    @counts.setter
    def counts(self, counts: sparse.csr_matrix) -> None:
        self._counts = counts
        self._cells = jax.device_put((counts.indptr, counts.indices, np.float32(counts.data)))

    def run(
        self,
        theta: np.ndarray,
        phi: np.ndarray,
        rows: np.ndarray,
        squared: bool = False,
        mapper: Mapper = map,
    ) -> None:
        if not self.counts.nnz:
            return
        if self._paths is None:
            for_theta, for_phi = _of_admixture(theta, phi, *self._cells, squared)
        else:
            for_theta, for_phi = _of_paths(theta, phi, *self._cells, self._paths, squared)
        self.for_theta[...] = for_theta
        if len(self.for_phi):
            self.for_phi[...] = for_phi


@partial(jax.jit, static_argnames="squared")
def _of_admixture(
    theta: Array, phi: Array, starts: Array, columns: Array, counts: Array, squared: bool
) -> tuple[Array, ...]:
    # A probability is linear in each operand, so its squared slopes are its slopes at the squares.
    power = 2 if squared else 1
    cells = partial(gathered_dot, left_index=owners(starts, len(counts)), right_index=columns)
    return jax.vjp(cells, theta**power, phi**power)[1](counts / cells(theta, phi) ** power)


@partial(jax.jit, static_argnames="squared")
def _of_paths(
    both: Array,
    phi: Array,
    starts: Array,
    columns: Array,
    counts: Array,
    paths: Array,
    squared: bool,
) -> tuple[Array, ...]:
    power = 2 if squared else 1
    theta, weights = jnp.split(both, [paths.shape[1]], axis=1)
    shares = jax.nn.softmax(path_scores(both, phi.T, starts, columns, counts, paths))

    def linear(left: Array, right: Array) -> Array:
        """A function whose gradients are the ones wanted."""

        def cell(row: Array, word: Array) -> Array:
            ratios = shares[row] / (theta[row] * phi[word][paths]).sum(axis=1)
            on_paths = jnp.where(shares[row] < NEGLIGIBLE, 0, ratios) ** power
            return (on_paths[:, None] * left[row] * right[word][paths]).sum()

        return (
            counts * per_row(cell, owners(starts, len(counts)), columns, width=paths.size)
        ).sum()

    for_theta, for_phi = jax.grad(linear, (0, 1))(theta**power, phi**power)
    return jnp.hstack([for_theta, jnp.where(shares > 0, shares / weights, 0) ** power]), for_phi
