"""One domain's Gaussian under each posterior draw, and what the draws together say of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_transfer.blocks.low_rank_gaussian import Conditional, condition
from bayes_transfer.blocks.masked_factors import condition_masked
from bayes_transfer.estimators.factors.moments import Units
from bayes_transfer.inference.draws import log_mean_exp


@dataclass(frozen=True)
class FactorDraws:
    """Rows are mean + (scale ⊙ z)·direction + noise, for z ~ Normal(0, I). Draws come first.

    Attributes
    ----------
    mean, mean_doubt
        The mean is itself Gaussian, around `mean`, with `mean_doubt` times a row's covariance.
    direction, scale, noise
        Factors × features, each factor's sd, and each feature's noise variance.
    """

    mean: np.ndarray
    mean_doubt: np.ndarray
    direction: np.ndarray
    scale: np.ndarray
    noise: np.ndarray

    def in_units(self, units: Units) -> Self:
        """From standardised columns to the user's."""
        return replace(
            self,
            mean=units.centre + self.mean * units.scale,
            direction=self.direction * (units.scale * units.varies),
            noise=self.noise * units.scale**2,
        )

    def with_drawn_mean(self, rng: np.random.Generator) -> Self:
        """Given its mean, a domain's rows are independent."""
        error = np.sqrt(self.mean_doubt)[:, None] * self._deviations(1, rng)[:, 0]
        return replace(self, mean=self.mean + error, mean_doubt=np.zeros(len(error)))

    def sample(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × features."""
        return self.with_drawn_mean(rng).mean[:, None] + self._deviations(n_rows, rng)

    def log_likelihood(self, values: np.ndarray) -> np.ndarray:
        """Draws × rows."""
        return np.array([given.log_density for _, _, given in self._conditioned(values)])

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return log_mean_exp(given.log_density for _, _, given in self._conditioned(values))

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Rows × factors: the expected multiples of `direction`."""
        total = np.zeros((len(values), self.scale.shape[1]))
        for _, scores, _ in self._conditioned(values):
            total += scores
        return total / len(self.mean)

    def fill(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictive mean and sd of each NaN cell. Other cells keep their value, with sd 0."""
        filled, sd = values.copy(), np.zeros_like(values)
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        row, feature = np.nonzero(np.isnan(values[incomplete]))
        cells = row * values.shape[1] + feature
        # Sums are taken about the mean, where squaring loses no precision.
        origin = self.mean.mean(axis=0)
        total, squares = np.zeros((2, len(cells)))
        for draw, scores, given in self._conditioned(values[incomplete]):
            guess = (scores @ self.direction[draw] + (self.mean[draw] - origin)).take(cells)
            total += guess
            squares += guess**2 + given.variance.take(cells)
        average = total / len(self.mean)
        filled[incomplete[row], feature] = origin[feature] + average
        sd[incomplete[row], feature] = np.sqrt(squares / len(self.mean) - average**2)
        return filled, sd

    def _conditioned(self, values: np.ndarray) -> Iterator[tuple[int, np.ndarray, Conditional]]:
        """Each draw's number, each row's multiples of `direction`, and all that it implies."""
        for draw, widening in enumerate(1 + self.mean_doubt):
            scale = np.sqrt(widening) * self.scale[draw]
            given = self._condition(
                draw,
                scale[:, None] * self.direction[draw],
                widening * self.noise[draw],
                values - self.mean[draw],
            )
            yield draw, given.scores * scale, given

    def _condition(
        self, draw: int, loadings: np.ndarray, noise: np.ndarray, centred: np.ndarray
    ) -> Conditional:
        return condition(loadings, noise, centred)

    def _deviations(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        n_draws, n_features = self.noise.shape
        scores = self._random_scores(n_rows, rng)
        noise = rng.normal(0, np.sqrt(self.noise)[:, None], (n_draws, n_rows, n_features))
        return scores @ self.direction + noise

    def _random_scores(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        n_draws, n_factors = self.scale.shape
        return rng.normal(0, self.scale[:, None], (n_draws, n_rows, n_factors))


@dataclass(frozen=True)
class MaskedDraws(FactorDraws):
    """Each row has each factor with probability `rate`. `scale` is its sd over all rows."""

    rate: np.ndarray

    def _condition(
        self, draw: int, loadings: np.ndarray, noise: np.ndarray, centred: np.ndarray
    ) -> Conditional:
        when_on = self.rate[draw] ** -0.5
        given = condition_masked(when_on[:, None] * loadings, self.rate[draw], noise, centred)
        return given._replace(scores=given.scores * when_on)

    def _random_scores(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        scores, rate = super()._random_scores(n_rows, rng), self.rate[:, None]
        return scores * (rng.random(scores.shape) < rate) / np.sqrt(rate)
