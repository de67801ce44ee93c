"""Coordinates in which the hierarchy's posterior is nearly round. They change no distribution."""

from typing import Any, NamedTuple

import numpy as np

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
        Tasks × rotated weights: the estimate, whose variance is floor + growth tau².
    """

    basis: Any
    estimate: Any
    floor: Any
    growth: Any
    sigma_estimate: Any
    sigma_precision: Any

    @classmethod
    def of(cls, pilot: Pilot, layout: Layout) -> "Guide":
        basis, plain = np.eye(len(layout.mean)), np.ix_(layout.plain, layout.plain)
        axes = np.linalg.eigh(pilot.information.sum(axis=0)[plain]).eigenvectors
        basis[plain] = axes * np.sign(axes.sum(axis=0) + 1e-9)

        def variances(information: Array) -> Array:
            precisions = np.vecdot(basis.T @ information, basis.T).clip(0) * layout.borrowed
            return 1 / (precisions + (1e3 * layout.unit) ** -2)

        floor = variances(pilot.pooled_information)
        return cls(
            basis=basis,
            estimate=pilot.centres @ basis,
            floor=floor,
            growth=(variances(pilot.information) - floor).clip(0) / pilot.spread**2,
            sigma_estimate=pilot.sigma_estimate,
            sigma_precision=pilot.sigma_precision,
        )

    def variance(self, tau: Any) -> Any:
        """The variance of `estimate` if each weight scatters over domains with sd `tau`."""
        return self.floor + self.growth * (tau**2 @ self.basis**2)
