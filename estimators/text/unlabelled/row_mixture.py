"""A topic model whose `emission` may instead be a whole row, which then counts as one token."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp, softmax
from sklearn.utils import gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.emissions import EMISSIONS, log_chances
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows, Table, in_blocks, is_frame
from bayes_transfer.estimators.measurements import MeasurementTable
from bayes_transfer.estimators.text.anchors import anchored_start
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.unlabelled.capped import CappedTopics
from bayes_transfer.estimators.text.unlabelled.cases import Cases, cluster_estimates, clustered
from bayes_transfer.inference.draws import for_each_draw
from bayes_transfer.inference.limits import require_memory
from bayes_transfer.inference.structure import Structure

_JUDGED_ROWS, _ROWS_AT_ONCE = 50, 5000

_with_words = available_if(lambda model: model._of_words)
_with_rows = available_if(lambda model: not model._of_words)


class RowMixture(CappedTopics):
    """Base of a model in which a row may pick one component, by its domain's weights `pi`.

    Parameters
    ----------
    emission
        "words" gives each token a topic. "gaussian" and "bernoulli" give each row of real or of
        binary features one component; cells may then be missing.
    """

    emission: Literal["words", "gaussian", "bernoulli"] = "words"

    coherence = _with_words(CappedTopics.coherence)
    count_unknown_words = _with_words(CappedTopics.count_unknown_words)
    distinctive_words = _with_words(CappedTopics.distinctive_words)
    to_pyldavis = _with_words(CappedTopics.to_pyldavis)

    @_with_rows
    def log_density(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The log density of each row's known cells under its domain's mixture, in X's units."""

        def of_block(rows: Rows) -> np.ndarray:
            cases = self._read(rows)
            own = self._log_densities(cases.counts)[np.arange(len(cases)), cases.domain]
            return own - self._log_scales(cases)

        return in_blocks(of_block, self._new_rows(X, None, domains), _ROWS_AT_ONCE)

    @_with_rows
    def domain_probabilities(self, X: Any) -> pd.DataFrame:
        """The probability that each row is from each domain, if all are equally common."""

        def of_block(rows: Rows) -> np.ndarray:
            return softmax(self._log_densities(self._features(rows.X))[:, :-1], axis=1)

        check_is_fitted(self)
        table = self._split_input(X, None, None)[0]
        table = table if is_frame(X) else self._with_fitted_columns(table)
        found = in_blocks(of_block, Rows(table, None, np.zeros(table.shape[0], int)), _ROWS_AT_ONCE)
        return pd.DataFrame(found, X.index if isinstance(X, pd.DataFrame) else None, self.domains_)

    def held_out_scores(self, X: Any, *, domains: Any = None) -> pd.DataFrame:
        if self._of_words:
            return super().held_out_scores(X, domains=domains)
        return pd.DataFrame({"tokens": 1.0, "log_likelihood": self.log_density(X, domains=domains)})

    def top_words(self, n: int = 10, domain: Hashable = None) -> pd.DataFrame:
        if self._of_words:
            return super().top_words(n, domain)
        check_is_fitted(self)
        return self._best_words(self._shared_means["phi"][self._topics], n)

    @property
    def _of_words(self) -> bool:
        return self.emission == "words"

    @property
    def _emission(self) -> Any:
        return EMISSIONS[self.emission]

    # Input.

    def _takes_shards(self) -> bool:
        return self._of_words

    def _learn_vocabulary(self, rows: Rows, chosen: np.ndarray | None = None) -> Corpus:
        if self._of_words:
            return super()._learn_vocabulary(rows, chosen)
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
        return clustered(self._read(rows), self._emission, self._cap, self._rng())

    def _read(self, rows: Rows) -> Corpus:
        if self._of_words:
            return super()._read(rows)
        return Cases.unlabelled(self._features(rows.X), rows.domain.clip(max=len(self.domains_)))

    def _words(self) -> np.ndarray:
        return super()._words() if self._of_words else self._table.names.to_numpy()

    def _features(self, X: Table) -> np.ndarray:
        x = self._table.read(X)
        if self.emission == "bernoulli" and (wrong := (x != 0) & (x != 1) & ~np.isnan(x)).any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"emission='bernoulli' takes 0, 1 or a missing cell, but column "
                f"{self._words().tolist()[column]!r} has {x[row, column]:g}."
            )
        return (x - self._centre) / self._scale

    def _in_units(self, x: np.ndarray) -> np.ndarray:
        return self._centre + self._scale * x

    def _log_scales(self, cases: Corpus) -> np.ndarray:
        """What standardising added to each row's log density."""
        return ~np.isnan(cases.counts) @ np.log(self._scale)

    # Fitting.

    def _structure(self, data: Corpus) -> Structure:
        structure = super()._structure(data)
        return structure if self._of_words else replace(structure, mergeable=None)

    def _n_components(self, data: Corpus) -> int:
        """Under cvb a spare component would overfit some rows, so it has just the clusters."""
        return data.labels.max() + 1 if self._by_cvb and not self._of_words else self._cap

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        if self._of_words:
            return anchored_start(data.counts, self._cap, self._rng())
        return cluster_estimates(data, self._emission, len(self.domains_), self._n_components(data))

    def _rows_per_component(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        means = {str(name): each.to_numpy().mean(axis=(0, 1)) for name, each in draws.items()}
        return self._weights(data, means, np.arange(len(data))).sum(axis=0)

    def _are_active(self, sizes: np.ndarray) -> np.ndarray:
        return super()._are_active(sizes) if self._of_words else sizes >= min(0.75, sizes.max())

    # Which component emitted each row.

    def _chances(self, x: np.ndarray, values: Values) -> np.ndarray:
        return log_chances(self._emission, self._emission.statistics(x), values)

    def _joint(self, cases: Corpus, values: Values) -> np.ndarray:
        """… × rows × components: the log probability of the component and the row."""
        return np.log(values["pi"])[..., cases.domain, :] + self._chances(cases.counts, values)

    def _with_new_domain(self) -> dict[str, np.ndarray]:
        pi = self._shared_means["pi"]
        return self._shared_means | {"pi": np.vstack([pi, pi.mean(axis=0)])}

    def _log_densities(self, x: np.ndarray) -> np.ndarray:
        """Rows × domains and a new one. A row may also be the first of a new component."""
        emission, values = self._emission, self._with_new_domain()
        chances = self._chances(x, values)
        known = np.log(softmax(chances, axis=1) @ values["pi"].T * self._n_rows)
        known += logsumexp(chances, axis=1, keepdims=True)
        new = emission.evidence(emission.statistics(x))
        return np.logaddexp(known, new[:, None]) - np.log1p(self._n_rows)

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        if self._of_words:
            return super()._weights(data, values, documents)
        return softmax(self._joint(data[documents], values), axis=-1) + np.finfo(float).tiny

    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        if self._of_words:
            return super()._fold_in(corpus)
        blocks = (self._joint(block, self._with_new_domain()) for block in _blocks(corpus))
        return np.vstack([softmax(each[:, self._topics], axis=1) for each in blocks])

    def _domain_topics(self) -> np.ndarray:
        if self._of_words:
            return super()._domain_topics()
        return self._in_units(self._shared_means["phi"][self._topics])[None]

    # Diagnostics and ArviZ's groups. The observations are the rows.

    def _identified(self, data: Corpus, draws: xr.Dataset) -> xr.Dataset:
        if self._of_words:
            return super()._identified(data, draws)
        judged = data[np.arange(0, len(data), 1 + len(data) // _JUDGED_ROWS)]
        densities = self._log_likelihood(judged, draws)
        return xr.Dataset({"log_density": (("chain", "draw", "row"), densities)})

    def _observed(self, data: Corpus) -> np.ndarray:
        return super()._observed(data) if self._of_words else self._in_units(data.counts)

    def _log_likelihood(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        if self._of_words:
            return super()._log_likelihood(data, draws)
        densities = for_each_draw(draws, lambda draw: logsumexp(self._joint(data, draw), axis=1))
        return densities - self._log_scales(data)

    def _replicate(self, data: Corpus, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        if self._of_words:
            return super()._replicate(data, draws, rng)

        def rows(draw: Values) -> np.ndarray:
            weights = draw["pi"][data.domain]
            components = (weights / rng.exponential(size=weights.shape)).argmax(axis=1)
            return self._emission.draw(draw, components, rng)

        return self._in_units(for_each_draw(draws, rows))

    def _resimulate(self, data: Corpus, draw: xr.Dataset, rng: np.random.Generator) -> Corpus:
        if self._of_words:
            return super()._resimulate(data, draw, rng)
        rows = self._replicate(data, draw, rng)[0, 0]
        return replace(data, counts=(rows - self._centre) / self._scale)

    def _prior_outcomes(self, data: Corpus, draws: int) -> np.ndarray:
        if self._of_words:
            return super()._prior_outcomes(data, draws)
        return TransferEstimator._prior_outcomes(self, data, draws)


def _blocks(rows: Any) -> Iterator[Any]:
    return (rows[each] for each in gen_batches(len(rows), _ROWS_AT_ONCE))
