"""What part each weight plays, and the prior that it has when nothing is borrowed."""

from dataclasses import dataclass

import numpy as np

from bayes_transfer.blocks.linear.sites import Array, Gaussians

# A domain that goes its own way has slopes whose joint effect has one of these sds, in units.
OWN_SIGNALS = (0.35, 0.7, 1.4)
_UNBORROWED_SD = 1.25


@dataclass(frozen=True)
class Layout:
    """Masks and prior settings, with one entry for each weight.

    Attributes
    ----------
    intercept, borrowed
        Whether the weight is an intercept, and whether domains share it at all.
    mean, sd
        The user's prior; where there is none, the mean is 0 and the sd NaN.
    unit
        The size of a large change in the linear predictor.
    slope_unit
        How large each borrowed slope is if together they move the predictor by one unit.
    """

    intercept: Array
    borrowed: Array
    mean: Array
    sd: Array
    unit: float
    slope_unit: float

    @property
    def slopes(self) -> Array:
        """The borrowed weights other than intercepts."""
        return self.borrowed & ~self.intercept

    @property
    def relation(self) -> Array:
        """The weights that a verdict rests on: the slopes, or the intercept if it is alone."""
        return self.slopes if self.slopes.any() else self.intercept

    @property
    def plain(self) -> Array:
        """The slopes that keep the default prior, which treats them all alike."""
        return self.slopes & np.isnan(self.sd)

    def low_rank(self, covariance: str) -> Array:
        """The positions of the weights whose scatter needs a matrix: borrowed ones first."""
        covered = np.flatnonzero(~self.plain | (covariance != "scalar"))
        return covered[np.argsort(~self.borrowed[covered], kind="stable")]

    def own_sd(self, signal: float = OWN_SIGNALS[-1], reach: Array | None = None) -> Array:
        """Prior sds without borrowing. `reach` is (..., 2): it widens intercepts and slopes."""
        level, slope = np.split(np.ones(2) if reach is None else reach, 2, axis=-1)
        size = np.where(self.borrowed, signal * self.slope_unit, _UNBORROWED_SD * self.unit)
        default = np.where(self.intercept, level * self.unit, slope * size)
        return np.where(np.isnan(self.sd), default, self.sd)

    def own_prior(self, sd: Array, log_sigma: float) -> Gaussians:
        """One prior for each row of `sd`, with only a vague idea of sigma."""
        return Gaussians(
            np.broadcast_to(self.mean, sd.shape),
            sd[:, :, None] ** 2 * np.eye(sd.shape[1]),
            np.full(len(sd), log_sigma),
            np.ones(len(sd)),
        )


@dataclass(frozen=True)
class Membership:
    """How each domain belongs to the population.

    Attributes
    ----------
    task
        The position of its task, among `n_tasks`.
    scatters
        Whether its weights scatter around its task's, rather than equal them.
    may_leave
        Whether it may be an outlier, which follows nobody.
    power
        The power to which its likelihood is raised.
    own_sd
        Domains × weights: its prior sds as an outlier.
    """

    task: Array
    n_tasks: int
    scatters: Array
    may_leave: Array
    power: Array
    own_sd: Array
