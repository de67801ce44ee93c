"""Fitting in two stages: the sources together, and then the target with their posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import sparse

from bayes_transfer.blocks.mixtures import Outcomes, log_density_by_draw
from bayes_transfer.estimators.arviz_groups import thinned
from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows, counting_from
from bayes_transfer.estimators.handover.evidence import mode_near
from bayes_transfer.estimators.handover.outcomes import outcomes
from bayes_transfer.estimators.linear.design import Design, Tally
from bayes_transfer.estimators.regressor import Regressor
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.tabular import TabularPredictor
from bayes_transfer.inference.draws import as_dataset
from bayes_transfer.inference.handover import WEIGHT, Handover, require_one_mode, require_weight
from bayes_transfer.inference.priors import describe_priors, with_priors
from bayes_transfer.inference.settings import ADVI, NUTS, Settings
from bayes_transfer.inference.turns import in_turn

storable(Handover)
PREDICTIVE_DRAWS = 1000
MOST_SOURCES_JUDGED = 100
_MOST_CELLS_FOR_NUTS = 500_000


@dataclass(frozen=True)
class Inputs:
    """What the model's function takes, with each row's domain. `y` is NaN if unlabelled."""

    X: pd.DataFrame
    y: np.ndarray
    domain: np.ndarray

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.X.iloc[rows].reset_index(drop=True), self.y[rows], self.domain[rows])

    def __len__(self) -> int:
        return len(self.y)

    @property
    def labelled(self) -> Self:
        return self[~np.isnan(self.y)]


class Stages(Regressor, TabularPredictor):
    """Base of the estimator that wraps a model.

    Parameters
    ----------
    model
        A function from a frame of features and an array of outcomes to a `pm.Model` with one
        observed variable. By default a linear regression.
    source_weight
        Above 0 and at most 1: the share of the sources' information to keep. "auto" learns it.
    """

    model: Callable[[pd.DataFrame, np.ndarray], pm.Model] | None = None
    source_weight: Annotated[float | str, require_weight] = "auto"

    def _encode(self, rows: Rows) -> Inputs:
        if self.model is not None and not callable(self.model):
            raise TypeError(f"model must be a function (X, y) -> pm.Model, not {self.model!r}.")
        y = self._outcome(rows)
        if np.isnan(y).all():
            raise ValueError("y has no labelled rows.")
        sources = ~np.isnan(y) & (rows.domain != self._target)
        typical = sources if sources.any() else ~np.isnan(y)
        self._design, self._units = None, (y[typical].mean(), y[typical].std() or 1.0)
        if self.model is None:
            schema = Schema.learn(table := _as_frame(rows.X))
            cells = schema.read(table)
            usual, others = (Tally.of(schema, cells, each) for each in (typical, ~typical))
            self._design = Design.learn(schema, usual, usual + others, (), table.columns)
        self._lent: Handover | None = None
        self._lent_weight = self.source_weight
        # Draws for the sources together, and one "draw" for each source alone.
        self._pooled: Any = None
        self._source_modes: Any = None
        return self._read(rows, y)

    def _encode_more(self, rows: Rows) -> Inputs:
        if self._target is not None and (rows.domain != self._target).any():
            raise ValueError(
                "update hands the posterior on to the target's new rows, and these are of other "
                "domains too. Fit again to add sources."
            )
        data = self._read(rows, self._outcome(rows))
        if self._n_rows:
            same = self._target == self._fitted_target
            worth = self._n_rows + self._rows_borrowed().mean()
            self._lent = self._summary(self._plain(data.labelled), self._posterior, worth)
            self._lent_weight = 1.0 if same else self.source_weight
        return data

    def _read(self, rows: Rows, y: np.ndarray) -> Inputs:
        X, design = _as_frame(rows.X), self._design
        if design is not None:
            X = pd.DataFrame(design.matrix(design.schema.read(X), len(X)), columns=design.names)
        return Inputs(X, y, rows.domain)

    def _model_function(self) -> Callable[..., pm.Model]:
        return self.model or type(self).model_function

    def _build(self, data: Inputs) -> pm.Model:
        units = self._units if self.model is None else ()
        return self._model_function()(data.X, data.y, *units)

    def _plain(self, data: Inputs) -> pm.Model:
        return with_priors(self._build(data), self.priors)

    def _modelled(self, data: Inputs) -> Inputs:
        """The rows of the last stage."""
        everyone = self._lent is None or self._target is None
        return (data if everyone else data[data.domain == self._target]).labelled

    def _model_for(self, data: Inputs) -> pm.Model:
        plain = self._plain(self._modelled(data))
        return plain if self._lent is None else self._lent.as_prior_of(plain, self._lent_weight)

    def _auto_engine(self, data: Inputs) -> Settings:
        return NUTS(target_accept=0.95) if data.X.size < _MOST_CELLS_FOR_NUTS else ADVI()

    def _fit_encoded(self, data: Inputs) -> None:
        sources, problems = data[data.domain != self._target].labelled, []
        if self._lent is None and self._target is not None and len(sources):
            problems = self._fit_sources(sources)
        super()._fit_encoded(data)
        self._diagnostics.problems.extend(f"In the sources' fit: {each}" for each in problems)
        own = self._modelled(data)
        self._n_rows, self._fitted_target = len(own), self._target
        self._priors = describe_priors(self._plain(own)) | describe_priors(self._model)
        if self._lent is None:
            self._require_independent_rows(own, self._posterior)

    def _fit_sources(self, sources: Inputs) -> list[str]:
        """The first stage; it returns what its diagnostics found wrong."""
        model = self._plain(sources)
        fit = self._run(model, sources)
        draws = fit.idata["posterior"].to_dataset()
        require_one_mode(model, draws)
        self._require_independent_rows(sources, draws)
        self._lent = lent = self._summary(model, draws, len(sources))
        free = thinned(fit.idata, PREDICTIVE_DRAWS)["posterior"].to_dataset()[list(lent.shapes)]
        by_size = sorted(rows_by_domain(sources.domain).items(), key=lambda pair: -len(pair[1]))
        modes = {
            domain: as_dataset(model, mode_near(self._plain(sources[rows]), lent, len(rows)))
            for domain, rows in by_size[:MOST_SOURCES_JUDGED]
        }
        joined = xr.concat([each[list(free)] for each in modes.values()], "draw")
        self._pooled, self._source_modes = free, joined.assign_coords(draw=list(modes))
        return fit.diagnostics.problems

    def _summary(self, model: pm.Model, draws: xr.Dataset, rows: float) -> Handover:
        return Handover.of(model, draws, [each.name for each in model.free_RVs], rows)

    def _require_independent_rows(self, data: Inputs, draws: xr.Dataset) -> None:
        """A function that standardises its own input would mean something else at each stage."""
        draw, half = draws.isel(chain=[0], draw=[0]), (len(data) + 1) // 2
        problem = ValueError(
            "The model must treat each row alike whatever rows come with it, so that its variables "
            "mean the same in every domain. Scale features, and code categories, before fitting."
        )
        whole = outcomes(self._build(data), draw, len(data))[1]
        try:
            part = self._outcomes(data[:half], draw)[1]
        except (ValueError, IndexError, KeyError) as error:
            raise problem from error
        if not all(np.allclose(whole[name][:, :half], part[name]) for name in whole):
            raise problem

    def _rows_borrowed(self) -> np.ndarray:
        if self._lent is None:
            return np.zeros(1)
        return self._lent.rows * np.ravel(self._posterior.get(WEIGHT, self._lent_weight))

    @in_turn
    def _outcomes(self, data: Inputs, draws: xr.Dataset) -> Outcomes:
        unseen = Inputs(data.X, np.zeros(len(data)), data.domain)
        return outcomes(self._build(unseen), draws, len(data))

    def _predictive(self, rows: Rows) -> Callable[[slice], Outcomes]:
        own = thinned(self.idata_, PREDICTIVE_DRAWS)["posterior"].to_dataset()

        def batch_outcomes(batch: slice) -> Outcomes:
            with counting_from(batch.start):
                data = self._read(some := rows[batch], np.zeros(len(some)))
            family, parameters = self._outcomes(data, own)
            others = data.domain != self._target
            if self._pooled is None or not others.any():
                return family, parameters
            pooled = self._outcomes(data, self._pooled)[1]
            return family, {
                name: np.where(others, np.resize(pooled[name], value.shape), value)
                for name, value in parameters.items()
            }

        return batch_outcomes

    def _observed(self, data: Inputs) -> np.ndarray:
        return self._modelled(data).y

    def _log_likelihood(self, data: Inputs, draws: xr.Dataset) -> np.ndarray:
        rows = self._modelled(data)
        by_draw = log_density_by_draw(self._outcomes(rows, draws), rows.y)
        return by_draw.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _replicate(self, data: Inputs, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        family, parameters = self._outcomes(self._modelled(data), draws)
        shape = draws.sizes["chain"], draws.sizes["draw"], -1
        return family.rvs(**parameters, random_state=rng).reshape(shape)


def _as_frame(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X.toarray()) if sparse.issparse(X) else X
