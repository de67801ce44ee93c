"""A topic model whose `emission` may instead be a whole row, which then counts as one token."""

import functools
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp, softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.emissions import EMISSIONS, agglomerate, log_chances
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows, Table, is_frame
from bayes_transfer.estimators.measurements import MeasurementTable
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.unlabelled.capped import CappedTopics
from bayes_transfer.inference.draws import for_each_draw
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.structure import Structure

_JUDGED_ROWS, _STARTING_ROWS, _ROWS_AT_ONCE = 50, 10_000, 2000


@dataclass(frozen=True)
class Cases(Corpus):
    """Rows of features, as a dense array in `counts`, with NaN where a cell is missing."""

    @property
    def lengths(self) -> np.ndarray:
        return np.ones(len(self))


def _unless_words(method: Callable[..., Any]) -> Any:
    """Let a method replace the topic models' only when the emission is not words."""
    usual = getattr(CappedTopics, method.__name__)

    @functools.wraps(usual)
    def chosen(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (usual if self.emission == "words" else method)(self, *args, **kwargs)

    return chosen


_with_words = available_if(lambda model: model.emission == "words")
_with_rows = available_if(lambda model: model.emission != "words")


class RowMixture(CappedTopics):
    """Base of a model in which a row may pick one component, by its domain's weights `pi`.

    Parameters
    ----------
    emission
        "words" gives each token a topic. "gaussian" and "bernoulli" give each row of real or of
        binary features one component; cells may then be missing.
    """

    emission: str = "words"

    coherence = _with_words(CappedTopics.coherence)
    count_unknown_words = _with_words(CappedTopics.count_unknown_words)
    distinctive_words = _with_words(CappedTopics.distinctive_words)
    to_pyldavis = _with_words(CappedTopics.to_pyldavis)

    @_with_rows
    def log_density(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The log density of each row's known cells under its domain's mixture, in X's units."""
        cases = self._documents(X, domains)
        densities = [
            self._log_densities(block.counts)[np.arange(len(block)), block.domain]
            for block in _blocks(cases)
        ]
        return np.concatenate(densities) - ~np.isnan(cases.counts) @ np.log(self._scale)

    @_with_rows
    def domain_probabilities(self, X: Any) -> pd.DataFrame:
        """The probability that each row is from each domain, if all are equally common."""
        check_is_fitted(self)
        table = self._split_input(X, None, None)[0]
        x = self._features(table if is_frame(X) else self._with_fitted_columns(table))
        densities = np.vstack([self._log_densities(block)[:, :-1] for block in _blocks(x)])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(softmax(densities, axis=1), index, self.domains_)

    @_unless_words
    def held_out_scores(self, X: Any, *, domains: Any = None) -> pd.DataFrame:
        return pd.DataFrame({"tokens": 1.0, "log_likelihood": self.log_density(X, domains=domains)})

    @_unless_words
    def top_words(self, n: int = 10, domain: Hashable = None) -> pd.DataFrame:
        check_is_fitted(self)
        return self._best_words(self._shared_means["phi"][self._topics], n)

    # Input.

    @_unless_words
    def _learn_vocabulary(self, rows: Rows) -> Corpus:
        if self.text is not None:
            raise ValueError(f"emission={self.emission!r} takes columns of numbers, not text.")
        self._table = MeasurementTable.learn(rows.X)
        x = pd.DataFrame(self._table.read(rows.X))
        require_memory(
            8.0 * len(x) * (6 * x.shape[1] + 8 * self._cap), "This fit", "Use fewer rows."
        )
        self._n_rows = len(x)
        self._centre, self._scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
        if self.emission == "gaussian":
            self._centre = x.mean().fillna(0).to_numpy()
            self._scale = x.std().where(x.max() > x.min(), 1).to_numpy()
        return self._clustered(self._read(rows))

    @_unless_words
    def _read(self, rows: Rows) -> Corpus:
        return Cases.unlabelled(self._features(rows.X), rows.domain.clip(max=len(self.domains_)))

    @_unless_words
    def _words(self) -> np.ndarray:
        return self._table.names.to_numpy()

    def _features(self, X: Table) -> np.ndarray:
        x = self._table.read(X)
        if self.emission == "bernoulli" and (wrong := (x != 0) & (x != 1) & ~np.isnan(x)).any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"emission='bernoulli' takes 0, 1 or a missing cell, but column "
                f"{self._words().tolist()[column]!r} has {x[row, column]:g}."
            )
        return (x - self._centre) / self._scale

    # Fitting.

    @_unless_words
    def _structure(self, data: Corpus) -> Structure:
        start = functools.cache(lambda: self._start(data))
        return replace(CappedTopics._structure(self, data), mergeable=None, start=lambda _: start())

    def _clustered(self, cases: Corpus) -> Corpus:
        """The cases, labelled by k-means, with clusters joined while the evidence rises."""
        rng, emission = self._rng(), EMISSIONS[self.emission]
        rows = rng.permutation(len(cases))[:_STARTING_ROWS]
        table = pd.DataFrame(cases.counts[rows])
        x = table.fillna(table.mean()).fillna(0).to_numpy()
        # One try keeps the domains mostly apart, since clusters are joined but never parted.
        apart = pd.get_dummies(cases.domain[rows]) * np.sqrt(x.var(axis=0).sum()) / 2
        k_means = KMeans(min(self._cap, len(x)), random_state=rng.integers(2**32))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tries = [k_means.fit_predict(each) for each in (x, np.hstack([x, apart]))]
        statistics = emission.statistics(cases.counts[rows])
        found = [agglomerate(emission, statistics, each, cases.domain[rows]) for each in tries]
        cases.labels[rows] = max(found, key=lambda each: each[1])[0]
        return cases

    def _n_components(self, data: Corpus) -> int:
        """Under cvb a spare component would overfit some rows, so it has just the clusters."""
        return data.labels.max() + 1 if self.emission != "words" and self._by_cvb else self._cap

    @_unless_words
    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        emission, data = EMISSIONS[self.emission], data[data.labelled]
        members = np.eye(self._n_components(data))[data.labels]
        pi = np.full((len(self.domains_), members.shape[1]), 0.01)
        np.add.at(pi, data.domain, members)
        start = emission.estimates(members.T @ emission.statistics(data.counts))
        return start | {"pi": pi / pi.sum(axis=1, keepdims=True)}

    @_unless_words
    def _sizes(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        means = {str(name): each.to_numpy().mean(axis=(0, 1)) for name, each in draws.items()}
        return self._weights(data, means, np.arange(len(data))).sum(axis=0)

    @_unless_words
    def _are_active(self, sizes: np.ndarray) -> np.ndarray:
        return sizes >= min(0.75, sizes.max())

    # Which component emitted each row.

    def _chances(self, x: np.ndarray, values: Values) -> np.ndarray:
        emission = EMISSIONS[self.emission]
        return log_chances(emission, emission.statistics(x), values)

    def _joint(self, cases: Corpus, values: Values) -> np.ndarray:
        """… × rows × components: the log probability of the component and the row."""
        return np.log(values["pi"])[..., cases.domain, :] + self._chances(cases.counts, values)

    def _with_new_domain(self) -> dict[str, np.ndarray]:
        pi = self._shared_means["pi"]
        return self._shared_means | {"pi": np.vstack([pi, pi.mean(axis=0)])}

    def _log_densities(self, x: np.ndarray) -> np.ndarray:
        """Rows × domains and a new one. A row may also be the first of a new component."""
        emission, values = EMISSIONS[self.emission], self._with_new_domain()
        chances = self._chances(x, values)
        known = np.log(softmax(chances, axis=1) @ values["pi"].T * self._n_rows)
        known += logsumexp(chances, axis=1, keepdims=True)
        new = emission.evidence(emission.statistics(x))
        return np.logaddexp(known, new[:, None]) - np.log1p(self._n_rows)

    @_unless_words
    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        return softmax(self._joint(data[documents], values), axis=-1) + np.finfo(float).tiny

    @_unless_words
    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        blocks = (self._joint(block, self._with_new_domain()) for block in _blocks(corpus))
        return np.vstack([softmax(each[:, self._topics], axis=1) for each in blocks])

    @_unless_words
    def _domain_topics(self) -> np.ndarray:
        return (self._centre + self._scale * self._shared_means["phi"][self._topics])[None]

    # Diagnostics and ArviZ's groups. The observations are the rows.

    @_unless_words
    def _identified(self, data: Corpus, draws: xr.Dataset) -> xr.Dataset:
        judged = data[np.arange(0, len(data), 1 + len(data) // _JUDGED_ROWS)]
        densities = self._log_likelihood(judged, draws)
        return xr.Dataset({"log_density": (("chain", "draw", "row"), densities)})

    @_unless_words
    def _observed(self, data: Corpus) -> np.ndarray:
        return self._centre + self._scale * data.counts

    @_unless_words
    def _log_likelihood(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        densities = for_each_draw(draws, lambda draw: logsumexp(self._joint(data, draw), axis=1))
        return densities - ~np.isnan(data.counts) @ np.log(self._scale)

    @_unless_words
    def _replicate(self, data: Corpus, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def rows(draw: Values) -> np.ndarray:
            weights = draw["pi"][data.domain]
            components = (weights / rng.exponential(size=weights.shape)).argmax(axis=1)
            return EMISSIONS[self.emission].draw(draw, components, rng)

        return self._centre + self._scale * for_each_draw(draws, rows)

    @_unless_words
    def _resimulate(self, data: Corpus, draw: xr.Dataset, rng: np.random.Generator) -> Corpus:
        rows = self._replicate(data, draw, rng)[0, 0]
        return replace(data, counts=(rows - self._centre) / self._scale)

    @_unless_words
    def _prior_outcomes(self, data: Corpus, draws: int) -> np.ndarray:
        return TransferEstimator._prior_outcomes(self, data, draws)


def _blocks(rows: Any) -> Iterator[Any]:
    return (rows[each] for each in gen_batches(len(rows), _ROWS_AT_ONCE))
