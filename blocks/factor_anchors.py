"""Weak priors around a pilot fit, which hold the rotation of a factor model.

Rotating shared factors barely changes the likelihood, so without anchors the posterior is a long,
thin, curved ridge. NUTS crawls along it, and ADVI turns the factors to fit a small domain's noise.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_transfer.blocks.factor_estimates import Pilot

# The anchors reuse the data, so they carry at most this share of what those say of a direction.
WEIGHT = 1 / 9
FOUND_SCALE, SPARE_SCALE = 0.25, 0.03
# Any wider, and a column on which a few rows happen to agree would get almost no noise.
NOISE_SPREADS = (0.05, 0.2)


@dataclass(frozen=True)
class Anchors:
    """Prior settings for standardised columns.

    Attributes
    ----------
    direction, spread
        The mean and sd of each factor's direction. A spare factor, one that the pilot did not
        find, has 0 and 1, so that it can point anywhere.
    scale
        The median of each factor's sd.
    noise_spread
        The sd between domains of a feature's log noise.
    """

    direction: np.ndarray
    spread: np.ndarray
    scale: np.ndarray
    noise_spread: float

    @classmethod
    def of(cls, pilot: Pilot) -> Self:
        variance = 1 / (1 + WEIGHT * pilot.information / len(pilot.noise))
        return cls(
            pilot.direction * np.sqrt(1 - variance)[:, None],
            np.sqrt(variance),
            np.where(pilot.found, FOUND_SCALE, SPARE_SCALE),
            float(np.clip(pilot.noise_spread, *NOISE_SPREADS)),
        )
