"""Coordinates in which the hierarchy's posterior is nearly round. They change no distribution."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.pilot import Pilot
from bayes_transfer.blocks.linear.sites import Array


class Guide(NamedTuple):
    """Roughly what the data say of each task's mean weights, and of each domain's log sigma.

    Attributes
    ----------
    basis
        A rotation of the plain slopes that undoes their collinearity and leaves their prior alone.
    estimate, floor, growth
        Tasks × rotated weights: the estimate, whose variance is floor × noise + growth × tau².
    noise_shares
        The weight of each domain's log sigma in that noise. They are 0 unless outcomes are normal.
    """

    basis: Any
    estimate: Any
    floor: Any
    growth: Any
    noise_shares: Any
    sigma_estimate: Any
    sigma_precision: Any

    @classmethod
    def of(cls, pilot: Pilot, layout: Layout) -> "Guide":
        centres = pilot.centres
        basis, plain = np.eye(len(layout.mean)), np.ix_(layout.plain, layout.plain)
        axes = np.linalg.eigh(centres.information.sum(axis=0)[plain]).eigenvectors
        basis[plain] = axes * np.sign(axes.sum(axis=0) + 1e-9)

        def variances(information: Array) -> Array:
            precisions = np.vecdot(basis.T @ information, basis.T).clip(0) * layout.borrowed
            return 1 / (precisions + (1e3 * layout.unit) ** -2)

        floor, scattered = variances(pilot.pooled_information), variances(centres.information)
        counts = pilot.sites.count * (pilot.sigma_precision > 0)
        shares = counts / (counts.sum() or 1)
        return cls(
            basis=basis,
            estimate=centres.mean @ basis + (centres.gradient @ basis) * scattered,
            floor=floor / np.exp(2 * shares @ pilot.log_sigma),
            growth=(scattered - floor).clip(0) / pilot.spread**2,
            noise_shares=shares,
            sigma_estimate=pilot.sigma_estimate,
            sigma_precision=pilot.sigma_precision,
        )

    def of_only_task(self) -> "Guide":
        """Without the axis of tasks, which would make the graph slower to compile."""
        return self._replace(estimate=self.estimate[0], floor=self.floor[0], growth=self.growth[0])

    def variance(self, tau: Any, log_sigma: Any) -> Any:
        """The variance of `estimate` if each weight scatters over domains with sd `tau`."""
        noise = pt.exp(2 * (self.noise_shares * log_sigma).sum())
        return self.floor * noise + self.growth * tau**2

    def unrotated(self, weights: Any) -> Any:
        return pt.dot(weights, self.basis.T)
