"""The base of classifiers of numeric vectors whose target has new or rare classes."""

import warnings
from collections.abc import Collection, Hashable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax

from bayes_transfer.estimators.candidates import candidate_classes
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.frames import Rows, Table
from bayes_transfer.estimators.measurements import MeasurementTable
from bayes_transfer.estimators.report import CANNOT_TELL, TransferReport
from bayes_transfer.estimators.vectors import report
from bayes_transfer.estimators.vectors.data import ClassBasis, ClassSummary, Encoded, Vectors
from bayes_transfer.estimators.vectors.trials import Trial, hedged
from bayes_transfer.estimators.verdict import ASK_FOR_ONE
from bayes_transfer.inference.checks import require_one_of, require_positive
from bayes_transfer.inference.draws import Values, each_draw, for_each_draw, log_mean_exp

MAX_FEATURES = 1000
PREDICTION_DRAWS = 100


class VectorClassifier(Classifier):
    """Base of the models that learn from some classes how to recognise others.

    Parameters
    ----------
    candidates
        The classes that compete at prediction; the others get probability 0. With "auto", a domain
        whose classes are all its own chooses among those, and any other among all classes. "all",
        or a list of classes, applies to every row. Changing it needs no new fit.
    class_prior
        "equal" takes the candidates to be equally common, however few examples one has. "observed"
        follows their frequencies in the training rows.
    temperature
        Divides the log scores. "auto" takes the value of 1 or more that predicts best when some
        training classes play new ones, and spreads 1% of the probability evenly.
    """

    candidates: str | Collection[Hashable] = "auto"
    class_prior: str = "equal"
    temperature: float | str = "auto"

    data_kind = "vectors"
    labels_needed = "source, and one or more for each target class"
    _needs_example: ClassVar[bool] = True

    # What each model supplies, beside `_build`.

    def _basis(self, rows: Vectors) -> ClassBasis:
        raise NotImplementedError

    def _guess(self, data: Encoded) -> Values:
        """A quick point estimate of what `_log_scores` needs, for trials and start values."""
        raise NotImplementedError

    def _log_scores(
        self, summary: ClassSummary, draw: Values, x: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Rows × `classes`, under equal class priors. `x` is in the summary's basis."""
        raise NotImplementedError

    def _tables(self) -> dict[str, pd.DataFrame]:
        """What the report shows of the fit."""
        raise NotImplementedError

    # Fitting.

    def _encode(self, rows: Rows) -> Encoded:
        label = self._learn_classes(rows.y)
        self._table = MeasurementTable.learn(rows.X, MAX_FEATURES)
        vectors = Vectors(self._read(rows.X), label, rows.domain, np.ones(len(rows)))[label >= 0]
        if not len(vectors) or not np.ptp(vectors.x, axis=0).any():
            raise ValueError("No column of X varies among the labelled rows.")
        self._n_unlabelled = len(rows) - len(vectors)
        self._counts = np.zeros((len(self.domains_), len(self.classes_)), dtype=int)
        np.add.at(self._counts, (vectors.domain, vectors.label), 1)
        self._log_class_priors()
        if self.temperature != "auto":
            require_positive(self.temperature, "temperature, unless 'auto',")
        data = self._summarised(self._tuned(vectors))
        self._summary = data.summary
        return data

    def _read(self, X: Table) -> np.ndarray:
        x = self._table.read(X)
        if np.isnan(x).any():
            row, column = np.argwhere(np.isnan(x))[0]
            raise ValueError(
                f"Column {self._table.names.tolist()[column]!r} is missing at position {row}, and "
                "this model needs whole vectors. Impute the cells or drop the rows."
            )
        return x

    def _tuned(self, rows: Vectors) -> Vectors:
        """Settle any option that trials choose, and return the rows with their weights."""
        return rows

    def _summarised(self, rows: Vectors) -> Encoded:
        return Encoded(rows, ClassSummary.of(rows, self._basis(rows), len(self.classes_)))

    def _learn(self, data: Encoded) -> None:
        if self.temperature == "auto":
            scores = self._rehearsal(data.rows, self._target)[0].run(self._quick_fit)
            self.temperature_ = scores.best_temperature()
        else:
            self.temperature_ = float(self.temperature)

    # Prediction.

    def _log_proba(self, rows: Rows) -> np.ndarray:
        x = self._summary.basis(self._read(rows.X))
        log_prior = self._log_class_priors()
        log_proba = log_prior[np.minimum(rows.domain, len(log_prior) - 1)]
        if rows.y is not None:
            self._warn_of_excluded(self._class_positions(rows.y), log_proba)
        classes = np.flatnonzero(np.isfinite(log_proba).any(axis=0))
        log_proba[:, classes] += self._mean_scores(x, classes) / self.temperature_
        log_proba = log_softmax(log_proba, axis=1)
        return hedged(log_proba) if self.temperature == "auto" else log_proba

    def _warn_of_excluded(self, label: np.ndarray, log_prior: np.ndarray) -> None:
        excluded = label[(label >= 0) & np.isinf(log_prior[np.arange(len(label)), label])]
        if len(excluded):
            warnings.warn(
                "Some rows are of classes that do not compete for them, such as "
                f"{self.classes_.tolist()[excluded[0]]!r}. Set candidates='all' to include those.",
                stacklevel=2,
            )

    def _mean_scores(self, x: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return log_mean_exp(self._log_scores(self._summary, at, x, classes) for at in self._draws)

    def _log_class_priors(self) -> np.ndarray:
        require_one_of(self.class_prior, "class_prior", ("equal", "observed"))
        mask = candidate_classes(self.candidates, self.classes_, self._counts, self._target)
        frequency = np.log1p(self._counts.sum(axis=0)) * (self.class_prior == "observed")
        return np.where(mask, frequency, -np.inf)

    @cached_property
    def _draws(self) -> list[Values]:
        return list(each_draw(self.idata_["posterior"].to_dataset(), PREDICTION_DRAWS))

    # Trials, and the report that rests on them.

    def _quick_fit(self, rows: Vectors, x: np.ndarray, classes: np.ndarray) -> np.ndarray:
        data = self._summarised(rows)
        return self._log_scores(data.summary, self._guess(data), data.summary.basis(x), classes)

    def _own_classes(self, domain: int | None) -> np.ndarray:
        mask = candidate_classes("auto", self.classes_, self._counts, domain)
        return np.flatnonzero(mask[-1 if domain is None else domain])

    def _target_trial(self, rows: Vectors, target: int) -> Trial:
        in_target, classes = rows.domain == target, self._own_classes(target)
        return Trial.of_target(rows, in_target, classes, self._needs_example)

    def _rehearsal(self, rows: Vectors, target: int | None) -> tuple[Trial, int]:
        """A trial in which classes have as few examples as the target's, and that number."""
        examples = np.median(self._counts.sum(axis=0)[self._own_classes(target)])
        examples = max(int(examples), self._needs_example)
        return Trial.rehearsal(rows, examples, self._rng()), examples

    def _report(self, target: int | None) -> TransferReport:
        rows, names = self._training_data("A new report").rows, self.domains_.tolist()
        if target is None:
            found = TransferReport(None, f"Each domain borrows from the others. {ASK_FOR_ONE}")
        else:
            sources = {names[each]: each for each in np.unique(rows.domain) if each != target}
            trial = self._target_trial(rows, target)
            evidence = report.evidence(
                trial, self._quick_fit, self.temperature_, target, sources, self._rng()
            )
            found = report.judged(names[target], evidence, target in rows.domain)
        notes = [*found.notes, *self._notes()]
        if found.verdict == CANNOT_TELL:
            notes += report.rehearsed(*self._rehearsal(rows, target), self._quick_fit)
        if self._n_unlabelled:
            notes.append(f"Skipped {self._n_unlabelled:,} unlabelled rows in fitting.")
        return replace(found, tables=self._tables(), notes=tuple(notes))

    def _notes(self) -> list[str]:
        return []

    # ArviZ's groups. The observations are the labels.

    def _label_log_likelihood(self, data: Encoded, draw: Values) -> np.ndarray:
        """Rows × classes: each row's log likelihood if it had that label."""
        raise NotImplementedError

    def _observed(self, data: Encoded) -> np.ndarray:
        return data.rows.label

    def _log_likelihood(self, data: Encoded, draws: xr.Dataset) -> np.ndarray:
        own = np.arange(len(data.rows)), data.rows.label
        return for_each_draw(draws, lambda draw: self._label_log_likelihood(data, draw)[own])

    def _replicate(self, data: Encoded, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def labels(draw: Values) -> np.ndarray:
            scores = self._label_log_likelihood(data, draw)
            return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)

        return for_each_draw(draws, labels)
