"""A topic model's observations are its tokens: what diagnostics and ArviZ need of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_transfer.blocks.admixture_passes import cell_probabilities
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.text.corpus import Corpus, draw_words
from bayes_transfer.inference.limits import require_memory

_JUDGED = 50

type Values = Mapping[str, np.ndarray]


class TokenModel(TransferEstimator):
    """Base of the models in which a token of document i is drawn from theta[i] · phi."""

    def _words(self) -> np.ndarray:
        raise NotImplementedError

    def _fitted(self, data: Corpus) -> np.ndarray:
        """Which documents the model is fitted to; the others are folded in."""
        return np.ones(len(data), dtype=bool)

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        """The topic weights of some fitted documents, after any leading axes of the `values`."""
        return values["theta"][..., documents, :]

    def _identified(self, data: Corpus, draws: xr.Dataset) -> xr.Dataset:
        """For some words, the chance that two tokens of one document are both that word."""
        documents = _spaced(np.flatnonzero(self._fitted(data)))
        words = _spaced(np.arange(data.counts.shape[1]))
        values = _as_arrays(draws)
        weights, phi = self._weights(data, values, documents), values["phi"][..., words]
        chances = np.square(weights @ phi).mean(axis=-2)
        return xr.Dataset(
            {"repeat_probability": (("chain", "draw", "word"), chances)},
            coords={"word": self._words()[words]},
        )

    def _observed(self, data: Corpus) -> np.ndarray:
        return data[self._fitted(data)].tokens()[1]

    def _log_likelihood(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        def one(theta: Any, phi: Any, documents: Any, words: Any) -> np.ndarray:
            return np.log(cell_probabilities(theta, np.ascontiguousarray(phi.T), documents, words))

        return self._for_each_draw(data, draws, one)

    def _replicate(self, data: Corpus, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def one(theta: Any, phi: Any, documents: Any, words: Any) -> np.ndarray:
            return draw_words(theta, phi, documents, rng)

        return self._for_each_draw(data, draws, one)

    def _resimulate(self, data: Corpus, draw: xr.Dataset, rng: np.random.Generator) -> Corpus:
        return data[self._fitted(data)].with_words(self._replicate(data, draw, rng)[0, 0])

    def _prior_outcome(self, X: Any) -> None:
        return None

    def _prior_outcomes(self, data: Corpus, draws: int) -> np.ndarray:
        return self._words()[TransferEstimator._prior_outcomes(self, data, draws)]

    def _for_each_draw(self, data: Corpus, draws: xr.Dataset, of_tokens: Any) -> np.ndarray:
        fitted = np.flatnonzero(self._fitted(data))
        shape = (draws.sizes["chain"], draws.sizes["draw"])
        n_bytes = 16.0 * np.prod(shape) * data.counts.sum()
        require_memory(n_bytes, "A value for each draw and token", "Ask for fewer draws.")
        tokens, values, results = data[fitted].tokens(), _as_arrays(draws), []
        for position in np.ndindex(shape):
            draw = {name: each[position].astype(float) for name, each in values.items()}
            results.append(of_tokens(self._weights(data, draw, fitted), draw["phi"], *tokens))
        return np.reshape(results, (*shape, -1))


def _spaced(positions: np.ndarray) -> np.ndarray:
    return positions[:: 1 + (len(positions) - 1) // _JUDGED]


def _as_arrays(draws: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): variable.to_numpy() for name, variable in draws.items()}
