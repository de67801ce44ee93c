"""The base of the language models: everything that follows from draws of `a`, `b` and `lam`."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.backoff import OWN, SHARED, Counts, next_token
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.sequences.language_evidence import language_evidence
from bayes_transfer.estimators.sequences.language_input import LanguageInput, Text
from bayes_transfer.estimators.sequences.ngrams import Grams
from bayes_transfer.estimators.verdict import Evidence

_SENTENCES_AT_ONCE, _WORDS_AT_ONCE = 1000, 2**20


class LanguageModel(LanguageInput):
    """Base of the models that give the probability of a token from those before it."""

    # The posterior is narrow, so a few draws carry it.
    _prediction_draws = 16

    def predict_proba(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The probability that each of `vocabulary_` comes next after each row's tokens."""
        return self._of_next_words(X, domains, lambda proba: proba)

    def predict(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The likeliest token to come next, other than "<unk>". "</s>" ends the sentence."""
        best = self._of_next_words(X, domains, lambda proba: 1 + proba[:, 1:].argmax(axis=1))
        return self.vocabulary_[best]

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log probability of each sentence, its end included."""
        return self._logs_and_lengths(X, domains)[:, 0]

    def perplexity(self, X: Any, *, domains: Any = None) -> float:
        """Per token, counting each end and each "<unk>". Compare it only over one vocabulary."""
        return float(np.exp(-self.score(X, domains=domains)))

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The log probability per token: minus the log of `perplexity`."""
        log_proba, n_tokens = self._logs_and_lengths(X, domains).sum(axis=0)
        return float(log_proba / n_tokens)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how much each domain backs off to the shared model, at each order."""
        check_is_fitted(self)
        label = "weight of the shared model, 1 − λ"
        return plots.heat_map(self._shares(), ax, title="Reliance on what is shared", label=label)

    def _read(self, rows: Rows) -> Grams:
        return self._grams(self._words(rows), rows.domain.clip(max=len(self.domains_)))

    def _logs_and_lengths(self, X: Any, domains: Any) -> np.ndarray:
        def of_block(rows: Rows) -> np.ndarray:
            grams = self._read(rows)
            logs = np.log(self._mean_proba(self._tables.counts(grams), grams.domain))
            return np.column_stack([np.bincount(grams.sentence, logs), np.bincount(grams.sentence)])

        return in_blocks(of_block, self._new_rows(X, None, domains), _SENTENCES_AT_ONCE)

    def _of_next_words(
        self, X: Any, domains: Any, kept: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """What is `kept` of rows × words of probabilities."""

        def of_block(rows: Rows) -> np.ndarray:
            grams = self._read(rows)
            ends = grams[np.diff(grams.sentence, append=-1) != 0]
            proba = partial(self._mean_proba, domain=ends.domain[:, None])
            return kept(self._tables.of_every_word(ends, proba))

        rows = self._new_rows(X, None, domains)
        size = min(_SENTENCES_AT_ONCE, 1 + _WORDS_AT_ONCE // len(self.vocabulary_))
        return in_blocks(of_block, rows, size)

    def _mean_proba(self, counts: Counts, domain: np.ndarray) -> np.ndarray:
        return np.mean(list(self._proba(counts, domain, self._few_draws)), axis=0)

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
