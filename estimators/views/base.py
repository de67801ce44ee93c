"""From a frame whose domains fill different columns to one array per view, and on to classes."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from sklearn.utils import gen_batches

from bayes_transfer.estimators.arviz_groups import thinned
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.labelling import spread_over
from bayes_transfer.estimators.measurements import MAX_FEATURES, dense
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.verdict import Evidence, overview, report_evidence
from bayes_transfer.estimators.views.evidence import METHOD, MOST_ROWS, Sample, judge
from bayes_transfer.estimators.views.view import View
from bayes_transfer.inference.draws import Values, flat_values, log_mean_exp
from bayes_transfer.inference.settings import ADVI, Settings
from bayes_transfer.inference.structure import Structure

PREDICTION_DRAWS = 200
NO_VIEW = -1
_CELLS_PER_BATCH = 2**20
_JUDGED_DOMAINS, _JUDGED_ROWS = 5, 6


@dataclass(frozen=True)
class ViewRows:
    """The training rows of one view. `values` are standardised, and `label` is -1 if missing."""

    values: np.ndarray
    label: np.ndarray
    domain: np.ndarray

    def labelled(self) -> "ViewRows":
        known = self.label >= 0
        return ViewRows(self.values[known], self.label[known], self.domain[known])


class ViewClassifier(Classifier):
    """Base of the classifiers whose domains need not have the same columns.

    Each domain with labels has a view of its own: the columns that it fills. A model may instead
    give all domains one view.
    """

    data_kind = "views"
    _most_columns: ClassVar[int] = MAX_FEATURES

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Each row's expected position in the space that the domains share."""
        return self._in_blocks(self._transformed, self._new_rows(X, None, domains))

    # What a model supplies. Draws come first, and `values` are a view's standardised rows.

    def _class_log_proba(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        """Draws × rows × classes."""
        raise NotImplementedError

    def _positions(self, draws: Values, view: int, values: np.ndarray) -> np.ndarray:
        """What `transform` returns."""
        raise NotImplementedError

    def _blind_features(self, data: list[ViewRows], target: int | None) -> list[np.ndarray]:
        """What the model classifies each view's rows by, as found without the target's labels."""
        raise NotImplementedError

    def _has_one_view(self) -> bool:
        return False

    def _lent_axes(self) -> int | None:
        """How many axes arrange the classes for all views; None if there is only one view."""
        return None

    # The rest is the same for all.

    def _encode(self, rows: Rows) -> list[ViewRows]:
        X, label = dense(rows.X), self._learn_classes(rows.y)
        if (label < 0).all():
            raise ValueError("No row has a label.")
        self._class_counts = np.bincount(label[label >= 0], minlength=len(self.classes_))
        # The last entry stands for any domain first seen at prediction.
        self._view_of = np.zeros(len(self.domains_) + 1, dtype=int)
        if not self._has_one_view():
            labelled = np.isin(np.arange(len(self._view_of)), rows.domain[label >= 0])
            self._view_of = np.where(labelled, labelled.cumsum() - 1, NO_VIEW)
        members = rows_by_domain(self._view_of[rows.domain])
        if self._target in rows.domain[members.pop(NO_VIEW, [])]:
            warnings.warn(
                f"{type(self).__name__} needs labelled target rows, and there are none, so it will "
                "predict the classes' frequencies. Without them, try ClassificationPPCA for the "
                "same columns or HeterogeneousRBM for paired rows.",
                stacklevel=2,
            )
        self._views = [View.learn(X.iloc[own], self._most_columns) for own in members.values()]
        return [
            ViewRows(view.read(X.iloc[own]), label[own], rows.domain[own])
            for view, own in zip(self._views, members.values(), strict=True)
        ]

    def _auto_engine(self, data: list[ViewRows]) -> Settings:
        # Loadings and hidden units give NUTS long, curved ridges or several modes.
        return ADVI(draws=PREDICTION_DRAWS)

    def _learn(self, data: list[ViewRows]) -> None:
        self._width = self._positions(self._draws, 0, data[0].values[:1]).shape[1]

    def _structure(self, data: list[ViewRows]) -> Structure:
        return Structure(identified=partial(self._log_odds_of_some_rows, data))

    def _log_odds_of_some_rows(self, data: list[ViewRows], draws: xr.Dataset) -> xr.Dataset:
        """Predictions are identified, whatever the symmetries. Small domains' are least certain."""
        own_rows = [
            (len(rows), view, each.values[spread_over(rows, min(len(rows), _JUDGED_ROWS))])
            for view, each in enumerate(data)
            for rows in rows_by_domain(each.domain).values()
        ]
        judged = sorted(own_rows, key=lambda each: each[0])[:_JUDGED_DOMAINS]
        log_proba = self._by_chain(draws, (each[1:] for each in judged))
        row = np.arange(log_proba.shape[2])
        log_odds = log_proba[..., row, row % len(self.classes_)] - log_proba.mean(axis=-1)
        return xr.Dataset({"log_odds": (("chain", "draw", "row"), log_odds)})

    def _log_proba(self, rows: Rows) -> np.ndarray:
        frequencies = (self._class_counts + 1) / (self._class_counts + 1).sum()
        log_proba = np.tile(np.log(frequencies), (len(rows), 1))
        for batch, view, values in self._batches(rows):
            log_proba[batch] = log_mean_exp(self._class_log_proba(self._draws, view, values))
        return log_proba

    def _transformed(self, rows: Rows) -> np.ndarray:
        positions = np.zeros((len(rows), self._width))
        for batch, view, values in self._batches(rows):
            positions[batch] = self._positions(self._draws, view, values)
        return positions

    def _batches(self, rows: Rows) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
        """The positions, view and values of all the rows that have a view."""
        X, view_of_row = dense(rows.X), self._view_of.take(rows.domain, mode="clip")
        size = max(1, _CELLS_PER_BATCH // (PREDICTION_DRAWS * len(self.classes_)))
        for view, own in rows_by_domain(view_of_row).items():
            if view == NO_VIEW:
                continue
            values = self._views[view].read(X.iloc[own])
            if len(empty := own[np.isnan(values).all(axis=1)]):
                raise ValueError(
                    f"The row at position {empty[0]} has no value in any column of its domain, "
                    f"such as {self._views[view].table.names[0]!r}. Is its domain right?"
                )
            yield from ((own[each], view, values[each]) for each in gen_batches(len(own), size))

    @cached_property
    def _draws(self) -> Values:
        return flat_values(thinned(self.idata_, PREDICTION_DRAWS)["posterior"].to_dataset())

    def _by_chain(self, draws: xr.Dataset, parts: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
        """Chain × draw × row × class, for the values of some views."""
        flat = flat_values(draws)
        found = np.concatenate([self._class_log_proba(flat, *each) for each in parts], axis=1)
        return found.reshape(draws.sizes["chain"], draws.sizes["draw"], *found.shape[1:])

    def _observed(self, data: list[ViewRows]) -> np.ndarray:
        return np.concatenate([each.labelled().label for each in data])

    def _labelled_log_proba(self, data: list[ViewRows], draws: xr.Dataset) -> np.ndarray:
        return self._by_chain(draws, enumerate(each.labelled().values for each in data))

    def _log_likelihood(self, data: list[ViewRows], draws: xr.Dataset) -> np.ndarray:
        label = self._observed(data)
        return self._labelled_log_proba(data, draws)[..., np.arange(len(label)), label]

    def _replicate(
        self, data: list[ViewRows], draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        log_proba = self._labelled_log_proba(data, draws)
        return (log_proba + rng.gumbel(size=log_proba.shape)).argmax(axis=-1)

    def _report(self, target: int | None) -> TransferReport:
        if target is not None:
            name = self.domains_.tolist()[target]
            return report_evidence(name, self._evidence(target), (METHOD,))
        data = self._training_data("This report")
        sizes = np.bincount(np.concatenate([each.labelled().domain for each in data]))
        smallest = [each for each in np.argsort(sizes, kind="stable") if sizes[each]]
        names = self.domains_[smallest[:_JUDGED_DOMAINS]]
        return overview([*map(self.transfer_report, names)], len(self.domains_), (METHOD,))

    def _evidence(self, target: int) -> Evidence:
        data, samples = self._training_data("A report on another domain"), {}
        judged = len(self.domains_) > 1 and any(target in each.labelled().domain for each in data)
        blind = self._blind_features(data, target) if judged else [each.values for each in data]
        for each, features in zip(data, blind, strict=True):
            for domain, rows in rows_by_domain(np.where(each.label < 0, -1, each.domain)).items():
                rows = self._rng().permutation(rows)[:MOST_ROWS]
                samples[domain] = Sample(features[rows], each.label[rows], each.values[rows])
        own = samples.pop(target, None)
        sources = {self.domains_[domain]: each for domain, each in samples.items() if domain >= 0}
        return judge(own, sources, len(self.classes_), self._lent_axes())
