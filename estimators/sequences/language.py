"""The base of the language models: everything that follows from draws of `a`, `b` and `lam`."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.backoff import OWN, SHARED, Counts, next_token
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.arviz_groups import thinned
from bayes_transfer.estimators.sequences.language_evidence import language_evidence
from bayes_transfer.estimators.sequences.language_input import LanguageInput, Text
from bayes_transfer.estimators.sequences.ngrams import Grams
from bayes_transfer.estimators.verdict import Evidence

# The posterior is narrow, so a few draws carry it.
_PREDICTION_DRAWS = 16
_NUMBERS_AT_ONCE = 50_000


class LanguageModel(LanguageInput):
    """Base of the models that give the probability of a token from those before it."""

    def predict_proba(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The probability that each of `vocabulary_` comes next after each row's tokens."""
        return np.vstack(list(self._next_words(X, domains)))

    def predict(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The likeliest token to come next, other than "<unk>". "</s>" ends the sentence."""
        best = [1 + block[:, 1:].argmax(axis=1) for block in self._next_words(X, domains)]
        return self.vocabulary_[np.concatenate(best)]

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log probability of each sentence, its end included."""
        grams = self._read(X, domains)
        return np.bincount(grams.sentence, self._log_proba(grams))

    def perplexity(self, X: Any, *, domains: Any = None) -> float:
        """Per token, counting each end and each "<unk>". Compare it only over one vocabulary."""
        return float(np.exp(-self.score(X, domains=domains)))

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The log probability per token: minus the log of `perplexity`."""
        return float(self._log_proba(self._read(X, domains)).mean())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how much each domain backs off to the shared model, at each order."""
        check_is_fitted(self)
        label = "weight of the shared model, 1 − λ"
        return plots.heat_map(self._shares(), ax, title="Reliance on what is shared", label=label)

    def _read(self, X: Any, domains: Any) -> Grams:
        rows = self._new_rows(X, None, domains)
        return self._grams(self._words(rows), rows.domain.clip(max=len(self.domains_)))

    def _log_proba(self, grams: Grams) -> np.ndarray:
        blocks = (grams[part] for part in gen_batches(len(grams), _NUMBERS_AT_ONCE))
        proba = [self._mean_proba(self._tables.counts(each), each.domain) for each in blocks]
        return np.log(np.concatenate(proba))

    def _next_words(self, X: Any, domains: Any) -> Iterator[np.ndarray]:
        grams = self._read(X, domains)
        ends = grams[np.diff(grams.sentence, append=-1) != 0]
        for part in gen_batches(len(ends), 1 + _NUMBERS_AT_ONCE // len(self.vocabulary_)):
            counts = self._tables.counts_of_every_word(ends[part])
            yield self._mean_proba(counts, ends.domain[part, None])

    def _mean_proba(self, counts: Counts, domain: np.ndarray) -> np.ndarray:
        return np.mean(list(self._proba(counts, domain, self._few_draws)), axis=0)

    @cached_property
    def _few_draws(self) -> xr.Dataset:
        return thinned(self.idata_, _PREDICTION_DRAWS)["posterior"].to_dataset()

    def _proba(self, counts: Counts, domain: np.ndarray, draws: xr.Dataset) -> Iterator[np.ndarray]:
        for a, b, lam in self._parameters(draws, domain):
            yield next_token(counts, a, b, lam, 1 / len(self.vocabulary_), len(lam))

    def _parameters(self, draws: xr.Dataset, domain: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """Each draw, shaped for tokens of these domains. One without text uses the shared model."""
        a, b, lam = (draws[name].to_numpy() for name in ("a", "b", "lam"))
        for at in np.ndindex(a.shape[:2]):
            own = np.pad(lam[at], ((0, 0), (0, 1))) * self._has_text
            shape = a[at].shape + (1,) * domain.ndim
            yield a[at].reshape(shape), b[at].reshape(shape), own[:, domain]

    def _shares(self) -> pd.DataFrame:
        lam = self.idata_["posterior"]["lam"].mean(("chain", "draw")).to_pandas()
        return 1 - (lam * self._has_text[:-1]).T

    def _evidence(self, target: int, sources: Mapping[Hashable, int]) -> Evidence:
        data = self._training_data("This report")
        scored = data.scored & (data.grams.domain == target)
        sizes = (len(self.vocabulary_), self.min_count)
        return language_evidence(data.grams, scored, sources, *sizes, self._rng())

    def _notes(self) -> tuple[str, ...]:
        exposed = "With min_count=1, the training sentences can be read back from this model."
        method = "The labelled rows are the target's sentences, or a sample, held out in turn."
        return (method, exposed) if self.min_count == 1 else (method,)

    def _observed(self, data: Text) -> np.ndarray:
        return data.grams.token[data.scored]

    def _log_likelihood(self, data: Text, draws: xr.Dataset) -> np.ndarray:
        logs = np.log(list(self._proba(data.counts, data.domain, draws)))
        return logs.reshape(draws.sizes["chain"], draws.sizes["draw"], -1)

    def _replicate(self, data: Text, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        rows, replicates = self._tables.rows(data.grams[data.scored]), []
        for a, b, lam in self._parameters(draws, data.domain):
            listed = self._tables.draw(rows, a, b, rng)
            own = shared = rng.integers(len(self.vocabulary_), size=len(data.domain))
            for k, stays in enumerate(rng.random(lam.shape) < lam):
                shared = np.where(listed[SHARED, k] < 0, shared, listed[SHARED, k])
                own = np.where(listed[OWN, k] < 0, np.where(stays, own, shared), listed[OWN, k])
            replicates.append(own)
        return np.reshape(replicates, (draws.sizes["chain"], draws.sizes["draw"], -1))
