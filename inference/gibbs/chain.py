"""One chain: its state, a sweep, and its values by role."""

from collections.abc import Mapping

import numpy as np

from bayes_transfer.inference.gibbs.domains import draw_intercepts, draw_noise
from bayes_transfer.inference.gibbs.members import BATCH, draw_members, rescale_noise
from bayes_transfer.inference.gibbs.passes import empty_table, fill_table, passes_for
from bayes_transfer.inference.gibbs.populations import draw_populations
from bayes_transfer.inference.gibbs.reading import Factorisation
from bayes_transfer.inference.gibbs.scalars import RELAXATION
from bayes_transfer.inference.gibbs.state import Cells, Side
from bayes_transfer.inference.gibbs.symmetries import mix_factors, shift_factors

# Rescaling the noise costs several solves. Large data need it least, and get it most rarely.
_RATINGS_PER_RESCALING = 5000


class Workspace:
    """One side's ratings, and the arrays that its half of a sweep fills."""

    def __init__(self, side: Side, cells: Cells) -> None:
        size, n_members = side.deviation.shape
        # An odd number of batches keeps the arrays' rows from sharing the same few cache sets.
        padded = BATCH * (-(-n_members // BATCH) | 1)
        self.side, self.cells, self.table = side, cells, empty_table(side)
        self.slope = np.zeros((size, padded), np.float32)
        self.normals = np.zeros((size, padded), np.float32)
        self.give = np.zeros((size, padded), np.float32)
        self.curvature = np.zeros((size, size, padded), np.float32)


class Chain:
    def __init__(
        self, problem: Factorisation, start: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        self.users, self.items, self.domains = problem.state(start)
        self._user_work = Workspace(self.users, problem.user_cells)
        self._item_work = Workspace(self.items, problem.item_cells)
        self._quadratics, self._residuals = passes_for(self._user_work.table.shape[1])
        self._rng, self._sweeps = rng, 0
        self._rescale_every = 2 + problem.n_ratings // _RATINGS_PER_RESCALING

    def sweep(self) -> None:
        self._update(self._item_work, self._user_work)
        self._update(self._user_work, self._item_work)
        mix_factors(self.users, self.items, self._rng)
        self._sweeps += 1

    def values(self) -> dict[str, np.ndarray]:
        """The current value of each of the model's variables, by role."""
        values = {
            "intercept": self.domains.intercept,
            "noise": self.domains.noise,
            "log_shape": self.domains.log_shape[0],
            "user_weight": self.users.weight,
            "factor_scale": self.users.scale[1:],
            "user_mean": self.users.mean[1:, 0],
            "item_mean": self.items.mean[1:].T,
        }
        for name, side in (("user", self.users), ("item", self.items)):
            standardised = side.deviation / side.scale[:, None].astype(np.float32)
            values[f"{name}_bias_scale"] = side.scale[0]
            values[f"{name}_bias"], values[f"{name}_factors"] = standardised[0], standardised[1:].T
        return values

    def _update(self, own: Workspace, other: Workspace) -> None:
        side, partners, domains, rng = own.side, other.side, self.domains, self._rng
        is_users = side is self.users
        fill_table(side, own.table, False)
        fill_table(partners, other.table, True)
        own.slope.fill(0)
        own.curvature.fill(0)
        tables, quadratic = (own.table, other.table), (own.slope, own.curvature)
        self._quadratics(own.cells, *tables, side.weight, partners.weight, domains, *quadratic)

        # Far from the posterior, overrelaxation would only swing from one side of it to the other.
        relaxation = RELAXATION if self._sweeps else 0.0
        if (self._sweeps + 1) % self._rescale_every == 0:
            self._rescale_noise(own, other)
            relaxation = 0.0
        rng.standard_normal(dtype=np.float32, out=own.normals)
        draw_members(side, *quadratic, own.normals, own.give, relaxation)
        draw_populations(side, self.users, is_users, *quadratic, own.give, rng)

        fill_table(side, own.table, False)
        fill_table(partners, other.table, True)
        sums = self._residuals(own.cells, *tables, partners.weight, domains.intercept)
        if is_users:
            draw_noise(domains, side, own.cells, sums, rng)
        draw_intercepts(domains, side, own.cells, sums, rng)
        shift_factors(side, partners, rng)

    def _rescale_noise(self, own: Workspace, other: Workspace) -> None:
        cells, domains = own.cells, self.domains
        sums = self._residuals(cells, own.table, other.table, other.side.weight, domains.intercept)
        noise = domains.noise.repeat(np.diff(cells.domain_starts))
        misfit = (sums[2] * own.side.weight[cells.member] / noise**2).sum()
        weight = rescale_noise(
            own.side, own.slope, own.curvature, domains, misfit, len(cells.rating), self._rng
        )
        own.slope *= weight
        own.curvature *= weight
