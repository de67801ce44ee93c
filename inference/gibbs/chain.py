"""One chain: its state, a sweep, and its values by role."""

from collections.abc import Mapping

import numpy as np

from bayes_transfer.inference.gibbs.batches import BATCH
from bayes_transfer.inference.gibbs.domains import draw_intercepts, draw_noise
from bayes_transfer.inference.gibbs.logistic import Augmentation
from bayes_transfer.inference.gibbs.members import (
    Rescaling,
    draw_members,
    draw_rescaling,
    fill_normals,
)
from bayes_transfer.inference.gibbs.passes import aligned_zeros, empty_table, fill_table, passes_for
from bayes_transfer.inference.gibbs.populations import draw_populations
from bayes_transfer.inference.gibbs.reading import Factorisation
from bayes_transfer.inference.gibbs.scalars import RELAXATION, seed_thread, slice_width
from bayes_transfer.inference.gibbs.state import Cells, Side
from bayes_transfer.inference.gibbs.symmetries import mix_factors, shift_factors

# Rescaling the noise costs several solves. Large data need it least, and get it most rarely.
_RATINGS_PER_RESCALING = 5000
# Most sweeps take the scales' posteriors to be narrow and nearly Gaussian. The first few do not,
# nor does one in so many after them, nor any sweep of a side with few members.
_FIRST_WIDE_SWEEPS, _WIDE_EVERY, _FEW_MEMBERS = 8, 8, 200
# A narrow slice is this wide, over the root of the number of members.
_REACH = 12.0
# A weak factor's scale, as a share of the noise.
_WEAK = 0.05
_NO_SUMS = np.empty((3, 0))


class Workspace:
    """One side's ratings, and the arrays that its half of a sweep fills."""

    def __init__(self, side: Side, cells: Cells) -> None:
        size, n_members = side.deviation.shape
        # An odd number of batches keeps the arrays' rows from sharing the same few cache sets.
        padded = BATCH * (-(-n_members // BATCH) | 1)
        self.side, self.cells, self.table = side, cells, empty_table(side)
        self.slope, self.normals, self.give = (aligned_zeros(size, padded) for _ in range(3))
        self.curvature = aligned_zeros(size, size, padded)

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

    def sweep(self) -> None:
        seed_thread(int(self._rng.integers(2**32)))
        if self._augmentation:
            tables = self._tables(self._user_work, self._item_work)
            self._augmentation.draw(self.users, self.items, self.domains, tables, self._rng)
        self._update(self._item_work, self._user_work)
        self._update_users()
        self._sweeps += 1

    def damp_weak_factors(self) -> None:
        """For the warm-up: halve the factors that explain next to nothing. Real ones grow back.

        On large data, one that only fits noise would take thousands of sweeps to fade by itself.
        """
        is_weak = self.users.scale[1:] < _WEAK * self.domains.noise.min()
        for each in (self.users.scale, self.users.mean, self.users.deviation):
            each[1:][is_weak] /= 2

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
        if self._sweeps % 2 or len(self.items.weight) < _FEW_MEMBERS:
            mix_factors(self.users, self.items)

    def _update(self, own: Workspace, other: Workspace) -> None:
        side, domains, rng = own.side, self.domains, self._rng
        is_users = side is self.users
        self._find_quadratics(own, other)
        relaxation = self._relaxation
        if not self._augmentation and (self._sweeps + 1) % self._rescale_every == 0:
            self._rescale_noise(own, other)
            relaxation = 0.0
        own.draw(side, relaxation, rng)
        by_slices = self._is_wide or len(side.weight) < _FEW_MEMBERS
        draw_populations(side, self.users, is_users, own.slope, own.curvature, own.give, by_slices)

        # The intercepts mix well, so the items, who are usually the more numerous, skip turns.
        if is_users or self._sweeps % 2:
            sums = self._sum_errors(own, other)
            if is_users:
                draw_noise(domains, side.weight, own.cells, sums, self._reach)
            if other.side.mean.size:
                shift_factors(other.side, side, domains, own.cells, sums)
            draw_intercepts(domains, side, own.cells, sums)
        elif domains.has_biases.all():
            shift_factors(other.side, side, domains, own.cells, _NO_SUMS)

    @property
    def _relaxation(self) -> float:
        # Far from the posterior, overrelaxation would only swing from one side of it to the other.
        return RELAXATION if self._sweeps else 0.0

    @property
    def _is_wide(self) -> bool:
        return self._sweeps < _FIRST_WIDE_SWEEPS or self._sweeps % _WIDE_EVERY == 0

    @property
    def _reach(self) -> float:
        return np.inf if self._is_wide else _REACH

    def _tables(self, own: Workspace, other: Workspace) -> tuple[np.ndarray, np.ndarray]:
        fill_table(own.side, own.table)
        fill_table(other.side, other.table)
        return own.table, other.table

    def _find_quadratics(self, own: Workspace, other: Workspace) -> None:
        tables = self._tables(own, other)
        self._quadratics(own.cells, *tables, self.domains, own.slope, own.curvature)

    def _sum_errors(self, own: Workspace, other: Workspace) -> np.ndarray:
        """To follow `_find_quadratics`. Since then, only users can have changed as partners."""
        fill_table(own.side, own.table)
        if other is self._user_work:
            fill_table(other.side, other.table)
        return self._residuals(own.cells, own.table, other.table, self.domains, len(own.slope))

    def _rescale_noise(self, own: Workspace, other: Workspace) -> None:
        cells, domains = own.cells, self.domains
        noise = domains.noise.repeat(np.diff(cells.domain_starts))
        misfit = (self._sum_errors(own, other)[2] * own.side.weight[cells.member] / noise**2).sum()
        move = Rescaling(domains.noise, domains.noise_prior, cells.weight.sum(dtype=float), misfit)
        width = slice_width(_REACH, len(own.side.weight))
        factor = draw_rescaling(own.side, own.slope, own.curvature, move, width)
        domains.noise[:] *= factor
        own.slope /= factor**2
        own.curvature /= factor**2
