"""Coordinates in which the hierarchy's posterior is nearly round. They change no distribution."""

from typing import Any, NamedTuple

import numpy as np

from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.pilot import Pilot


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
        scattered, floor = (
            1
            / (
                np.vecdot(basis.T @ each, basis.T).clip(0) * layout.borrowed
                + (1e3 * layout.unit) ** -2
            )
            for each in (pilot.information, pilot.pooled_information)
        )
        growth = (scattered - floor).clip(0) / pilot.spread**2
        return cls(
            basis, pilot.centres @ basis, floor, growth, pilot.sigma_estimate, pilot.sigma_precision
        )

    def variance(self, tau: Any) -> Any:
        """The variance of `estimate` if each weight scatters over domains with sd `tau`."""
        return self.floor + self.growth * (tau**2 @ self.basis**2)
