"""An n-gram model for each domain, which backs off both to its shorter context and to a shared one.

    a[level, k]  ~ Beta(2, 2)           the discount at order k, in the domains or the shared model
    b[level, k]  ~ LogNormal(1, 2)      the strength; at order 1, LogNormal(log(words / 10), 1)
    lam[k, d]    ~ Beta(1, 1)           how far domain d keeps to itself
    p_d(w | u)   = (n_uw - a t_uw + (b + a Σ_w t_uw) · base) / (b + Σ_w n_uw),   t = min(n, 1)
    base         = lam · p_d(w | u') + (1 - lam) · p_0(w | u)

u' is the context u without its first word. The shared p_0 has the same form, with the counts of all
domains and the base p_0(w | u'). Below single words both are uniform.

What transfers: p_0, with the weight 1 - lam.
When it hurts: all sources share one p_0, so a large unrelated one dilutes a small related one.

Deviations: a pseudo-posterior. Each word has one table, as in Kneser-Ney smoothing, and a, b and
lam are fitted to a sample of held-out sentences. p_0 counts tokens, not the domains' tables. An
n-gram in fewer than `min_count` sentences gives its count to the base.

Wood & Teh (2009). A hierarchical nonparametric Bayesian approach to statistical language model
domain adaptation. AISTATS.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.backoff import Counts, next_token
from bayes_transfer.datasets.simulated_sentences import sentences_split
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.sequences.language import LanguageModel
from bayes_transfer.estimators.sequences.language_input import Text
from bayes_transfer.inference.settings import ADVI, NUTS, Settings

# Scored tokens times the order.
_MOST_FOR_NUTS = 25_000


def doubly_hierarchical_lm(
    counts: Counts, domain: np.ndarray, *, domains: Sequence[Any], n_words: int
) -> pm.Model:
    """Build the model from held-out tokens' counts, and their domains' positions in `domains`."""
    order = counts.word.shape[1]
    coords = {"level": ["own", "shared"], "order": range(1, order + 1), "domain": domains}
    with pm.Model(coords=coords) as model:
        counts = Counts(*map(pm.Data, Counts._fields, counts))
        domain, uniform = pm.Data("domain_index", domain), pm.Data("uniform", 1 / n_words)

        # Beside the many counts of single words all small strengths look alike, and chains stray.
        is_single = np.arange(order) == 0
        centre = pm.Data("centre", np.where(is_single, np.log(n_words / 10), 1.0))
        width = pm.Data("width", np.where(is_single, 1.0, 2.0))

        a = pm.Beta("a", 2, 2, dims=("level", "order"))
        b = pm.LogNormal("b", centre, width, dims=("level", "order"))
        lam = pm.Beta("lam", 1, 1, dims=("order", "domain"))

        p = next_token(counts, a[..., None], b[..., None], lam[:, domain], uniform, order)
        pm.Potential("held_out", pm.math.log(p).sum())
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_source: int = 15,
    n_target: int = 10,
    n_tokens: int = 6,
    n_words: int = 12,
) -> TransferSplit:
    """Sentences from Markov chains over words, in two sources and a target, with 100 held out.

    In the target, a word is followed as it is in the sources with probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    words = np.array([f"word{each}" for each in range(n_words)])
    shared, unrelated = rng.dirichlet(np.full(n_words, 0.15), (2, n_words + 1))
    own = np.where(rng.random((n_words + 1, 1)) < relatedness, shared, unrelated)
    sentences = []
    for following, size in ((shared, 2 * n_source), (own, n_target + 100)):
        # The last row is for a sentence's first word.
        path = [np.full(size, n_words)]
        for _ in range(n_tokens):
            path.append(rng.multinomial(1, following[path[-1]]).argmax(axis=1))
        sentences += list(words[np.transpose(path[1:])])
    return sentences_split(sentences, None, n_source, n_target, {"following": own})


class DoublyHierarchicalLM(LanguageModel):
    """The next token in one author's or genre's text, with the help of other domains' text."""

    model_function = staticmethod(doubly_hierarchical_lm)
    simulate = staticmethod(simulate)
    paper = "Wood & Teh (2009)"

    def _build(self, data: Text) -> pm.Model:
        return doubly_hierarchical_lm(
            data.counts, data.domain, domains=self.domains_, n_words=len(self.vocabulary_)
        )

    def _auto_engine(self, data: Text) -> Settings:
        if len(data.domain) * self.order > _MOST_FOR_NUTS:
            return ADVI()
        return NUTS(draws=800, tune=300, target_accept=0.9)
