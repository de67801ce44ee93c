"""Fold new documents into fitted topics: find their own variables, with the shared ones held."""

import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from bayes_transfer.estimators.frames import Rows, in_blocks
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.readable import ReadableTopics
from bayes_transfer.estimators.text.tokens import by_table, log_probabilities, taken
from bayes_transfer.inference import cvb
from bayes_transfer.inference.priors import with_priors

# Draws under a small eta can underflow, and a word of probability 0 could not be folded in.
_LEAST_PROBABILITY = 1e-14
# Documents × topics in a block. Each block builds a model, so blocks grow with the input, up to a
# size at which building costs little.
_FEWEST_NUMBERS, _MOST_NUMBERS, _BLOCKS = 125_000, 2_000_000, 16
_MOST_DOCUMENTS = 20_000


@contextmanager
def _promptly_collected() -> Iterator[None]:
    """Free a block's model at once. Graphs are cycles, so its counts would wait for the collector.

    While that is paused, all new objects stay in its youngest generation, which is quick to search.
    """
    if paused := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if paused:
            gc.collect(0)
            gc.enable()


class FoldingIn(ReadableTopics):
    """Base that knows a fit's posterior means. `_topics` are the components that are in use."""

    _per_document: ClassVar[tuple[str, ...]] = ("theta",)
    # Variables whose first axis is the domain. A domain first seen at prediction gets their mean.
    _per_domain: ClassVar[tuple[str, ...]] = ()

    # What a model may override.

    def _read(self, rows: Rows) -> Corpus:
        domain = rows.domain.clip(max=len(self.domains_))
        return Corpus.unlabelled(self._vocabulary.read(rows.X)[0], domain)

    def _shown(self, weights: np.ndarray) -> np.ndarray:
        """From weights of the components in use to weights of the topics that users see."""
        return weights

    def _domain_topics(self) -> np.ndarray:
        """Domains × the topics that users see × words. One table may serve all domains."""
        return self._mean_tables[: len(self.domains_)]

    def _known(self) -> dict[str, np.ndarray]:
        """The values at which the variables that documents share are held, to fold new ones in."""
        known = {name: _above_zero(mean) for name, mean in self._shared_means.items()}
        for name in self._per_domain:
            known[name] = np.concatenate([known[name], known[name].mean(axis=0, keepdims=True)])
        if len(unused := np.setdiff1d(range(self._tables(known).shape[1]), self._topics)):
            known["phi"] = known["phi"].copy(order="K")
            known["phi"][..., unused, :] = 0
        return known

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        """The model of documents that are to be folded in."""
        return self._build(corpus)

    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        """A block of new documents' weights of the components in use."""
        return self._in_use(self._mixture(self._folded_values(corpus), corpus.domain))

    # What they share.

    def _means(self, names: Collection[str]) -> dict[str, np.ndarray]:
        """The posterior means of those of these variables that the model has."""
        by_cvb = self._diagnostics.engine == "cvb"
        group = self.idata_["variational" if by_cvb else "posterior"].to_dataset()
        group = group[[name for name in names if name in group]]
        if by_cvb:
            return cvb.means(group)
        return {str(name): each.to_numpy().mean(axis=(0, 1)) for name, each in group.items()}

    @cached_property
    def _shared_means(self) -> dict[str, np.ndarray]:
        names = map(str, self.idata_["posterior"].data_vars)
        return self._means([name for name in names if name not in self._per_document])

    @cached_property
    def _known_in_float32(self) -> dict[str, np.ndarray]:
        return {name: value.astype(np.float32) for name, value in self._known().items()}

    @cached_property
    def _mean_tables(self) -> np.ndarray:
        """The tables of the components in use, with one more for new domains if they differ."""
        return _above_zero(taken(self._tables(self._known()), self._topics, axis=1))

    def _in_use(self, weights: np.ndarray) -> np.ndarray:
        weights = np.require(taken(weights, self._topics, axis=1), requirements="W")
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _for_documents(
        self, answer: Callable[[Corpus], np.ndarray], X: Any, domains: Any
    ) -> np.ndarray:
        """An answer for each document of `X`, by a function that folds a block of them in."""
        rows = self._new_rows(X, None, domains)
        return self._by_blocks(lambda block: answer(self._read(block)), rows)

    def _transform(self, X: Any, domains: Any = None) -> np.ndarray:
        return self._for_documents(lambda block: self._shown(self._fold_in(block)), X, domains)

    def _topic_weights(self, corpus: Corpus) -> np.ndarray:
        return self._by_blocks(lambda block: self._shown(self._fold_in(block)), corpus)

    def _by_blocks(self, answer: Callable[[Any], np.ndarray], documents: Any) -> np.ndarray:
        """An answer for each of a `Corpus` or of `Rows`, by a function that folds them in."""
        # A block also works out the model's tables, so large ones get large blocks.
        tables = sum(each.size for each in self._known_in_float32.values()) // 8
        width = len(self._topics)
        numbers = np.clip(len(documents) * width // _BLOCKS, _FEWEST_NUMBERS, _MOST_NUMBERS)
        return in_blocks(answer, documents, min(max(numbers, tables) // width, _MOST_DOCUMENTS) + 1)

    @_promptly_collected()
    def _folded_values(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """The posterior means of new documents' own variables, beside the `_known` ones."""
        model, known = self._model_of_new(corpus), self._known_in_float32
        free = [each.name for each in model.free_RVs]
        own = [name for name in free if name not in known]
        model = with_priors(model, {k: v for k, v in (self.priors or {}).items() if k in own})
        return known | cvb.fold_in(model, {name: known[name] for name in free if name in known})

    def _held_out(self, corpus: Corpus) -> np.ndarray:
        """A block's tokens, and the log likelihood of each half of them given the other."""
        halves, total = corpus.halves(), np.zeros(len(corpus))
        for seen, unseen in (halves, halves[::-1]):
            cells, weights = unseen.counts.tocoo(), self._fold_in(seen)
            logs = by_table(
                log_probabilities, weights, self._mean_tables, corpus.domain, *cells.coords
            )
            total += np.bincount(cells.row, cells.data * logs, len(corpus))
        return np.column_stack([corpus.lengths, total])


def _above_zero(table: np.ndarray) -> np.ndarray:
    """Probabilities may underflow, and then rule a word out. Signed values stay as they are."""
    underflows = 0 <= table.min(initial=1) < _LEAST_PROBABILITY
    return table.clip(min=_LEAST_PROBABILITY) if underflows else table
