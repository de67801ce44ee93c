"""Base of the naive Bayes models: counting, the temperature, and prediction from tables."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import log_softmax, softmax

from bayes_transfer.blocks.lending import ClassTables
from bayes_transfer.blocks.redundancy import score_variances
from bayes_transfer.estimators.classifier import Classifier
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.naive_bayes.cells import Cells
from bayes_transfer.estimators.tabular import TabularPredictor
from bayes_transfer.inference.limits import require_memory

# A prediction averages over this many sets of tables.
N_COMPONENTS = 64
N_FOLDS = 10
_SCORES_PER_BATCH = 100_000


@dataclass(frozen=True)
class Counted:
    """Encoded rows, and the counts (domains × cells) of these and any earlier rows."""

    X: sparse.csr_matrix
    label: np.ndarray
    domain: np.ndarray
    counts: np.ndarray


class NaiveBayes(Classifier, TabularPredictor):
    """Base of the classifiers whose features are categories, independent given the class.

    Parameters
    ----------
    n_bins
        Numeric columns with many distinct values are cut into this many bins of equal size.
    text
        A column of raw strings, whose words are one more feature. A sparse `X` is word counts.
    temperature
        The weight of the features' log likelihood in a prediction. With sources, "auto" discounts
        features for how much they repeat each other; 1 is textbook naive Bayes.
    """

    n_bins: int = 5
    text: Hashable = None
    temperature: float | str = "auto"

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

    @cached_property
    def _tables(self) -> ClassTables:
        return ClassTables(len(self.classes_), self._cells.levels)

    @property
    def _feature_names(self) -> list[str]:
        return ["(class)", *map(str, self._cells.features)]

    def _encode(self, rows: Rows) -> Counted:
        if self.temperature != "auto" and not (
            isinstance(self.temperature, int | float) and self.temperature > 0
        ):
            raise ValueError(f"temperature must be 'auto' or above 0, not {self.temperature!r}.")
        self._learn_classes(rows.y)
        self._cells = Cells.learn(rows.X, self.n_bins, self.text)
        self._counts = np.zeros((0, len(self.classes_) * (1 + sum(self._cells.levels))))
        self._score_variances = np.zeros(2)
        return self._encode_more(rows)

    def _encode_more(self, rows: Rows) -> Counted:
        n_domains, n_cells = len(self.domains_), self._counts.shape[1]
        require_memory(
            6 * 8 * (n_domains + N_COMPONENTS) * n_cells,
            f"Counts of {n_cells:,} class-level pairs in each of {n_domains:,} domains",
            "Use fewer levels, words or domains.",
        )
        X, label = self._cells.read(rows.X), self._class_positions(rows.y)
        counts = self._count(X, label, rows.domain, n_domains)
        class_sizes, by_class = self._tables.split(counts)
        counts = counts + np.pad(self._counts, [(0, n_domains - len(self._counts)), (0, 0)])
        pooled = self._tables.split(np.log(self._tables.normalised(1 + counts.sum(axis=0))))[1]
        group = np.where(label < 0, -1, rows.domain * len(self.classes_) + label)
        self._counts = counts
        self._score_variances = self._score_variances + score_variances(
            X, group, by_class.reshape(class_sizes.size, -1), pooled, self._cells.levels
        )
        independent, actual = self._score_variances
        learned = min(1.0, independent / actual) if n_domains > 1 and actual > 1e-9 else 1.0
        self.temperature_ = float(learned if self.temperature == "auto" else self.temperature)
        return Counted(X, label, rows.domain, counts)

    def _count(
        self, X: sparse.csr_matrix, label: np.ndarray, domain: Any = 0, n_domains: int = 1
    ) -> np.ndarray:
        """Domains × cells."""
        rows = np.flatnonzero(label >= 0)
        group = (domain * len(self.classes_) + label)[rows]
        n_groups = n_domains * len(self.classes_)
        members = sparse.csr_matrix((np.ones(len(rows)), (group, rows)), (n_groups, len(label)))
        parts = (np.bincount(group, minlength=n_groups), (members @ X).toarray())
        return np.hstack([part.reshape(n_domains, part.size // n_domains) for part in parts])

    def _log_proba(self, rows: Rows) -> np.ndarray:
        X = self._cells.read(rows.X)
        log_proba = np.empty((len(rows), len(self.classes_)))
        for domain, chosen in rows_by_domain(rows.domain).items():
            counts = self._counts[domain] if domain < len(self._counts) else 0 * self._counts[0]
            priors = self._prior_tables(domain, self._posterior, counts, None)
            log_proba[chosen] = self._predict_from(priors, counts, X[chosen])
        return log_proba

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata_["posterior"].to_dataset()

    def _predict_from(self, priors: Iterable[np.ndarray], counts: np.ndarray, X: Any) -> np.ndarray:
        """Log class probabilities, averaged over the priors, each updated by the counts."""
        tables = self._tables
        class_sizes, by_class = tables.split(
            np.log(tables.normalised(np.stack(list(priors)) + counts))
        )
        # Components go last, so that every step below runs over long contiguous stretches.
        weights = self.temperature_ * by_class.transpose(2, 1, 0).reshape(
            X.shape[1], class_sizes.size
        )
        proba = np.empty((X.shape[0], tables.n_classes))
        step = 1 + _SCORES_PER_BATCH // class_sizes.size
        for start in range(0, len(proba), step):
            scores = (X[start : start + step] @ weights).reshape(
                -1, *class_sizes.T.shape
            ) + class_sizes.T
            proba[start : start + step] = softmax(scores, axis=1).mean(axis=2)
        return np.log(np.maximum(proba, np.finfo(float).tiny))

    def _classify(self, cells: np.ndarray, X: Any, temperature: float) -> np.ndarray:
        class_sizes, by_class = self._tables.split(np.log(self._tables.normalised(cells)))
        return log_softmax(class_sizes + temperature * (X @ by_class.T), axis=1)

    def _held_out_gains(self, target: int) -> np.ndarray:
        """Cross-validated gains on the target's rows: leave-one-out if they are few."""
        data = self._training_data("This report")
        rows = self._rng().permutation(np.flatnonzero((data.domain == target) & (data.label >= 0)))
        folds = np.array_split(rows, max(1, min(len(rows), N_FOLDS)))
        rest = [
            self._counts[target] - self._count(data.X[fold], data.label[fold])[0] for fold in folds
        ]
        return np.concatenate(
            [self._gains(target, counts, fold) for counts, fold in zip(rest, folds, strict=True)]
        )

    def _rehearsal_gains(self, source: int, seen: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        data = self._training
        return self._gains(source, self._count(data.X[seen], data.label[seen])[0], held_out)

    def _gains(self, domain: int, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The gain on training rows that `counts` leaves out. Both sides share one temperature."""
        X, chosen = self._training.X[rows], (np.arange(len(rows)), self._training.label[rows])
        borrowing = self._predict_from(
            self._prior_tables(domain, self._posterior, counts, None), counts, X
        )
        return (borrowing - self._classify(1 + counts, X, self.temperature_))[chosen]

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
                log_proba[i, chosen] = self._classify(cells, X, temperature=1)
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
