"""What follows from the draws of each domain's weights: predictors, effects and checks."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.linear.labelling import most_informative
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.sites import Array
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows, counting_from
from bayes_transfer.estimators.linear.data import LinearData
from bayes_transfer.estimators.linear.fitting import DETAILS, LinearFitting
from bayes_transfer.estimators.linear.hierarchy import Hierarchy
from bayes_transfer.estimators.tabular import rows_at_once
from bayes_transfer.inference.checks import require_probability

PREDICTIVE_DRAWS = 1000
# With the draws, this many predictors stay in the processor's cache.
_PREDICTORS_PER_BATCH = 64

# From a domain's position to draws of its weights and of its log sigma.
type WeightsOf = Callable[[int], tuple[Array, Array]]


@dataclass(frozen=True)
class RowsInTasks(Rows):
    """Rows with the task of each domain, which one first seen at prediction needs."""

    tasks: dict[int, int]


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
            weights = hierarchy.draws["w0"]
            own = to_effects.to_numpy()[:, ~self._summaries.layout.borrowed].any(axis=1)
            to_effects = to_effects[~own]
        else:
            weights = self._weights(hierarchy, position)[0]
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

    def _fit_encoded(self, data: LinearData) -> None:
        super()._fit_encoded(data)
        # scikit-learn lets no prediction add an attribute.
        self._remembered, self._thinned_hierarchy  # noqa: B018

    def _to_effects(self) -> pd.DataFrame:
        return self._design.to_effects()

    def _hierarchy(self, draws: Any = slice(None)) -> Hierarchy:
        """The posterior, at the chosen positions in each chain."""
        both = self._posterior.assign(self.idata_[DETAILS].data_vars)
        return self._as_hierarchy(both.isel(draw=draws), self._summaries)

    def _weights(self, hierarchy: Hierarchy, domain: int, task: int = 0) -> tuple[Array, Array]:
        """Draws of a domain's weights and log sigma. Only a new domain needs its `task`."""
        # Each domain has a stream of its own, so its draws do not depend on the other rows.
        rng, draws = np.random.default_rng([self._seed, 2, domain]), hierarchy.draws
        if domain >= len(self.domains_):
            own_sd = hierarchy.layout.own_sd()
            population = hierarchy.newcomer(task, self.borrowing != "power", own_sd, rng)
            return population.draw(rng), population.log_sigma
        if domain != self._target:
            weights = hierarchy.source_weights(domain, self._summaries, rng)
            return weights, hierarchy.population(domain).log_sigma
        return draws["w_target"], np.log(draws.get("sigma_target", np.ones(len(draws["w0"]))))

    @cached_property
    def _thinned_hierarchy(self) -> Hierarchy:
        sizes = self.idata_["posterior"].sizes
        step = max(1, sizes["chain"] * sizes["draw"] // PREDICTIVE_DRAWS)
        return self._hierarchy(slice(None, None, step))

    def _predictive_weights(self, domain: int, rows: Rows) -> tuple[Array, Array]:
        task = rows.tasks[domain] if isinstance(rows, RowsInTasks) else 0
        return self._memo(self._thinned_weights, domain, task)

    def _thinned_weights(self, domain: int, task: int) -> tuple[Array, Array]:
        return self._weights(self._thinned_hierarchy, domain, task)

    def _rows_at_once(self) -> int:
        return rows_at_once(len(self._design.scales))

    def _by_domain(self, rows: Rows) -> Iterator[tuple[Array, Sample, Array, Array]]:
        """Some rows of one domain at a time: their positions, design, weights and log sigma."""
        for block in gen_batches(len(rows), self._rows_at_once()):
            with counting_from(block.start):
                sample = self._sample(rows[block])
            for domain, chosen in rows_by_domain(rows.domain[block]).items():
                yield block.start + chosen, sample[chosen], *self._predictive_weights(domain, rows)

    def _predictor_batches(self, rows: Rows) -> Iterator[tuple[Array, Array, Array, Array]]:
        """A few rows at a time: their positions, sizes, draws × rows × outputs, and sigma."""
        for positions, sample, weights, log_sigma in self._by_domain(rows):
            sigma = np.exp(log_sigma)[:, None]
            for start in range(0, len(sample), _PREDICTORS_PER_BATCH):
                batch = slice(start, start + _PREDICTORS_PER_BATCH)
                some = sample[batch]
                yield positions[batch], some.size[:, 0], some.predictors(weights), sigma

    def _new_rows(self, X: Any, y: Any = None, domains: Any = None) -> Rows:
        rows = super()._new_rows(X, y, domains)
        if self.tasks is None or rows.domain.max() < len(self.domains_):
            return rows
        found, first = np.unique(rows.domain, return_index=True)
        tasks = self._task_positions(pd.Index(self._split_input(X, None, domains)[2])[first])
        return RowsInTasks(rows.X, rows.y, rows.domain, dict(zip(found, tasks, strict=True)))

    def _rows_to_label(self, rows: Rows, n: int) -> np.ndarray:
        sample, worth, found = self._sample(rows), [], []
        for domain, chosen in rows_by_domain(rows.domain).items():
            draws = self._predictive_weights(domain, rows)
            best, gains = most_informative(self._family(), sample[chosen], *draws, n)
            found.append(chosen[best])
            worth.append(np.minimum.accumulate(gains * len(chosen)))
        return np.concatenate(found)[np.argsort(-np.concatenate(worth), kind="stable")[:n]]

    def _observed(self, data: LinearData) -> np.ndarray:
        return data.rows.y[data.labelled, 0]

    def _log_likelihood(self, data: LinearData, draws: xr.Dataset) -> np.ndarray:
        rows, eta, sigma = _predictors(data, self._posterior_weights(draws))
        return _by_chain(data.family.log_likelihood(rows.y, rows.size, eta, sigma), draws)

    def _replicate(
        self, data: LinearData, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        rows, eta, sigma = _predictors(data, self._posterior_weights(draws))
        return _by_chain(data.family.draw(rows.size, eta, sigma, rng), draws)

    def _replicate_prior(
        self, data: LinearData, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        hierarchy = self._as_hierarchy(draws, data)

        def weights_of(domain: int) -> tuple[Array, Array]:
            leaves = data.members.may_leave[domain] * hierarchy.draws["outlier_share"]
            chance = self._robust_weight() if domain == data.target else leaves
            weights = hierarchy.prior_weights(domain, chance, rng)
            return weights, hierarchy.population(domain).log_sigma

        rows, eta, sigma = _predictors(data, weights_of)
        return _by_chain(data.family.draw(rows.size, eta, sigma, rng), draws)

    def _resimulate(
        self, data: LinearData, draw: xr.Dataset, rng: np.random.Generator
    ) -> LinearData:
        y = data.rows.y.copy()
        y[data.labelled, 0] = self._replicate_prior(data, draw, rng)[0, 0]
        return data.with_outcomes(y)

    def _posterior_weights(self, draws: xr.Dataset) -> WeightsOf:
        return partial(self._weights, self._hierarchy(draws["draw"].to_numpy()))


def _predictors(data: LinearData, weights_of: WeightsOf) -> tuple[Sample, Array, Array]:
    """The labelled rows, draws × rows × outputs of their predictor, and × 1 of their sigma."""
    rows, etas, sigmas, order = data.rows[data.labelled], [], [], []
    for domain, chosen in rows_by_domain(data.domain[data.labelled]).items():
        weights, log_sigma = weights_of(domain)
        etas.append(rows[chosen].predictors(weights))
        sigmas.append(np.repeat(np.exp(log_sigma)[:, None, None], len(chosen), axis=1))
        order.append(chosen)
    back = np.argsort(np.concatenate(order))
    return rows, np.concatenate(etas, axis=1)[:, back], np.concatenate(sigmas, axis=1)[:, back]


def _by_chain(values: Array, draws: xr.Dataset) -> Array:
    return values.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
