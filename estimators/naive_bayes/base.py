"""Base of the naive Bayes models: prediction from tables, and what reports and ArviZ need."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.naive_bayes.counting import Counted, Counting
from bayes_transfer.estimators.shards import sampled
from bayes_transfer.estimators.tabular import MAX_JUDGED_ROWS, rows_at_once

N_FOLDS = 10


class NaiveBayes(Counting):
    """Base of the classifiers whose features are categories, independent given the class."""

    def _prior_tables(
        self, domain: int, draws: xr.Dataset, counts: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[np.ndarray]:
        """Dirichlet priors on a domain's cells, as often as its `counts` make them likely.

        With `rng` there is one for each draw, drawn at random; else `N_COMPONENTS`, evenly spread.
        """
        raise NotImplementedError

    def _models_sources(self) -> bool:
        """Whether the sources' rows are in the likelihood, and not merely conditioned on."""
        return True

    @property
    def _feature_names(self) -> list[str]:
        return ["(class)", *map(str, self._cells.features)]

    def _fit_encoded(self, data: Counted) -> None:
        super()._fit_encoded(data)
        self._remembered  # noqa: B018 - scikit-learn lets no prediction add an attribute.

    def _rows_at_once(self) -> int:
        return rows_at_once(100 if self._cells.words else len(self._cells.levels))

    def _log_proba(self, rows: Rows) -> np.ndarray:
        X = self._cells.read(rows.X)
        log_proba = np.empty((len(rows), len(self.classes_)))
        for domain, chosen in rows_by_domain(rows.domain).items():
            # All new domains are alike.
            components = self._memo(self._fitted_components, min(domain, len(self._counts)))
            log_proba[chosen] = self._tables.classify(X[chosen], self.temperature_, *components)
        return log_proba

    def _fitted_components(self, domain: int) -> tuple[np.ndarray, np.ndarray]:
        counts = self._counts[domain] if domain < len(self._counts) else 0 * self._counts[0]
        return self._components(domain, counts)

    def _components(self, domain: int, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The domain's likely priors, each updated by the counts, and their shares."""
        priors = np.stack(list(self._prior_tables(domain, self._posterior, counts, None)))
        # A large domain chooses the same few over and over.
        firsts = np.flatnonzero(np.append(True, np.diff(priors, axis=0).any(axis=1)))
        return priors[firsts] + counts, np.diff(firsts, append=len(priors)) / len(priors)

    def _held_out_gains(self, target: int) -> np.ndarray:
        """Cross-validated gains on the target's rows: leave-one-out if they are few."""
        data = self._training_data("This report")
        rows = np.flatnonzero((data.domain == target) & (data.label >= 0))
        rows = self._rng().permutation(rows[sampled(rows, MAX_JUDGED_ROWS)])
        if not len(rows):
            return np.zeros(0)
        folds, counts = np.array_split(rows, min(len(rows), N_FOLDS)), self._counts[target]
        return np.concatenate([self._gains(target, counts - self._count_of(f), f) for f in folds])

    def _rehearsal_gains(self, source: int, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        return self._gains(source, self._count_of(seen), held_out)

    def _gains(self, domain: int, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The gain on training rows that `counts` leaves out. Both sides share one temperature."""
        X, label, tables = self._training.X[rows], self._training.label[rows], self._tables
        borrowing = tables.classify(X, self.temperature_, *self._components(domain, counts))
        alone = tables.classify(X, self.temperature_, 1 + counts[None])
        return (borrowing - alone)[np.arange(len(rows)), label]

    def _numeric_rows(self) -> tuple[Any, np.ndarray, np.ndarray]:
        data = self._training_data("This report")
        return data.X, np.where(data.label < 0, np.nan, data.label), data.domain

    def _source_profiles(self) -> np.ndarray:
        by_class = self._tables.split(self._tables.normalised(self._counts + 1))[1]
        contrast = by_class - by_class.mean(axis=1, keepdims=True)
        return contrast.reshape(len(contrast), -1)

    def _report_notes(self) -> tuple[str, ...]:
        identifiers = self._cells.schema.identifiers
        return (f"Left out as identifiers: {list(identifiers)}.",) if identifiers else ()

    # ArviZ sees the labels of the target's rows, under the PyMC model and so with no temperature.

    def _modelled(self, data: Counted) -> np.ndarray:
        return np.flatnonzero(
            (data.label >= 0) & (self._target is None or data.domain == self._target)
        )

    def _observed(self, data: Counted) -> np.ndarray:
        return data.label[self._modelled(data)]

    def _log_likelihood(self, data: Counted, draws: xr.Dataset) -> np.ndarray:
        log_proba = self._drawn_log_proba(data, draws, self._rng(), data.counts)
        return np.take_along_axis(log_proba, self._observed(data)[None, None, :, None], -1)[..., 0]

    def _replicate(
        self, data: Counted, draws: xr.Dataset, rng: np.random.Generator, seen: bool = True
    ) -> np.ndarray:
        log_proba = self._drawn_log_proba(data, draws, rng, data.counts * seen)
        return (log_proba + rng.gumbel(size=log_proba.shape)).argmax(axis=-1)

    def _replicate_prior(
        self, data: Counted, draws: xr.Dataset, rng: np.random.Generator
    ) -> np.ndarray:
        return self._replicate(data, draws, rng, seen=False)

    def _prior_outcomes(self, data: Counted, draws: int) -> np.ndarray:
        everyone = np.full_like(data.domain, self._target or 0)
        return super()._prior_outcomes(replace(data, label=0 * everyone, domain=everyone), draws)

    def _drawn_log_proba(
        self, data: Counted, draws: xr.Dataset, rng: np.random.Generator, counts: np.ndarray
    ) -> np.ndarray:
        """Chain × draw × modelled row × class, with the integrated-out tables drawn back."""
        rows, shape = self._modelled(data), (draws.sizes["chain"], draws.sizes["draw"])
        log_proba = np.empty((shape[0] * shape[1], len(rows), len(self.classes_)))
        for domain in np.unique(data.domain[rows]):
            chosen = data.domain[rows] == domain
            X = data.X[rows[chosen]]
            for i, prior in enumerate(self._prior_tables(domain, draws, counts[domain], rng)):
                cells = np.maximum(rng.gamma(prior + counts[domain]), 1e-300)
                log_proba[i, chosen] = self._tables.classify(X, 1, cells[None])
        return log_proba.reshape(*shape, *log_proba.shape[1:])

    def _resimulate(self, data: Counted, draw: xr.Dataset, rng: np.random.Generator) -> Counted:
        counts, tables = data.counts.copy(), self._tables
        drawn = data.domain if self._models_sources() else data.domain[self._modelled(data)]
        for domain in np.unique(drawn):
            (prior,) = self._prior_tables(domain, draw, 0 * counts[domain], rng)
            sizes, *others = (rng.dirichlet(each) for each in np.split(prior, tables.starts[1:]))
            class_sizes = rng.multinomial(int(counts[domain, : len(sizes)].sum()), sizes)
            trials = np.repeat(class_sizes, len(tables.levels) - 1)
            counts[domain] = np.concatenate([class_sizes, *map(rng.multinomial, trials, others)])
        return replace(data, counts=counts)
