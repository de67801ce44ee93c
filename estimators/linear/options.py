"""The linear models' options: checked, and turned into a layout of weights and domains."""

from collections.abc import Collection, Hashable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.spread import steady
from bayes_transfer.datasets.splitting import closest
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.identifiers import learn_names, positions
from bayes_transfer.estimators.linear.data import OutcomeTotals
from bayes_transfer.estimators.linear.design import INTERCEPT, Design
from bayes_transfer.estimators.tabular import TabularPredictor
from bayes_transfer.inference.checks import Share, require_share
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.priors import as_distribution

MAX_WEIGHTS, MAX_WEIGHTS_WITH_MATRIX = 2000, 60
# Among fewer sources than this, there is no telling which is the odd one out.
FEWEST_WITH_OUTLIERS = 4
_DEFAULT_POWER = 0.5


def _require_tasks(value: Any, name: str) -> None:
    if value is not None and not isinstance(value, Mapping | pd.Series):
        raise TypeError(f"{name} must be a dict from domain to task, not {value!r}.")


class LinearOptions(TabularPredictor):
    """How a linear model borrows.

    Parameters
    ----------
    borrowing
        "robust" (a hierarchy that any domain may leave), "hierarchy", "power" or "commensurate".
    robust_weight
        Under "robust", the prior probability that the target does not follow the population.
    source_weight
        The power, from 0 to 1, to which the sources' likelihood is raised; or a dict of them by
        source. By default 0.5 under "power", and otherwise 1.
    tasks
        A dict from each domain to its task. Domains then scatter around their task's weights.
    covariance
        How slopes scatter over domains: "scalar" (all alike), "diag" or "full".
    no_borrow
        Columns, such as a treatment, whose effect each domain must learn for itself.
    """

    borrowing: Literal["robust", "hierarchy", "power", "commensurate"] = "robust"
    robust_weight: Share = 0.25
    source_weight: float | Mapping[Hashable, float] | None = None
    tasks: Annotated[Mapping[Hashable, Hashable] | None, _require_tasks] = None
    covariance: Literal["scalar", "diag", "full"] = "scalar"
    no_borrow: Collection[Hashable] | str | None = None

    def _check_size(self, weights: int, n_rows: int, outputs: int) -> None:
        remedy = "Drop or group columns, or reduce them first with sklearn's TruncatedSVD."
        limit = MAX_WEIGHTS if self.covariance == "scalar" else MAX_WEIGHTS_WITH_MATRIX
        if weights > limit:
            raise ValueError(
                f"These columns and levels need {weights:,} weights; with covariance="
                f"{self.covariance!r} the limit is {limit:,}. {remedy}"
            )
        rows = f"{n_rows:,} rows in " if n_rows else ""
        matrices = 16 * (len(self.domains_) + 20) * weights**2
        require_memory(
            8 * (matrices + n_rows * (3 * weights / outputs + 8)),
            f"{rows}{len(self.domains_):,} domains with {weights:,} weights",
            remedy,
        )

    def _unborrowed(self, schema: Schema) -> list[Hashable]:
        columns = pd.Index([column.name for column in schema.columns], dtype=object)
        named: Any = self.no_borrow if self.no_borrow is not None else []
        names = list(named) if pd.api.types.is_list_like(named) else [named]
        for name in names:
            if name not in columns:
                raise ValueError(
                    f"no_borrow names {name!r}, which is not a feature. The closest features are "
                    f"{closest(name, columns)}."
                )
        return names

    def _coefficient_priors(self, design: Design) -> dict[Any, tuple[float, float]]:
        """The mean and sd that the user gave the intercept or a column."""
        names = [INTERCEPT, *(column.name for column in design.schema.columns)]
        given = (self.priors or {}).items()
        return {name: _normal_parameters(prior, name) for name, prior in given if name in names}

    def _learn_layout(self, design: Design, family: Family, variances: np.ndarray) -> Layout:
        """`variances` are those of the design's columns."""
        intercept = np.arange(len(variances)) == 0
        borrowed = ~design.among(self._unborrowed(design.schema))
        mean, sd = np.zeros(len(variances)), np.full(len(variances), np.nan)
        for name, (location, scale) in self._coefficient_priors(design).items():
            if family.outputs > 1:
                raise ValueError(f"A prior on {name!r} has no meaning with more than two classes.")
            chosen = intercept if name == INTERCEPT else design.among([name], with_missing=False)
            mean[chosen] = (location - family.centre * intercept[chosen]) * design.scales[chosen]
            sd[chosen] = scale * design.scales[chosen]
        signal = np.sqrt(max(1, variances[borrowed].sum()))
        slope_unit = family.unit / steady(signal, signal)
        intercept, borrowed, mean, sd = (
            np.repeat(each, family.outputs) for each in (intercept, borrowed, mean, sd)
        )
        return Layout(intercept, borrowed, mean, sd, family.unit, slope_unit)

    def _membership(self, layout: Layout, totals: OutcomeTotals, family: Family) -> Membership:
        is_target = np.arange(len(totals)) == self._target
        task, n_tasks = self._task_positions(self.domains_), len(self._task_names())
        power = np.where(is_target, 1, self._source_weights())
        heard = (totals.rows * power > 0) & ~is_target
        if self.borrowing in ("power", "commensurate") and self._target is None:
            raise ValueError(
                f"borrowing={self.borrowing!r} lends to one domain, so it needs a target."
            )
        scatters = {"power": False, "commensurate": is_target}.get(self.borrowing, True)
        peers = np.bincount(task[heard], minlength=n_tasks)[task]
        outliers = (self._robust_weight() > 0) & heard & (peers >= FEWEST_WITH_OUTLIERS)
        return Membership(
            task=task,
            n_tasks=n_tasks,
            scatters=np.broadcast_to(scatters, len(task)) & totals.rows[~is_target].any(),
            may_leave=outliers,
            power=power,
            own_sd=layout.own_sd(reach=totals.reach(family)),
        )

    def _robust_weight(self) -> float:
        return self.robust_weight if self.borrowing == "robust" else 0.0

    def _source_weights(self) -> np.ndarray:
        default = _DEFAULT_POWER if self.borrowing == "power" else 1.0
        weights, given = np.full(len(self.domains_), default), self.source_weight
        if isinstance(given, Mapping):
            for name, weight in given.items():
                weights[self._domain_position(name)] = require_share(weight, "source_weight")
        elif given is not None:
            weights[:] = require_share(given, "source_weight")
        return weights

    def _task_names(self) -> pd.Index:
        if self.tasks is None:
            return pd.Index(["all"])
        return learn_names(pd.Series(list(dict(self.tasks).values())), "tasks")

    def _task_positions(self, domains: pd.Index) -> np.ndarray:
        if self.tasks is None:
            return np.zeros(len(domains), dtype=np.intp)
        tasks = pd.Series(list(map(dict(self.tasks).get, domains)), dtype=object)
        if tasks.isna().any():
            raise ValueError(
                f"tasks gives no task for the domain {domains.tolist()[tasks.isna().argmax()]!r}."
            )
        return positions(self._task_names(), tasks, "tasks")


def _normal_parameters(prior: Any, name: Hashable) -> tuple[float, float]:
    node = as_distribution(prior, str(name)).owner
    values = [each.eval(mode="FAST_COMPILE") for each in node.op.dist_params(node)]
    if node.op.name != "normal" or any(value.size != 1 for value in values) or values[1] <= 0:
        raise ValueError(
            f"The prior for {name!r} must be one normal distribution, such as preliz.Normal(0, 2), "
            "because coefficients are integrated out."
        )
    return values[0].item(), values[1].item()
