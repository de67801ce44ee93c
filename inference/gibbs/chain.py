"""One chain: its state, a sweep, and its values by role."""

from collections.abc import Mapping

import numpy as np

from bayes_transfer.inference.gibbs.domains import draw_intercepts, draw_noise
from bayes_transfer.inference.gibbs.logistic import Augmentation
from bayes_transfer.inference.gibbs.members import BATCH, draw_members, fill_normals, rescale_noise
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

    def draw(self, side: Side, relaxation: float, rng: np.random.Generator) -> None:
        """Draw the members of `side`, whose likelihood is in `slope` and `curvature`."""
        fill_normals(self.normals, rng)
        draw_members(side, self.slope, self.curvature, self.normals, self.give, relaxation)


class Chain:
    def __init__(
        self, problem: Factorisation, start: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        self.users, self.items, self.domains = problem.state(start)
        cells = problem.user_cells, problem.item_cells
        self._augmentation = None
        if problem.is_binary.any():
            self._augmentation = Augmentation(*cells, self.domains)
            cells = self._augmentation.user_cells, self._augmentation.item_cells
        self._user_work, self._item_work = map(Workspace, (self.users, self.items), cells)
        self._quadratics, self._residuals = passes_for(self._user_work.table.shape[1])
        self._problem, self._rng, self._sweeps = problem, rng, 0
        self._rescale_every = 2 + problem.n_ratings // _RATINGS_PER_RESCALING
        self._all_have_biases = problem.has_biases.all()

    def sweep(self) -> None:
        if self._augmentation:
            tables = self._tables(self._user_work, self._item_work)
            self._augmentation.draw(self.users, self.items, self.domains, tables, self._rng)
        self._update(self._item_work, self._user_work)
        self._update_users()
        self._sweeps += 1

    def values(self) -> dict[str, np.ndarray]:
        """The current value of each of the model's variables, by role."""
        values = {
            "intercept": self.domains.intercept,
            "noise": self.domains.noise,
            "log_shape": self.domains.log_shape[0],
            "factor_scale": self.users.scale[1:],
            "user_mean": self.users.mean[1:, 0],
        }
        return values | self._member_values("item", self.items) | self._user_values()

    def _user_values(self) -> dict[str, np.ndarray]:
        return self._member_values("user", self.users) | {
            "user_weight": self.users.weight,
            "item_mean": self.items.mean[1:].T,
        }

    def _member_values(self, who: str, side: Side) -> dict[str, np.ndarray]:
        standardised = side.deviation * (1 / side.scale[:, None]).astype(np.float32)
        shape = self._problem.shapes[f"{who}_bias"]
        standardised = standardised.reshape(-1, *shape[::-1]).T
        return {
            f"{who}_bias_scale": side.scale[0],
            f"{who}_bias": standardised[..., 0],
            f"{who}_factors": standardised[..., 1:],
        }

    def _update_users(self) -> None:
        self._update(self._user_work, self._item_work)
        mix_factors(self.users, self.items, self._rng)

    def _update(self, own: Workspace, other: Workspace) -> None:
        side, domains, rng = own.side, self.domains, self._rng
        is_users = side is self.users
        self._find_quadratics(own, other)
        relaxation = self._relaxation
        if not self._augmentation and (self._sweeps + 1) % self._rescale_every == 0:
            self._rescale_noise(own, other)
            relaxation = 0.0
        own.draw(side, relaxation, rng)
        draw_populations(side, self.users, is_users, own.slope, own.curvature, own.give, rng)

        # The intercepts mix well, so the items, who are usually the more numerous, skip turns.
        if is_users or self._sweeps % 2:
            sums = self._sum_errors(own, other)
            if is_users:
                draw_noise(domains, side.weight, own.cells, sums, rng)
            draw_intercepts(domains, side, own.cells, sums, rng)
        if self._all_have_biases and side.mean.size:
            shift_factors(side, other.side, rng)

    @property
    def _relaxation(self) -> float:
        # Far from the posterior, overrelaxation would only swing from one side of it to the other.
        return RELAXATION if self._sweeps else 0.0

    def _tables(self, own: Workspace, other: Workspace) -> tuple[np.ndarray, np.ndarray]:
        fill_table(own.side, own.table, False)
        fill_table(other.side, other.table, True)
        return own.table, other.table

    def _find_quadratics(self, own: Workspace, other: Workspace) -> None:
        tables, weights = self._tables(own, other), (own.side.weight, other.side.weight)
        self._quadratics(own.cells, *tables, *weights, self.domains, own.slope, own.curvature)

    def _sum_errors(self, own: Workspace, other: Workspace) -> np.ndarray:
        """To follow `_find_quadratics`. Since then, only users can have changed as partners."""
        fill_table(own.side, own.table, False)
        fill_table(self.users, self._user_work.table, other is self._user_work)
        tables, size = (own.table, other.table), len(own.slope)
        return self._residuals(own.cells, *tables, other.side.weight, self.domains, size)

    def _rescale_noise(self, own: Workspace, other: Workspace) -> None:
        cells, domains = own.cells, self.domains
        noise = domains.noise.repeat(np.diff(cells.domain_starts))
        misfit = (self._sum_errors(own, other)[2] * own.side.weight[cells.member] / noise**2).sum()
        count = cells.weight.sum(dtype=float)
        weight = rescale_noise(
            own.side, own.slope, own.curvature, domains, misfit, count, self._rng
        )
        own.slope *= weight
        own.curvature *= weight
