"""Whether sources help a tagger, by cross-validating quick fits of the posterior mode.

A fit that starts from the sources' weights, and is pulled back to them, is compared with one that
is pulled to zero. The sources' weights are fitted without the target, so nothing leaks.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import optimize, sparse

from bayes_transfer.blocks.forward import value_and_gradients
from bayes_transfer.estimators.held_out import held_out_evidence, no_evidence
from bayes_transfer.estimators.sequences.tagged import Tagged, log_probabilities
from bayes_transfer.estimators.verdict import Evidence

METHOD = (
    "The evidence is from the target's sentences, held out in turn from fits of the posterior mode "
    "with every scale at 1."
)
_FOLDS, _ITERATIONS = 3, 25
# A source is judged by about this many of its tokens, and a larger target by one fold only.
_SOURCE_TOKENS, _TARGET_TOKENS = 20_000, 3_000


@dataclass(frozen=True)
class Refits:
    """Fits to one domain at a time. A point is the `pairs`' weights, then the transitions."""

    data: Tagged
    pairs: sparse.csr_matrix
    allowed: np.ndarray
    bias: int

    def evidence(
        self, target: int, sources: Mapping[Hashable, int], rng: np.random.Generator
    ) -> Evidence:
        """What the held-out sentences of the target say of `sources`, given by name."""
        own = rng.permutation(np.flatnonzero(self.data.domain == target))
        if not (len(own) and sources):
            return no_evidence(len(own), sources)
        lent = [self._mode(self._sample(each, rng), each, self._zero) for each in sources.values()]
        from_all = np.sum(lent, axis=0) / np.count_nonzero(lent, axis=0).clip(min=1)
        held_out = partial(self._held_out, own, target)
        alone, rival, together = map(held_out, (self._zero, self._frequencies(target), from_all))
        singly = map(held_out, lent) if len(lent) > 1 else [together]
        by_source = [each - rival for each in singly]
        return held_out_evidence(
            len(own), together - alone, together - rival, dict(zip(sources, by_source, strict=True))
        )

    @property
    def _zero(self) -> np.ndarray:
        n_tags = self.pairs.shape[1]
        return np.zeros(self.pairs.nnz + (n_tags + 1) * n_tags)

    def _sample(self, domain: int, rng: np.random.Generator) -> np.ndarray:
        rows = rng.permutation(np.flatnonzero(self.data.domain == domain))
        return rows[: 1 + np.searchsorted(self.data.tags.lengths[rows].cumsum(), _SOURCE_TOKENS)]

    def _frequencies(self, target: int) -> np.ndarray:
        """A point that knows how common each tag is in the sources, and nothing else."""
        tags = self.data.tags[np.flatnonzero(self.data.domain != target)].values
        counts, point = np.bincount(tags, minlength=self.pairs.shape[1]), self._zero
        biases = point[self.pairs.indptr[self.bias] : self.pairs.indptr[self.bias + 1]]
        biases[counts > 0] = np.log(counts[counts > 0] / counts[counts > 0].mean())
        return point

    def _held_out(self, rows: np.ndarray, domain: int, prior: np.ndarray) -> np.ndarray:
        is_large = self.data.tags.lengths[rows].sum() > _TARGET_TOKENS
        fold, logs = np.arange(len(rows)) % _FOLDS, []
        for each in np.unique(fold)[: 1 if is_large else None]:
            point = self._mode(rows[fold != each], domain, prior)
            weights, transitions = np.split(point, [self.pairs.nnz])
            part = self.data[rows[fold == each]]
            scores = part.scores(self.pairs, weights, self.allowed[domain])
            transitions = transitions.reshape(-1, scores.shape[1])
            logs.append(log_probabilities(scores, transitions, part.tags))
        return np.concatenate(logs)

    def _mode(self, rows: np.ndarray, domain: int, prior: np.ndarray) -> np.ndarray:
        """The most probable point given these sentences, under independent N(prior, 1)."""
        part, n_tags = replace(self.data[rows], domain=np.zeros_like(rows)), self.pairs.shape[1]
        chains, pair, _ = part.chains(self.pairs, self.allowed[[domain]])
        moving = np.append(pair, np.arange(self.pairs.nnz, len(prior)))

        def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
            weights, transitions = np.split(prior[moving] + change, [len(pair)])
            value, *slopes = value_and_gradients(
                weights, transitions.reshape(1, -1, n_tags), *chains
            )
            return change @ change / 2 - value, change - np.concatenate(slopes, axis=None)

        options, point = {"maxiter": _ITERATIONS}, prior.copy()
        point[moving] += optimize.minimize(
            loss, np.zeros(len(moving)), jac=True, method="L-BFGS-B", options=options
        ).x
        return point
