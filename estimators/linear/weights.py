"""What follows from the draws of each domain's weights: predictors, effects and checks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.linear.labelling import most_informative
from bayes_transfer.blocks.linear.likelihood import Sample
from bayes_transfer.blocks.linear.sites import Array
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.linear.data import LinearData
from bayes_transfer.estimators.linear.fitting import DETAILS, LinearFitting
from bayes_transfer.estimators.linear.hierarchy import Hierarchy
from bayes_transfer.inference.checks import require_probability

PREDICTIVE_DRAWS = 1000
_CACHED_NUMBERS = 5e7

# From a domain's position to draws of its weights and of its log sigma.
type WeightsOf = Callable[[int], tuple[Array, Array]]


@dataclass(frozen=True)
class RowsInTasks(Rows):
    """Rows with the task of each, which a domain first seen at prediction needs."""

    task: np.ndarray


class LinearWeights(LinearFitting):
    """Only the target's weights are stored. Other domains' are drawn when they are needed."""

    def effects(self, domain: Hashable = None, prob: float = 0.9) -> pd.DataFrame:
        """A domain's coefficients in the user's units, with equal-tailed intervals.

        By default they are the target's or, if the model has no target, the population's means.
        Counts have theirs on the log scale, and classes and successes on the log-odds scale.
        """
        check_is_fitted(self)
        require_probability(prob, "prob")
        position = self._target if domain is None else self._domain_position(domain)
        hierarchy, to_effects = self._hierarchy(), self._to_effects()
        if position is None:
            weights = hierarchy.flat("w0")
            own = to_effects.to_numpy()[:, ~self._summaries.layout.borrowed].any(axis=1)
            to_effects = to_effects[~own]
        else:
            weights = self._weights_of(hierarchy)(position)[0]
        draws = weights @ to_effects.to_numpy().T
        draws[:, 0] += self._family().centre
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        table = {
            "mean": draws.mean(axis=0),
            "sd": draws.std(axis=0),
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(
            table | {"prob_positive": (draws > 0).mean(axis=0)}, index=to_effects.index
        )

    def _to_effects(self) -> pd.DataFrame:
        return self._design.to_effects()

    def _hierarchy(self, draws: Any = slice(None)) -> Hierarchy:
        """The posterior, at the chosen positions in each chain."""
        both = self.idata_["posterior"].to_dataset().assign(self.idata_[DETAILS].data_vars)
        return self._as_hierarchy(both.isel(draw=draws), self._summaries)

    def _weights_of(self, hierarchy: Hierarchy, rows: Rows | None = None) -> WeightsOf:
        """Each domain has a stream of its own, so its draws do not depend on the other rows."""

        @lru_cache(maxsize=1 + int(_CACHED_NUMBERS / hierarchy.flat("w0").size))
        def weights_of(domain: int) -> tuple[Array, Array]:
            rng = np.random.default_rng([self._seed, 2, domain])
            if domain >= len(self.domains_):
                task = rows.task[rows.domain == domain][0] if isinstance(rows, RowsInTasks) else 0
                own_sd = hierarchy.layout.own_sd()
                population = hierarchy.newcomer(task, self.borrowing != "power", own_sd, rng)
                return population.draw(rng), population.log_sigma
            if domain != self._target:
                weights = hierarchy.source_weights(domain, self._summaries, rng)
                return weights, hierarchy.population(domain).log_sigma
            weights = hierarchy.flat("w_target")
            has_sigma = "sigma_target" in hierarchy.draws
            return weights, np.log(hierarchy.flat("sigma_target")) if has_sigma else 0 * weights[
                :, 0
            ]

        return weights_of

    def _predictive_weights(self, rows: Rows) -> WeightsOf:
        sizes = self.idata_["posterior"].sizes
        step = max(1, sizes["chain"] * sizes["draw"] // PREDICTIVE_DRAWS)
        return self._weights_of(self._hierarchy(slice(None, None, step)), rows)

    def _new_rows(self, X: Any, y: Any = None, domains: Any = None) -> Rows:
        rows, places = super()._new_rows(X, y, domains), self._split_input(X, None, domains)[2]
        if self.tasks is None or places is None or rows.domain.max() < len(self.domains_):
            return rows
        return RowsInTasks(rows.X, rows.y, rows.domain, self._task_positions(pd.Index(places)))

    def _rows_to_label(self, rows: Rows, n: int) -> np.ndarray:
        sample, weights_of = self._sample(rows), self._predictive_weights(rows)
        worth, found = [], []
        for domain, chosen in rows_by_domain(rows.domain).items():
            best, gains = most_informative(self._family(), sample[chosen], *weights_of(domain), n)
            found.append(chosen[best])
            worth.append(np.minimum.accumulate(gains * len(chosen)))
        return np.concatenate(found)[np.argsort(-np.concatenate(worth), kind="stable")[:n]]

    def _observed(self, data: LinearData) -> np.ndarray:
        return data.rows.y[data.labelled, 0]

    def _log_likelihood(self, data: LinearData, draws: xr.Dataset) -> np.ndarray:
        rows, weights_of = (
            data.rows[data.labelled],
            self._weights_of(self._hierarchy(draws["draw"].to_numpy())),
        )
        eta, sigma = predictors(rows, data.domain[data.labelled], weights_of)
        return _by_chain(data.family.log_likelihood(rows.y, rows.size, eta, sigma), draws)

    def _replicate(
        self, data: LinearData, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        weights_of = self._weights_of(self._hierarchy(draws["draw"].to_numpy()))
        return _by_chain(_outcomes(data, weights_of, rng), draws)

    def _replicate_prior(
        self, data: LinearData, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        hierarchy = self._as_hierarchy(draws, data)

        def weights_of(domain: int) -> tuple[Array, Array]:
            chance = (
                self._robust_weight()
                if domain == data.target
                else data.members.may_leave[domain] * hierarchy.flat("outlier_share")
            )
            return hierarchy.prior_weights(domain, chance, rng), hierarchy.population(
                domain
            ).log_sigma

        return _by_chain(_outcomes(data, weights_of, rng), draws)

    def _resimulate(
        self, data: LinearData, draw: xr.Dataset, rng: np.random.Generator
    ) -> LinearData:
        y = data.rows.y.copy()
        y[data.labelled, 0] = self._replicate_prior(data, draw, rng)[0, 0]
        return replace(data, rows=replace(data.rows, y=y))


def predictors(sample: Sample, domain: Array, weights_of: WeightsOf) -> tuple[Array, Array]:
    """Draws × rows × outputs of the linear predictor, and draws × rows × 1 of sigma."""
    etas, sigmas, order = [], [], []
    for each, chosen in rows_by_domain(domain).items():
        weights, log_sigma = weights_of(each)
        etas.append(sample[chosen].predictors(weights))
        sigmas.append(np.repeat(np.exp(log_sigma)[:, None, None], len(chosen), axis=1))
        order.append(chosen)
    back = np.argsort(np.concatenate(order))
    return np.concatenate(etas, axis=1)[:, back], np.concatenate(sigmas, axis=1)[:, back]


def _outcomes(data: LinearData, weights_of: WeightsOf, rng: np.random.Generator) -> Array:
    rows = data.rows[data.labelled]
    return data.family.draw(
        rows.size, *predictors(rows, data.domain[data.labelled], weights_of), rng
    )


def _by_chain(values: Array, draws: xr.Dataset) -> Array:
    return values.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
