"""Each row's predictive distribution: the equal mixture of its distributions under the draws."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from bayes_transfer.blocks import bell_mixtures, count_mixtures
from bayes_transfer.blocks.mixture_search import Mixtures

# A SciPy family, and its parameters by name, each broadcasting to draws × rows.
type Outcomes = tuple[Any, dict[str, np.ndarray]]

# Where a row's counts range further than this, a search is quicker than adding up their chances.
_MOST_STEPS = {stats.poisson: 10_000, stats.binom: 10_000, stats.nbinom: 1000}
# SciPy takes several times longer over checking its arguments than over these.
_MEANS: dict[Any, Callable[..., np.ndarray]] = {
    stats.norm: lambda loc, scale: loc,
    stats.poisson: lambda mu: mu,
    stats.nbinom: lambda n, p: n * (1 - p) / p,
    stats.binom: lambda n, p: n * p,
}
_VARIANCES: dict[Any, Callable[..., np.ndarray]] = {
    stats.norm: lambda loc, scale: scale**2,
    stats.poisson: lambda mu: mu,
    stats.nbinom: lambda n, p: n * (1 - p) / p**2,
    stats.binom: lambda n, p: n * p * (1 - p),
}


def shape_of(outcomes: Outcomes) -> tuple[int, ...]:
    return np.broadcast_shapes(*map(np.shape, outcomes[1].values()))


def moments(outcomes: Outcomes, with_sd: bool) -> np.ndarray:
    """Rows × 1 of the mean, or rows × 2 with the sd."""
    family, parameters = outcomes
    means = _MEANS.get(family, family.mean)(**parameters)
    if not with_sd:
        return means.mean(axis=0)[:, None]
    variances = _VARIANCES.get(family, family.var)(**parameters)
    variance = np.broadcast_to(variances, means.shape).mean(axis=0) + means.var(axis=0)
    return np.column_stack([means.mean(axis=0), np.sqrt(variance)])


def log_density_by_draw(outcomes: Outcomes, y: np.ndarray) -> np.ndarray:
    """Draws × rows: the log density of `y`, or its log probability if it is discrete."""
    family, parameters = outcomes
    if family is stats.norm:
        loc, scale = parameters["loc"], parameters["scale"]
        return np.square(y - loc) * (-0.5 / scale**2) - np.log(np.sqrt(2 * np.pi) * scale)
    density = family.logpmf if isinstance(family, stats.rv_discrete) else family.logpdf
    return density(y, **parameters)


def log_density(outcomes: Outcomes, y: np.ndarray) -> np.ndarray:
    if bells := _as_bells(outcomes):
        return bell_mixtures.log_density(y, *bells)
    by_draw = log_density_by_draw(outcomes, y)
    top = by_draw.max(axis=0).clip(*np.finfo(float).max * np.array([-1, 1]))
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(by_draw - top).mean(axis=0))


def quantiles(outcomes: Outcomes, levels: Sequence[float]) -> np.ndarray:
    """Rows × levels, which must rise."""
    if bells := _as_bells(outcomes):
        return bell_mixtures.quantiles(levels, *bells)
    (family, parameters), shape = outcomes, shape_of(outcomes)
    if hasattr(family, "quantiles"):
        return family.quantiles(levels, **parameters)
    full = {name: np.broadcast_to(value, shape) for name, value in parameters.items()}
    general, found = Mixtures(family, full), np.full((shape[1], len(levels)), np.nan)
    if family in _MOST_STEPS:
        mean, variance = _MEANS[family](**full), _VARIANCES[family](**full)
        log_chance = partial(general.by_draw, "logpmf")
        found = count_mixtures.quantiles(levels, mean, variance, log_chance, _MOST_STEPS[family])
    for column, level in zip(found.T, levels, strict=True):
        if len(rows := np.flatnonzero(np.isnan(column))):
            column[rows] = general.quantile(level, rows)
    return found


def _as_bells(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, bool] | None:
    family, parameters = outcomes
    heavy = family is stats.t and bool(np.all(parameters["df"] == bell_mixtures.DEGREES))
    return (
        (parameters["loc"], parameters["scale"], heavy) if heavy or family is stats.norm else None
    )
