"""What every estimator shares: the path from frame to posterior, and what comes after."""

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators import arviz_groups, display, plots, saving
from bayes_transfer.estimators.diagram import diagram
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.intake import Intake
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.shards import Shards, by_partition, is_dask, refuse_dask
from bayes_transfer.inference.checks import require_as_annotated
from bayes_transfer.inference.diagnostics import Diagnostics
from bayes_transfer.inference.priors import describe_priors, draw_prior, with_priors
from bayes_transfer.inference.runner import Fit, fit_model
from bayes_transfer.inference.settings import NUTS, Settings, as_settings
from bayes_transfer.inference.structure import Structure
from bayes_transfer.inference.turns import in_turn

_ATTACHED_BY_SKLEARN = ("_skl", "_metadata_request", "_parent_callback")


class TransferEstimator(Intake):
    """Base of every model.

    Parameters
    ----------
    priors
        PreliZ or unnamed PyMC distributions that replace the defaults, by variable name.
    inference
        "auto", an engine's name, or its settings, such as `bt.NUTS(draws=500)`.
    random_state
        Seeds fitting and prediction.
    progress
        Whether to show a progress bar in a terminal or notebook.
    """

    priors: Mapping[str, Any] | None = None
    inference: str | Settings = "auto"
    random_state: int | np.random.Generator | np.random.RandomState | None = None
    progress: bool = True

    # What the catalogue says of a model. Only a class with a `paper` is listed there.
    model_function: ClassVar[Callable[..., pm.Model]]
    paper: ClassVar[str]
    data_kind: ClassVar[str]
    labels_needed: ClassVar[str]
    engines: ClassVar[tuple[str, ...]] = ("nuts", "advi")
    # The options without which it has nothing to work with, such as a tree of classes.
    required_options: ClassVar[tuple[str, ...]] = ()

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

    # What each kind of data, and each model, supplies.

    def _encode(self, rows: Rows) -> Any:
        """Learn the encodings from the training rows, and return the arrays that `_build` takes."""
        raise NotImplementedError

    def _build(self, data: Any) -> pm.Model:
        """Call the model's function."""
        raise NotImplementedError

    def _report(self, target: int | None) -> TransferReport:
        raise NotImplementedError

    def _observed(self, data: Any) -> np.ndarray:
        """The observations that the likelihood is a sum over, as numbers."""
        raise NotImplementedError

    def _log_likelihood(self, data: Any, draws: xr.Dataset) -> np.ndarray:
        """The log likelihood of each of `_observed`, as chain × draw × observation."""
        raise NotImplementedError

    def _replicate(self, data: Any, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        """A new `_observed` for each draw, as chain × draw × observation."""
        raise NotImplementedError

    def _resimulate(self, data: Any, draw: xr.Dataset, rng: np.random.Generator) -> Any:
        """Data like `data`, with the observations drawn afresh given one draw from the prior."""
        raise NotImplementedError(f"{type(self).__name__} cannot be calibrated by simulation.")

    # What they may override.

    def _takes_shards(self) -> bool:
        """Whether `_encode_shards` is there, and works under these options."""
        return False

    def _encode_shards(self, shards: Shards) -> Any:
        """`_encode` for parts that are each a `Rows`, by sums over them."""
        raise NotImplementedError

    def _structure(self, data: Any) -> Structure:
        return Structure()

    def _auto_engine(self, data: Any) -> Settings:
        """The engine for `inference="auto"`, from the data's size."""
        return NUTS()

    def _learn(self, data: Any) -> None:
        """Derive from `idata_` whatever prediction needs, since `data` is not saved."""

    def _model_function(self) -> Callable[..., pm.Model]:
        return type(self).model_function

    def _model_for(self, data: Any) -> pm.Model:
        return with_priors(self._build(data), self.priors)

    def _replicate_prior(
        self, data: Any, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        """`_replicate` for prior draws. It differs where parameters are integrated out."""
        return self._replicate(data, draws, rng)

    def _prior_outcome(self, X: Any) -> Any:
        """Stand-in outcomes that let `sample_prior` encode `X` when it is given no `y`."""
        return None

    def _prior_outcomes(self, data: Any, draws: int) -> np.ndarray:
        rng = self._rng()
        return self._replicate_prior(data, draw_prior(self._model_for(data), draws, rng), rng)[0]

    def _saved_state(self) -> dict[str, Any]:
        """Every fitted attribute but those that hold training rows."""
        # These two need the rows, so work them out while the rows are here.
        self.priors_  # noqa: B018
        self.transfer_report()
        unsaved = {"_training", "_model", *self._unfitted_state(), *self._cached_names()}
        state = {name: value for name, value in vars(self).items() if name not in unsaved}
        per_row = self._structure(self._training).per_row if "_training" in vars(self) else ()
        return state | {"idata_": arviz_groups.without_rows(self.idata_, per_row)}

    # What they may call.

    def _run(self, model: pm.Model, data: Any) -> Fit:
        """Fit a model of these data with this estimator's engine, seed and progress bar."""
        auto = isinstance(self.inference, str) and self.inference == "auto"
        settings = self._auto_engine(data) if auto else as_settings(self.inference)
        if settings.name not in self.engines:
            raise ValueError(
                f"{type(self).__name__} cannot be fitted by {settings.name!r}; "
                f"its engines are {list(self.engines)}."
            )
        return fit_model(
            model,
            settings,
            structure=self._structure(data),
            random_state=self._seed,
            progress=self.progress,
            second_try=auto,
        )

    def _fit_encoded(self, data: Any) -> None:
        self._training, self._model = data, self._model_for(data)
        fit = self._run(self._model, data)
        self.idata_, self._diagnostics = fit.idata, fit.diagnostics
        self._reports: dict[int | None, TransferReport] = {}
        self._learn(data)

    def _training_data(self, purpose: str) -> Any:
        check_is_fitted(self)
        if "_training" not in vars(self):
            raise AttributeError(
                f"{purpose} needs the training rows, and a saved model does not keep them. "
                "Nor does one that was fitted to a Dask collection."
            )
        return self._training

    def _rng(self) -> np.random.Generator:
        """The same stream on every call, so that a fitted model always gives the same answer."""
        return np.random.default_rng([self._seed, 1])

    def _without(self, *names: str) -> Self:
        """A copy to send to workers, without these fitted attributes."""
        light = copy.copy(self)
        light.__dict__ = {name: value for name, value in vars(light).items() if name not in names}
        return light

    def _lazily(self, method: str, meta: Any, X: Any, **arguments: Any) -> Any:
        """A method's answer for a Dask DataFrame: lazy, by partition, and shaped like `meta`."""
        check_is_fitted(self)
        return by_partition(getattr(self._without("_training"), method), meta, X, **arguments)

    def _encoded_copy(self, X: Any, y: Any, domains: Any) -> tuple[Self, Any]:
        require_as_annotated(self)
        fresh = type(self)(**self.get_params(deep=False))
        if not is_dask(X):
            return fresh, fresh._encode(fresh._training_rows(X, y, domains))
        self._require_shards()
        return fresh, fresh._encode_shards(fresh._training_shards(X, y, domains))

    def _require_shards(self) -> None:
        if not self._takes_shards():
            raise TypeError(
                f"X is a Dask collection, but {self!r} needs its rows in memory: its fit is not a "
                "sum over them. Pass X.compute(), or a sample of it."
            )

    def _learn_input(self, X: Any, table: Any, places: Any) -> None:
        self._seed = int(np.random.default_rng(self.random_state).integers(2**63))
        super()._learn_input(X, table, places)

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
