"""Whether sources help a language model: held-out sentences under tables with and without them."""

from collections.abc import Hashable, Mapping

import numpy as np
from scipy import optimize
from scipy.special import expit

from bayes_transfer.blocks.backoff import Counts, next_token
from bayes_transfer.estimators.held_out import cross_validated, held_out_evidence, no_evidence
from bayes_transfer.estimators.sequences.ngrams import Grams, held_out_counts
from bayes_transfer.estimators.verdict import Evidence


def language_evidence(
    grams: Grams,
    scored: np.ndarray,
    sources: Mapping[Hashable, int],
    n_words: int,
    min_count: int,
    rng: np.random.Generator,
) -> Evidence:
    """The evidence in the target's `scored` tokens, about `sources` given by name.

    The rival has the sources' words in random order: it knows only how common they are.
    """
    is_source = np.isin(grams.domain, list(sources.values()))
    sentence = np.unique(grams.sentence[scored], return_inverse=True)[1]
    n_sentences = len(np.unique(sentence))
    if n_sentences < 2 or not sources:
        return no_evidence(n_sentences, sources)

    def logs(lent: np.ndarray, shuffled: bool = False) -> np.ndarray:
        kept = lent | ~is_source
        part = grams[kept]
        if shuffled:
            part.token[lent[kept]] = rng.permutation(grams.token[lent])
        counts = held_out_counts(part, scored[kept], n_words, min_count)
        return _cross_fitted(np.array(counts), sentence, n_words)

    together = logs(is_source)
    relation = together - logs(is_source, shuffled=True)
    by_source = {
        name: relation
        if len(sources) == 1
        else logs(grams.domain == each) - logs(grams.domain == each, shuffled=True)
        for name, each in sources.items()
    }
    return held_out_evidence(
        n_sentences, together - logs(np.zeros_like(scored)), relation, by_source
    )


def _cross_fitted(counts: np.ndarray, sentence: np.ndarray, n_words: int) -> np.ndarray:
    """Each sentence's log probability, under the parameters that suit the other half of them."""
    order = counts.shape[2]

    def logs(point: np.ndarray, part: np.ndarray) -> np.ndarray:
        a, b, lam = np.split(point.reshape(5, order, 1), [2, 4])
        return np.log(
            next_token(Counts(*part), expit(a), np.exp(b), expit(lam[0]), 1 / n_words, order)
        )

    def score(kept: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        part = counts[..., np.isin(sentence, kept)]
        best = optimize.minimize(
            lambda point: point @ point / 8 - logs(point, part).sum(),
            np.zeros(5 * order),
            method="L-BFGS-B",
            options={"ftol": 1e-5},
        )
        return np.bincount(sentence, logs(best.x, counts))[held_out]

    return cross_validated(np.unique(sentence), 2, score)
