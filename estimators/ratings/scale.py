"""The units of each domain's ratings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_transfer.estimators.storage import storable

# A domain with this many ratings is standardised by its own mean and sd.
OWN_SCALE_ROWS = 30


@storable
@dataclass(frozen=True)
class RatingScale:
    """Each domain's mean and sd, since one may count stars and another per cent.

    The last entry is that of all ratings, and serves any new domain.
    """

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def learn(cls, rating: np.ndarray, domain: np.ndarray, domains: pd.Index) -> Self:
        _require_variation(rating, "All the ratings")
        centre, spread = np.full((2, len(domains) + 1), [[rating.mean()], [rating.std()]])
        found = pd.Series(rating).groupby(domain).agg(["size", "mean", "std", "min", "max"])
        for d, (size, mean, sd, *extremes) in found[found["size"] >= OWN_SCALE_ROWS].iterrows():
            _require_variation(
                np.array(extremes), f"All the ratings in {domains[[d]].tolist()[0]!r}"
            )
            centre[d], spread[d] = mean, sd * np.sqrt(1 - 1 / size)
        return cls(centre, spread)

    def of(self, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre and spread of each row."""
        return self.centre.take(domain, mode="clip"), self.spread.take(domain, mode="clip")


def _require_variation(rating: np.ndarray, what: str) -> None:
    if rating.min() == rating.max():
        raise ValueError(
            f"{what} equal {rating[0]:g}, so they say nothing about taste. A log of clicks or "
            "purchases is implicit feedback: use bt.TPCF(feedback={its domain: 'implicit'})."
        )
