"""The base of the models that give each token a tag, from scores along a linear chain."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy.special import log_softmax, softmax
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.forward import best_paths, drawn_paths, marginals
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.sequences.features import BIAS
from bayes_transfer.estimators.sequences.sentences import Ragged, lengths
from bayes_transfer.estimators.sequences.tagged import Tagged, log_probabilities, weight_table
from bayes_transfer.estimators.sequences.tagger_evidence import METHOD, Refits
from bayes_transfer.estimators.sequences.tagging_input import TaggingInput
from bayes_transfer.estimators.verdict import Evidence
from bayes_transfer.inference.draws import log_mean_exp
from bayes_transfer.inference.limits import require_memory

START = "(start)"
_SENTENCES_AT_ONCE = 4000

type Weights = tuple[np.ndarray, np.ndarray]


class Scored(NamedTuple):
    """Some sentences under one draw. The `lattice` is their scores, transitions and starts."""

    draw: int
    rows: np.ndarray
    places: np.ndarray
    tags: Ragged
    lattice: tuple[np.ndarray, np.ndarray, np.ndarray]


class Tagger(TaggingInput):
    """Base of the taggers. They supply `_weights`."""

    _prediction_draws = 200

    def predict(self, X: Any, *, domains: Any = None) -> list[np.ndarray]:
        """For each sentence, the tags of the Viterbi path under the posterior mean weights."""
        return self._in_blocks(self._best_tags, self._new_rows(X, None, domains)).tolist()

    def predict_proba(self, X: Any, *, domains: Any = None) -> list[np.ndarray]:
        """For each sentence, its tokens' marginal probabilities, one column for each of `tags_`."""
        return self._in_blocks(self._marginals, self._new_rows(X, None, domains)).tolist()

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> np.ndarray:
        """The log posterior predictive probability of each sentence's tags; NaN if it has none.

        It is -inf if the model does not know one of them, or the sentence's domain lacks it.
        """
        rows = self._require_tags(self._new_rows(X, y, domains))
        return np.where(lengths(rows.y, "y") > 0, self._in_blocks(self._log_density, rows), np.nan)

    def score(self, X: Any, y: Any, *, domains: Any = None) -> float:
        """The share of the labelled tokens that `predict` tags correctly."""
        rows = self._require_tags(self._new_rows(X, y, domains))
        if not (n_labelled := lengths(rows.y, "y").sum()):
            raise ValueError("y has no tagged sentence.")
        return float(self._in_blocks(self._n_right, rows).sum() / n_labelled)

    def weights(self, domain: Hashable = None) -> pd.DataFrame:
        """A domain's posterior mean weights, by default the target's, as features × tags.

        Those of a feature with numeric values are per unit of it.
        """
        table = weight_table(self._pairs, self._mean_weights(self._chosen(domain))[0][0])
        features = self.features_.rename("feature")
        return pd.DataFrame(table / self._units[:, None], features, self.tags_)

    def transitions(self, domain: Hashable = None) -> pd.DataFrame:
        """A domain's posterior mean transition scores, centred, as previous tag × tag."""
        scores = self._mean_weights(self._chosen(domain))[1][0]
        previous = pd.Index([*self.tags_, START], name="previous tag")
        return pd.DataFrame(scores - scores.mean(), previous, pd.Index(self.tags_, name="tag"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the transitions that the target has, or without one those that domains share."""
        position = self._chosen(None)
        used = self._allowed[position]
        scores = self.transitions().loc[np.append(used, True), used]
        table = pd.DataFrame(softmax(scores, axis=1), scores.index, scores.columns)
        title = "Shared transitions" if self._target is None else "The target's transitions"
        return plots.heat_map(table, ax, title=title, label="probability, features aside")

    def _weights(self, draws: xr.Dataset, domain: int, rng: np.random.Generator | None) -> Weights:
        """A domain's weight for each of `_pairs`, and its transitions, after an axis of draws.

        Weights of which the domain's data say nothing are drawn by `rng`, or else are their mean.
        """
        raise NotImplementedError

    def _chosen(self, domain: Hashable) -> int:
        """The domain's position. Without one or a target, that of a domain not yet seen."""
        check_is_fitted(self)
        if domain is not None:
            return self._domain_position(domain)
        return len(self.domains_) if self._target is None else self._target

    def _evidence(self, target: int, sources: Mapping[Hashable, int]) -> Evidence:
        data = self._training_data("This report")
        refits = Refits(data, self._pairs, self._allowed, self.features_.get_loc(BIAS))
        return refits.evidence(target, sources, self._rng())

    def _notes(self) -> tuple[str, ...]:
        skipped = f"{self._n_unlabelled:,} sentences without tags were skipped."
        return (METHOD, skipped) if self._n_unlabelled else (METHOD,)

    def _in_blocks(self, answer: Callable[[Tagged], np.ndarray], rows: Rows) -> np.ndarray:
        return in_blocks(lambda block: answer(self._read(block)), rows, _SENTENCES_AT_ONCE)

    def _best_tags(self, data: Tagged) -> np.ndarray:
        return data.tags.split(self.tags_[self._best_paths(data)])

    def _n_right(self, data: Tagged) -> np.ndarray:
        right = self._best_paths(data) == data.tags.values
        return np.bincount(data.tags.row[right], minlength=len(data.tags))

    def _best_paths(self, data: Tagged) -> np.ndarray:
        tags = np.empty(len(data.tags.values), dtype=int)
        for block in self._scored(data, self._mean_weights):
            tags[block.places] = best_paths(*block.lattice)
        return tags

    def _marginals(self, data: Tagged) -> np.ndarray:
        proba = np.zeros((len(data.tags.values), len(self.tags_)))
        for block in self._scored(data, self._drawn(self._few_draws)):
            proba[block.places] += marginals(*block.lattice)[0]
        return data.tags.split(proba / proba.sum(axis=1, keepdims=True))

    def _log_density(self, data: Tagged) -> np.ndarray:
        draws = self._few_draws
        logs = np.empty((draws.sizes["chain"] * draws.sizes["draw"], len(data.tags)))
        for block in self._scored(data, self._drawn(draws)):
            logs[block.draw, block.rows] = log_probabilities(*block.lattice[:2], block.tags)
        return log_mean_exp(logs)

    def _mean_weights(self, domain: int) -> Weights:
        weights, transitions = self._weights(self._few_draws, domain, None)
        return weights.mean(axis=0, keepdims=True), transitions.mean(axis=0, keepdims=True)

    def _drawn(self, draws: xr.Dataset) -> Callable[[int], Weights]:
        return lambda domain: self._weights(draws, domain, self._rng())

    def _scored(self, data: Tagged, weights_of: Callable[[int], Weights]) -> Iterator[Scored]:
        """Each block of sentences under each draw of its domain's weights."""
        weights_of = lru_cache(maxsize=1)(weights_of)
        for domain, rows in data.tags.blocks(data.domain):
            part, places = data[rows], data.tags.places(rows)
            for draw, (weights, transitions) in enumerate(zip(*weights_of(domain), strict=True)):
                scores = part.scores(self._pairs, weights, self._allowed[domain])
                yield Scored(draw, rows, places, part.tags, (scores, transitions, part.tags.starts))

    def _observed(self, data: Tagged) -> np.ndarray:
        return data.tags.values

    def _log_likelihood(self, data: Tagged, draws: xr.Dataset) -> np.ndarray:
        def given_its_neighbours(block: Scored) -> np.ndarray:
            scores, transitions, _ = block.lattice
            onward = np.pad(transitions[:-1].T, ((0, 1), (0, 0)))
            before, after = block.tags.shifted(-1, beyond=-1), block.tags.shifted(1, beyond=-1)
            logs = log_softmax(scores + transitions[before] + onward[after], axis=1)
            return logs[np.arange(len(logs)), block.tags.values]

        return self._for_each_token(data, draws, given_its_neighbours, float)

    def _replicate(self, data: Tagged, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def drawn(block: Scored) -> np.ndarray:
            return drawn_paths(*block.lattice, rng.random(len(block.places)))

        return self._for_each_token(data, draws, drawn, int)

    def _resimulate(self, data: Tagged, draw: xr.Dataset, rng: np.random.Generator) -> Tagged:
        return replace(data, tags=replace(data.tags, values=self._replicate(data, draw, rng)[0, 0]))

    def _for_each_token(
        self, data: Tagged, draws: xr.Dataset, of_block: Callable[[Scored], np.ndarray], dtype: type
    ) -> np.ndarray:
        shape = (draws.sizes["chain"], draws.sizes["draw"], len(data.tags.values))
        require_memory(8.0 * np.prod(shape), "A value for each draw and token", "Use fewer draws.")
        results: np.ndarray = np.empty((shape[0] * shape[1], shape[2]), dtype)
        for block in self._scored(data, self._drawn(draws)):
            results[block.draw, block.places] = of_block(block)
        return results.reshape(shape)
