"""Components that emit a whole row of independent features, real or binary.

A row's log probability is Σ statistics · coefficients, so missing cells simply add nothing.
`values` hold the components' parameters by name, as arrays or as tensors; `xp` is their module.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln
from sklearn.metrics.cluster import contingency_matrix

type Values = Mapping[str, Any]


class Gaussian:
    """Standardised features with means `phi`, and variances `LEAST_VARIANCE + variance`."""

    SHAPE, SCALE, LEAST_VARIANCE = 1.0, 0.2, 0.01

    @staticmethod
    def statistics(x: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.stack([~np.isnan(x), x, x**2]))

    @classmethod
    def coefficients(cls, values: Values, xp: Any) -> list[Any]:
        mean, variance = values["phi"], cls.LEAST_VARIANCE + values["variance"]
        constant = -0.5 * (xp.log(2 * np.pi * variance) + mean**2 / variance)
        return [constant, mean / variance, -0.5 / variance]

    @classmethod
    def estimates(cls, sums: np.ndarray) -> dict[str, np.ndarray]:
        """Each component's parameters, from its rows' summed statistics."""
        n, total, squares = sums
        mean = total / (n + cls.SCALE)
        variance = (cls.SCALE + (squares - total * mean) / 2) / (cls.SHAPE + n / 2)
        return {"phi": mean, "variance": variance}

    @classmethod
    def evidence(cls, sums: np.ndarray) -> np.ndarray:
        """Their log marginal likelihood under the nearest conjugate prior."""
        shape = cls.SHAPE + sums[0] / 2
        scale = shape * cls.estimates(sums)["variance"] + cls.LEAST_VARIANCE * sums[0] / 2
        spread = gammaln(shape) - shape * np.log(scale) + cls.SHAPE * np.log(cls.SCALE)
        return (spread - (np.log1p(sums[0] / cls.SCALE) + sums[0] * np.log(2 * np.pi)) / 2).sum(
            axis=-1
        )

    @classmethod
    def draw(cls, values: Values, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sd = np.sqrt(cls.LEAST_VARIANCE + values["variance"])
        return rng.normal(values["phi"][components], sd[components])


class Bernoulli:
    """Features that are 1 with probability `phi`."""

    PRIOR = 0.5

    @staticmethod
    def statistics(x: np.ndarray) -> np.ndarray:
        return np.stack([x == 1, x == 0]).astype(float)

    @staticmethod
    def coefficients(values: Values, xp: Any) -> list[Any]:
        # A draw may round to 0 or 1.
        return [xp.log(values["phi"] + 1e-12), xp.log(1 - values["phi"] + 1e-12)]

    @classmethod
    def estimates(cls, sums: np.ndarray) -> dict[str, np.ndarray]:
        return {"phi": (sums[0] + cls.PRIOR) / (sums + cls.PRIOR).sum(axis=0)}

    @classmethod
    def evidence(cls, sums: np.ndarray) -> np.ndarray:
        return (betaln(*(sums + cls.PRIOR)) - betaln(cls.PRIOR, cls.PRIOR)).sum(axis=-1)

    @staticmethod
    def draw(values: Values, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, values["phi"][components])


EMISSIONS: dict[str, Any] = {"gaussian": Gaussian, "bernoulli": Bernoulli}


def log_chances(emission: Any, statistics: Any, values: Values, xp: Any = np) -> Any:
    """Rows × components: each row's log probability if that component emits it."""
    return sum(statistics[i] @ each.mT for i, each in enumerate(emission.coefficients(values, xp)))


def agglomerate(
    emission: Any, statistics: np.ndarray, cluster: np.ndarray, domain: np.ndarray
) -> tuple[np.ndarray, float]:
    """Join clusters of rows pair by pair; return the best partition, largest first, and its score.

    That is the evidence of its features and domains, in a Chinese restaurant.
    """

    def score(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        n, weight = sizes.sum(axis=1), sizes.shape[1] / 2
        # Γ(n) from the restaurant, times the domains' Dirichlet-multinomial.
        of_domains = (gammaln(sizes + 0.5) - gammaln(0.5)).sum(axis=1) + betaln(weight, n)
        return emission.evidence(sums) + of_domains

    cluster = np.unique(cluster, return_inverse=True)[1]
    sizes = contingency_matrix(cluster, domain)
    sums = np.eye(len(sizes))[cluster].T @ statistics
    scores, live = score(sums, sizes), np.ones(len(sizes), dtype=bool)

    def gains_with(one: int) -> np.ndarray:
        gains = score(sums + sums[:, [one]], sizes + sizes[one]) - scores - scores[one]
        return np.where(live & (np.arange(len(live)) != one), gains, -np.inf)

    gains = np.array([gains_with(one) for one in range(len(sizes))])
    best, best_score = cluster, scores.sum()
    for _ in sizes[1:]:
        one, other = np.unravel_index(gains.argmax(), gains.shape)
        scores[one] += scores[other] + gains[one, other]
        sums[:, one] += sums[:, other]
        sizes[one] += sizes[other]
        live[other], gains[other], gains[:, other] = False, -np.inf, -np.inf
        gains[one] = gains[:, one] = gains_with(int(one))
        cluster = np.where(cluster == other, one, cluster)
        if scores[live].sum() > best_score:
            best, best_score = cluster, scores[live].sum()
    return np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best], best_score
