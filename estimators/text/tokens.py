"""A topic model's observations are its tokens: what diagnostics and ArviZ need of them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_transfer.blocks.admixture_passes import cell_probabilities
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.text.corpus import Corpus, draw_words
from bayes_transfer.inference.draws import for_each_draw

_JUDGED = 50

type Values = Mapping[str, np.ndarray]
# From weights, one table, and some tokens' documents and words, to a number for each token.
type OfTokens = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class TokenModel(TransferEstimator):
    """Base of the models in which a token is drawn from its document's weights times a table.

    `values` are the free variables by name, and may have leading axes such as chain and draw.
    """

    def _mixture(self, values: Values, domain: np.ndarray) -> np.ndarray:
        """… × documents × components, for the model's documents, which are from these domains."""
        return values["theta"]

    def _tables(self, values: Values) -> np.ndarray:
        """… × domains × components × words. One table may serve all domains."""
        return values["phi"][..., None, :, :]

    def _words(self) -> np.ndarray:
        raise NotImplementedError

    def _fitted(self, data: Corpus) -> np.ndarray:
        """Which documents the model is fitted to; the others are folded in."""
        return np.ones(len(data), dtype=bool)

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        """The topic weights of some fitted documents, after any leading axes of the `values`."""
        fitted = self._fitted(data)
        return taken(self._mixture(values, data.domain[fitted]), fitted.cumsum()[documents] - 1, -2)

    def _identified(self, data: Corpus, draws: xr.Dataset) -> xr.Dataset:
        """For some words, the chance that two tokens of one document are both that word."""
        documents = _spaced(np.flatnonzero(self._fitted(data)))
        words = _spaced(np.arange(data.counts.shape[1]))
        values = _as_arrays(draws)
        weights, tables = self._weights(data, values, documents), self._tables(values)[..., words]
        groups = _rows_by_table(tables, data.domain[documents])
        squares = [
            np.square(weights[..., rows, :] @ tables[..., table, :, :]).sum(axis=-2)
            for table, rows in groups.items()
        ]
        chances = sum(squares) / len(documents)
        return xr.Dataset(
            {"repeat_probability": (("chain", "draw", "word"), chances)},
            coords={"word": self._words()[words]},
        )

    def _observed(self, data: Corpus) -> np.ndarray:
        return data[self._fitted(data)].tokens()[1]

    def _log_likelihood(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        return self._for_each_draw(data, draws, log_probabilities)

    def _replicate(self, data: Corpus, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def drawn(theta: Any, phi: Any, documents: Any, words: Any) -> np.ndarray:
            return draw_words(theta, phi, documents, rng)

        return self._for_each_draw(data, draws, drawn)

    def _resimulate(self, data: Corpus, draw: xr.Dataset, rng: np.random.Generator) -> Corpus:
        return data[self._fitted(data)].with_words(self._replicate(data, draw, rng)[0, 0])

    def _prior_outcome(self, X: Any) -> None:
        return None

    def _prior_outcomes(self, data: Corpus, draws: int) -> np.ndarray:
        return self._words()[TransferEstimator._prior_outcomes(self, data, draws)]

    def _for_each_draw(self, data: Corpus, draws: xr.Dataset, of_tokens: OfTokens) -> np.ndarray:
        fitted = np.flatnonzero(self._fitted(data))
        tokens = data[fitted].tokens()

        def answer(draw: Values) -> np.ndarray:
            weights, tables = self._weights(data, draw, fitted), self._tables(draw)
            return by_table(of_tokens, weights, tables, data.domain[fitted], *tokens)

        return for_each_draw(draws, answer, data.counts.sum())


def by_table(
    of_tokens: OfTokens,
    weights: np.ndarray,
    tables: np.ndarray,
    domain: np.ndarray,
    documents: np.ndarray,
    words: np.ndarray,
) -> np.ndarray:
    """`of_tokens` for each token, under the table of its document's domain."""
    if len(tables) == 1 or not len(documents):
        return of_tokens(weights, tables[0], documents, words)
    groups = _rows_by_table(tables, domain[documents])
    parts = [of_tokens(weights, tables[d], documents[at], words[at]) for d, at in groups.items()]
    return np.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]


def log_probabilities(
    theta: np.ndarray, phi: np.ndarray, documents: np.ndarray, words: np.ndarray
) -> np.ndarray:
    return np.log(cell_probabilities(theta, np.ascontiguousarray(phi.T), documents, words))


def taken(array: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    """`array.take`, but the array itself where that would be a copy of it."""
    whole = np.array_equal(positions, np.arange(array.shape[axis]))
    return array if whole else array.take(positions, axis)


def _rows_by_table(tables: np.ndarray, domain: np.ndarray) -> dict[int, np.ndarray]:
    return rows_by_domain(domain if tables.shape[-3] > 1 else np.zeros_like(domain))


def _spaced(positions: np.ndarray) -> np.ndarray:
    return positions[:: 1 + (len(positions) - 1) // _JUDGED]


def _as_arrays(draws: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): variable.to_numpy() for name, variable in draws.items()}
