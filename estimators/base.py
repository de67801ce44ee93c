"""The methods that every estimator has."""

import copy
import inspect
from collections.abc import Hashable
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators import arviz_groups, display, plots, saving
from bayes_transfer.estimators.diagram import diagram
from bayes_transfer.estimators.hooks import Hooks
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.shards import by_partition, refuse_dask
from bayes_transfer.inference.diagnostics import Diagnostics
from bayes_transfer.inference.priors import describe_priors, draw_prior
from bayes_transfer.inference.turns import in_turn

_ATTACHED_BY_SKLEARN = ("_skl", "_metadata_request", "_parent_callback")


class TransferEstimator(Hooks):
    """Base of every model. What a subclass supplies is in `hooks.py`."""

    @in_turn
    def fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Fit to source and target rows. Arrays and sparse matrices pass `domains`, one per row."""
        # Work on a copy, so that an error or Ctrl-C leaves an earlier fit whole.
        fresh, data = self._encoded_copy(X, y, domains)
        fresh._fit_encoded(data)
        self.__dict__ = self._unfitted_state() | vars(fresh)
        return self

    @in_turn
    def build(self, X: Any, y: Any = None, *, domains: Any = None) -> pm.Model:
        """The `pm.Model` that `fit` would run on these data."""
        fresh, data = self._encoded_copy(X, y, domains)
        return fresh._model_for(data)

    def model_code(self) -> str:
        """The source of the function that builds the PyMC model."""
        return SourceCode(inspect.getsource(self._model_function()))

    @in_turn
    def sample_prior(
        self, X: Any, y: Any = None, *, domains: Any = None, draws: int = 200
    ) -> np.ndarray:
        """Outcomes drawn under the current priors, with the draws along the first axis.

        `y` supplies only the classes or units to draw in.
        """
        refuse_dask(X, "X")
        fresh, data = self._encoded_copy(X, self._prior_outcome(X) if y is None else y, domains)
        return fresh._prior_outcomes(data, draws)

    @property
    def model_(self) -> pm.Model:
        """The fitted `pm.Model`."""
        if "_model" not in vars(self):
            self._model = self._model_for(self._training_data("model_"))
        return self._model

    @property
    def priors_(self) -> dict[str, str]:
        """The prior in force for each free variable."""
        check_is_fitted(self)
        if "_priors" not in vars(self):
            self._priors = describe_priors(self.model_)
        return self._priors

    def diagnostics(self) -> Diagnostics:
        """Whether inference worked, and what to do if it did not."""
        check_is_fitted(self)
        return self._diagnostics

    @in_turn
    def transfer_report(self, target: Hashable = None) -> TransferReport:
        """What transferred to `target`, by default the model's own, and whether it helped."""
        check_is_fitted(self)
        position = self._target if target is None else self._domain_position(target)
        if position not in self._reports:
            self._reports[position] = self._report(position)
        return self._reports[position]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw what transferred."""
        report = self.transfer_report()
        if "Domains" in report.tables and report.sources.empty:
            gains = report.tables["Domains"]["gain"].dropna()
            label = "log score per held-out row, against no sources"
            return plots.bars(gains, ax, title="Gain from borrowing", label=label, reference=0)
        if report.sources.empty:
            raise ValueError(
                "Nothing transferred, so there is nothing to plot: the model has no sources."
            )
        title = f"Sources for {plots.literal(report.target)}: {report.verdict}"
        label = "relevance (0.5 means no evidence either way)"
        return plots.bars(report.sources["relevance"], ax, title=title, label=label, reference=0.5)

    @in_turn
    def diagram(self, ax: Axes | None = None) -> Axes:
        """Draw the model's plate diagram."""
        return diagram(self.model_, ax)

    @in_turn
    def to_arviz(self, draws: int = 1000) -> xr.DataTree:
        """`idata_` with pointwise log likelihood, and prior and posterior predictions.

        These are what `az.loo` and `az.plot_ppc_dist` need. The posterior is thinned to about
        `draws` draws, since each group holds draws × observations numbers.
        """
        data = self._training_data("to_arviz()")
        tree = arviz_groups.thinned(self.idata_, draws)
        posterior = tree["posterior"].to_dataset()
        # A large model keeps few draws, and could not hold more from its prior either.
        draws = min(draws, posterior.sizes["chain"] * posterior.sizes["draw"])
        prior = draw_prior(self.model_, draws, self._rng())
        return arviz_groups.extended(
            tree,
            prior=prior,
            observed=self._observed(data),
            log_likelihood=self._log_likelihood(data, posterior),
            posterior_predictive=self._replicate(data, posterior, self._rng()),
            prior_predictive=self._replicate_prior(data, prior, self._rng()),
        )

    @in_turn
    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, without its training rows, to a file that `bt.load` opens."""
        check_is_fitted(self)
        saving.save(path, type(self).__name__, self.get_params(deep=False), self._saved_state())

    def _saved_state(self) -> dict[str, Any]:
        """Every fitted attribute but those that hold training rows."""
        # These two need the rows, so work them out while the rows are here.
        self.priors_  # noqa: B018
        self.transfer_report()
        unsaved = {"_training", "_model", *self._unfitted_state(), *self._cached_names()}
        state = {name: value for name, value in vars(self).items() if name not in unsaved}
        per_row = self._structure(self._training).per_row if "_training" in vars(self) else ()
        return state | {"idata_": arviz_groups.without_rows(self.idata_, per_row)}

    def _without(self, *names: str) -> Self:
        """A copy to send to workers, without these fitted attributes."""
        light = copy.copy(self)
        light.__dict__ = {name: value for name, value in vars(light).items() if name not in names}
        return light

    def _lazily(self, method: str, meta: Any, X: Any, **arguments: Any) -> Any:
        """A method's answer for a Dask DataFrame: lazy, by partition, and shaped like `meta`."""
        check_is_fitted(self)
        return by_partition(getattr(self._without("_training"), method), meta, X, **arguments)

    def _unfitted_state(self) -> dict[str, Any]:
        """The options, and what scikit-learn attaches to an estimator from outside."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in self.__dataclass_fields__ or name.startswith(_ATTACHED_BY_SKLEARN)
        }

    def _cached_names(self) -> set[str]:
        kind = type(self)
        return {
            name for name in vars(self) if isinstance(getattr(kind, name, None), cached_property)
        }

    def _html_repr(self) -> str:
        return display.as_html(self)

    def __sklearn_is_fitted__(self) -> bool:
        return "idata_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        # A pm.Model cannot be pickled; `model_` builds it again.
        dropped = {"_model", *self._cached_names()}
        return {
            name: value for name, value in super().__getstate__().items() if name not in dropped
        }


class SourceCode(str):
    """Text that a notebook shows as highlighted Python."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}```"
