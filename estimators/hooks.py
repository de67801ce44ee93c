"""The path from rows to a posterior, and the steps of it that each model supplies."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.intake import Intake
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.shards import Shards, is_dask
from bayes_transfer.inference.checks import require_as_annotated
from bayes_transfer.inference.priors import draw_prior, with_priors
from bayes_transfer.inference.runner import Fit, fit_model
from bayes_transfer.inference.settings import NUTS, Settings, as_settings
from bayes_transfer.inference.structure import Structure


class Hooks(Intake):
    """Base that encodes rows, builds their model and runs an engine on it.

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
