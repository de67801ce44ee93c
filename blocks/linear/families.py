"""Outcome distributions, as functions of a linear predictor.

`eta` is (..., rows, outputs), with one output for all but the softmax. The outcome `y` and its
`size` (trials or exposure) are (rows, 1), and the dispersion `sigma` broadcasts against `eta`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, logit, xlogy

from bayes_transfer.blocks.fast_doubles import exp
from bayes_transfer.blocks.kernels import kernel
from bayes_transfer.blocks.spread import Spread

type Array = np.ndarray
type Distribution = tuple[Any, dict[str, Any]]

_LARGEST_LOG_RATE = 40.0


@dataclass(frozen=True)
class Family:
    """`centre` is added to every predictor, and `unit` is the size of a large change in one."""

    centre: float = 0.0
    unit: float = 1.0
    outputs: int = 1

    has_sigma: ClassVar[bool] = False
    # Whether the predictor is in the outcome's units, rather than a log or a logit.
    identity_link: ClassVar[bool] = False
    # Whether sufficient statistics hold all that the rows say.
    conjugate: ClassVar[bool] = False

    @classmethod
    def learn(cls, y: Array, size: Array) -> Self:
        return cls(float(cls().level(y.sum(), size.sum())))

    @property
    def mirror(self) -> float:
        """The predictor that reversing the outcome would leave as it is."""
        return 0.0

    def level(self, total: Array, size: Array) -> Array:
        """The constant predictor that roughly fits rows with these sums."""
        raise NotImplementedError

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        """(..., rows, 1) log densities."""
        raise NotImplementedError

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        """The gradient in `eta`, and a non-negative curvature of (..., rows, outputs, outputs)."""
        raise NotImplementedError

    def information(self, size: Array, eta: Array, sigma: Array) -> Array:
        """The curvature to expect of a row whose outcome is not known."""
        family, parameters = self.distribution(size, eta, sigma)
        return self.derivatives(family.mean(**parameters), size, eta, sigma)[1]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        """A SciPy family and its parameters, for a predictor of one output."""
        raise NotImplementedError

    def mean_chances(self, eta: Array) -> Array:
        """Rows × classes, from draws × rows × outputs, in the families of classes."""
        raise NotImplementedError

    def draw(self, size: Array, eta: Array, sigma: Array, rng: np.random.Generator) -> Array:
        """(..., rows, 1) outcomes."""
        family, parameters = self.distribution(size, eta, sigma)
        return family.rvs(**parameters, size=eta.shape, random_state=rng)


class Normal(Family):
    has_sigma = identity_link = conjugate = True
    # The variance of an outcome when sigma is 1.
    noise: ClassVar[float] = 1.0

    @classmethod
    def learn(cls, y: Array, size: Array) -> Self:
        return cls.of(Spread.of(y))

    @classmethod
    def of(cls, y: Spread) -> Self:
        if not y.varies:
            return cls(y.centre, abs(y.centre) or 1.0)
        # A few outcomes may lie close together by chance, so their sd is taken generously.
        n = y.count
        return cls(y.centre, float(y.sd * np.sqrt(n / (n - 1)) * (n + 1) / (n - 1)))

    def level(self, total: Array, size: Array) -> Array:
        return total / np.maximum(size, 1)

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        return -0.5 * ((y - self.centre - eta) / sigma) ** 2 - np.log(np.sqrt(2 * np.pi) * sigma)

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        score = (y - self.centre - eta) / sigma**2
        return score, np.broadcast_to(sigma**-2.0, score.shape)[..., None]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        return stats.norm, {"loc": self.centre + eta, "scale": sigma}


class StudentT(Normal):
    df: ClassVar[float] = 4.0
    noise, conjugate = df / (df - 2), False

    @classmethod
    def learn(cls, y: Array, size: Array) -> Self:
        # A wild value must not set the scale of the priors.
        return super().learn(np.clip(y, *np.quantile(y, [0.025, 0.975])), size)

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        square = ((y - self.centre - eta) / sigma) ** 2
        peak = -betaln(self.df / 2, 0.5) - np.log(np.sqrt(self.df) * sigma)
        return peak - (self.df + 1) / 2 * np.log1p(square / self.df)

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        residual = y - self.centre - eta
        weight = (self.df + 1) / (self.df * sigma**2 + residual**2)
        # The true curvature is negative in the tails. This one has the same expectation.
        return weight * residual, (weight * (self.df + 1) / (self.df + 3))[..., None]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        return stats.t, {"df": self.df, "loc": self.centre + eta, "scale": sigma}


class Poisson(Family):
    def level(self, total: Array, size: Array) -> Array:
        return np.log((total + 0.5) / np.where(size > 0, size, 1))

    def mean(self, size: Array, eta: Array) -> Array:
        return np.minimum(size * np.exp(np.minimum(self.centre + eta, _LARGEST_LOG_RATE)), 1e15)

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        return y * (self.centre + eta) - self.mean(size, eta) + (xlogy(y, size) - gammaln(y + 1))

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        mean = self.mean(size, eta)
        return y - mean, mean[..., None]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        return stats.poisson, {"mu": self.mean(size, eta)}


class NegativeBinomial(Poisson):
    """The variance is mean + (sigma mean)²."""

    has_sigma = True

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        mean, shape = self.mean(size, eta), self._shape(sigma)
        ways = -betaln(shape, y + 1) - np.log(shape + y)
        return ways + xlogy(y, mean / (mean + shape)) - shape * np.log1p(mean / shape)

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        mean, shape = self.mean(size, eta), self._shape(sigma)
        share = shape / (mean + shape)
        return (y - mean) * share, ((y + shape) * share * mean / (mean + shape))[..., None]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        shape = self._shape(sigma)
        return stats.nbinom, {"n": shape, "p": shape / (shape + self.mean(size, eta))}

    def _shape(self, sigma: Array) -> Array:
        return np.maximum(sigma, 1e-4) ** -2.0


class Binomial(Family):
    @classmethod
    def learn(cls, y: Array, size: Array) -> Self:
        return cls(super().learn(y, size).centre, unit=2.0)

    @property
    def mirror(self) -> float:
        return -self.centre

    def level(self, total: Array, size: Array) -> Array:
        return logit((total + 1) / (size + 2))

    def log_likelihood(self, y: Array, size: Array, eta: Array, sigma: Array) -> Array:
        log_odds = self.centre + eta
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        ways = -np.log1p(size) - betaln(y + 1, size - y + 1) if (size > 1).any() else 0
        return y * log_odds - size * softplus + ways

    def derivatives(self, y: Array, size: Array, eta: Array, sigma: Array) -> tuple[Array, Array]:
        chance = 1 / (1 + np.exp(np.minimum(-self.centre - eta, 700)))
        return y - size * chance, (size * np.maximum(chance * (1 - chance), 1e-9))[..., None]

    def distribution(self, size: Array, eta: Array, sigma: Array) -> Distribution:
        return stats.binom, {"n": size.astype(np.int64), "p": expit(self.centre + eta)}

    def mean_chances(self, eta: Array) -> Array:
        return _mean_chances(np.ascontiguousarray(eta[..., 0].T), float(self.centre))


@kernel(fastmath={"reassoc", "contract"})
def _mean_chances(eta: Array, centre: float) -> Array:
    """Rows × (failure, success), from rows × draws."""
    found = np.empty((len(eta), 2))
    for i in range(len(eta)):
        failure = success = 0.0
        for j in range(eta.shape[1]):
            against = exp(min(-centre - eta[i, j], 700.0))
            chance = 1 / (1 + against)
            # Not 1 - chance, which would lose a small probability to rounding.
            failure, success = failure + against * chance, success + chance
        found[i, 0], found[i, 1] = failure / eta.shape[1], success / eta.shape[1]
    return found


FAMILIES: dict[str, type[Family]] = {
    "normal": Normal,
    "student_t": StudentT,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "binomial": Binomial,
}
