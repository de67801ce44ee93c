"""The hierarchical Dirichlet process: domains share a stock of topics, of a size to be learned.

    gamma     ~ Gamma(2, 1)
    stick[k]  ~ Beta(1, gamma)
    beta[k]   = stick[k] Π_{j<k} (1 - stick[j])          the topics' weights over all domains
    pi[d]     ~ Dirichlet(domain_alpha · beta + 0.02)    their weights in domain d
    theta[i]  ~ Dirichlet(alpha · pi[d_i] + 0.02)        and in document i
    phi[k]    ~ Dirichlet(eta)
    word      ~ Categorical(theta[i] · phi)

With a Gaussian or Bernoulli emission there is no theta. Each row picks one component k from
pi[d_i], and its features are Normal(phi[k], variance[k]) or Bernoulli(phi[k]). The
concentration of pi is then learned, from an exponential prior with mean domain_alpha.

What transfers: the topics, beta, and through it pi. A small domain, or a short document, leans
on the level above it.
When it hurts: a theme of a small target alone may be absorbed by the sources' topics.

Deviations: the sticks are truncated at `n_topics`; alpha and domain_alpha are fixed; the floor of
0.02 keeps gradients finite; and cvb switches topics off by merging them. The number of active
topics describes the fit: it is not a consistent estimate, and on large corpora it follows the cap.

Teh, Jordan, Beal & Blei (2006). Hierarchical Dirichlet processes. JASA 101(476).
Canini, Shashkov & Griffiths (2010). Modeling transfer learning in human categorization with the
hierarchical Dirichlet process. ICML.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.blocks.emissions import EMISSIONS, Bernoulli, Gaussian, log_chances
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    drawn_weights,
    planted_topics,
    shuffled_words,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.unlabelled.row_mixture import RowMixture
from bayes_transfer.inference.checks import Positive


def hdp(
    counts: sparse.csr_matrix | np.ndarray,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int = 100,
    alpha: float = 2.0,
    domain_alpha: float = 10.0,
    eta: float = 0.1,
    emission: str = "words",
) -> pm.Model:
    """Build the model. `domain[i]` is the position of document i's domain in `domains`.

    For the other emissions, `counts` holds the rows' features, and `words` their names.
    """
    dims = coords(topic=n_topics, word=words, domain=domains, document=len(domain))
    with pm.Model(coords=dims | {"break": range(n_topics - 1)}) as model:
        domain = pm.Data("domain_index", domain, dims="document")
        alpha, domain_alpha, eta = settings(alpha=alpha, domain_alpha=domain_alpha, eta=eta)

        gamma = pm.Gamma("gamma", 2, 1)
        stick = pm.Beta("stick", 1, gamma, dims="break")
        log_left = pt.concatenate([[0.0], pt.log(1 - stick).cumsum()])
        log_taken = pt.concatenate([pt.log(stick), [0.0]])
        beta = pm.Deterministic("beta", pt.exp(log_left + log_taken), dims="topic")

        if emission != "words":
            domain_alpha = pm.Gamma("concentration", 1, 1 / domain_alpha)
        pi = pm.Dirichlet("pi", domain_alpha * beta + FLOOR, dims=("domain", "topic"))
        by_topic = ("topic", "word")
        if emission == "words":
            theta = pm.Dirichlet("theta", (alpha * pi + FLOOR)[domain], dims=("document", "topic"))
            phi = symmetric_dirichlet("phi", eta, dims=by_topic)
            pm.Potential("words", admixture(theta, phi, counts))
            return model

        if emission == "gaussian":
            pm.Normal("phi", 0, 1, dims=by_topic)
            pm.InverseGamma("variance", Gaussian.SHAPE, Gaussian.SCALE, dims=by_topic)
        else:
            pm.Beta("phi", Bernoulli.PRIOR, Bernoulli.PRIOR, dims=by_topic)
        statistics = pm.Data("statistics", EMISSIONS[emission].statistics(counts))
        chances = log_chances(EMISSIONS[emission], statistics, model.named_vars, pt)
        pm.Potential("rows", pt.logsumexp(pt.log(pi)[domain] + chances, axis=1))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 5,
    n_domains: int = 3,
    n_documents: int = 30,
    n_tokens: int = 40,
    n_words: int = 40,
    emission: str = "words",
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    The first source lacks the last topic. In the target, a word stays with its topic with
    probability `relatedness`. For the other emissions, a row's features are high or mostly 1 on
    the words of its one topic.
    """
    rng = np.random.default_rng(random_state)
    phi = np.tile(planted_topics(np.arange(n_words) % n_topics, True, rng), (n_domains, 1, 1))
    phi[-1] = shuffled_words(phi[-1], relatedness, rng)
    pi = rng.dirichlet(np.full(n_topics, 5.0), n_domains)
    pi[0] = np.append(pi[0, :-1], 0) / pi[0, :-1].sum()
    domain = document_domains(n_domains, n_documents)
    theta = drawn_weights(2 * pi[domain], rng)
    counts = drawn_counts(theta, phi, domain, n_tokens, rng)
    if emission != "words":
        theta, phi = rng.multinomial(1, pi[domain]), 0.1 + 0.8 * (phi > 1 / n_words)
        means = phi[domain, theta.argmax(axis=1)]
        counts = rng.normal(means, 0.3) if emission == "gaussian" else rng.binomial(1, means)
    split = documents_split(counts, domain, n_documents, {"phi": phi, "pi": pi, "theta": theta})
    return split if emission == "words" else replace(split, options={"emission": emission})


class HDP(RowMixture):
    """Topics shared by several domains, without being told how many there are.

    `components_` and `transform` have the active topics only, largest first.

    Parameters
    ----------
    alpha
        How closely documents follow their domain's weights.
    domain_alpha
        How closely domains follow the overall weights.
    """

    alpha: Positive = 2.0
    domain_alpha: Positive = 10.0

    model_function = staticmethod(hdp)
    simulate = staticmethod(simulate)
    paper = "Teh, Jordan, Beal & Blei (2006)"
    _per_domain = ("pi",)

    @property
    def domain_weights_(self) -> pd.DataFrame:
        """The posterior mean of pi, as domains × active topics."""
        return self._by_active_topic(self._shared_means["pi"])

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(data.counts, data.domain, n_topics=self._n_components(data))

    def _sizes(self, data: Corpus, draws: xr.Dataset) -> np.ndarray:
        if not self._of_words:
            return self._rows_per_component(data, draws)
        # Take out the floor, which in short documents would make every topic seem used.
        theta = draws["theta"].to_numpy()
        concentration = (data.lengths + self.alpha + FLOOR * self._cap).astype(theta.dtype)
        return (concentration @ theta).mean(axis=(0, 1)) - FLOOR * len(data)
