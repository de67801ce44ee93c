"""Shared topics, and specific topics that a reader must be able to tell from all others.

    phi[k], psi[d, k] ~ Dirichlet(eta)                 the shared topics, and domain d's own
    pi[d]      ~ Dirichlet(1)                          d's use of the shared topics and its own
    theta[i]   ~ Dirichlet(alpha K pi[d_i] + 0.02)     over those K topics
    word       ~ Categorical(theta[i] · [phi, psi[d_i]])

    reader[w]  ~ Dirichlet(0.1)     guesses from word w alone: shared, or which specific topic?
    p(right on topic t) = Σ_w topic[t, w] reader[w, t]

The prior is conditioned on the reader's being right on m words drawn from each topic. It cannot be
right on two topics that use the same words, so a word that several would repeat goes to one. For a
specific topic m is `repulsion` times its domain's tokens / K; for a shared one it is 0.3 of that
for all tokens. The chance is a polynomial, so cvb needs nothing new.

What transfers: phi, with as much weight as each domain gives it.
When it hurts: two themes that truly share their main words are pushed apart, at a cost in
perplexity. Since m grows with the text, more data do not overrule it.

The model is ours. Xuan, Lu & Zhang (2021), Bayesian transfer learning: an overview of
probabilistic graphical models for transfer learning, section 2.2, ask for one of its kind.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.blocks.topic_blocks import spread, topic_owners, usable_topics
from bayes_transfer.datasets.simulated_text import shared_and_specific
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.unlabelled.specific import SpecificTopics
from bayes_transfer.inference.checks import Share

# Shared topics need only defend their words, not give way to the specific ones.
SHARED_TRIALS = 0.3


def distinct_topic_model(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int = 10,
    n_specific: int = 5,
    repulsion: float = 0.2,
    alpha: float = 0.3,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `domain[i]` is the position of document i's domain in `domains`."""
    owners, n_usable = topic_owners(n_topics, n_specific, len(domains)), n_topics + n_specific
    dims = coords(shared=n_topics, specific=n_specific, usable=n_usable, word=words, domain=domains)
    dims |= coords(guess=1 + len(domains) * n_specific, document=len(domain))
    with pm.Model(coords=dims) as model:
        total, eta = settings(concentration=alpha * n_usable, eta=eta)
        columns = pm.Data("usable_topics", usable_topics(owners)[domain])

        phi = symmetric_dirichlet("phi", eta, dims=("shared", "word"))
        psi = symmetric_dirichlet("psi", eta, dims=("domain", "specific", "word"))
        topics = pt.concatenate([phi, psi.reshape((-1, model.dim_lengths["word"]))])
        pi = symmetric_dirichlet("pi", 1, dims=("domain", "usable"))
        concentration = (total * pi + FLOOR)[pm.Data("domain_index", domain)]
        theta = pm.Dirichlet("theta", concentration, dims=("document", "usable"))
        pm.Potential("words", admixture(spread(theta, columns, topics.shape[0]), topics, counts))

        if repulsion:
            tokens = np.bincount(domain, counts.sum(axis=1).A1, len(domains))
            trials = repulsion * np.append(tokens, SHARED_TRIALS * tokens.sum())[owners] / n_usable
            answers = pm.Data("answers", (np.arange(len(owners)) - n_topics + 1).clip(min=0))
            reader = symmetric_dirichlet("reader", 0.1, dims=("word", "guess"))
            right = (topics * reader.T[answers]).sum(axis=1)
            pm.Potential("told_apart", admixture(right[:, None], [[1.0]], trials[:, None]))
    return model


class DistinctTopicModel(SpecificTopics):
    """Shared topics, and topics of each domain's own that repeat neither them nor each other.

    Parameters
    ----------
    repulsion
        From 0 to 1: how hard specific topics are pushed apart. More costs perplexity.
    """

    repulsion: Share = 0.2

    model_function = staticmethod(distinct_topic_model)
    simulate = staticmethod(shared_and_specific)
    paper = "Ours; asked for by Xuan, Lu & Zhang (2021)"

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        start = super()._start(data)
        if self.repulsion and "psi" in start:
            start |= as_simplexes(reader=np.vstack([start["phi"].mean(axis=0), *start["psi"]]).T)
        return start
