"""A sparse multi-task HDP: whether a domain has a topic is learned apart from how much of it.

    nu[k]        ~ Beta(5 / K, 1)                the chance that a domain has topic k
    m[k]         ~ Normal(log(alpha / K), 1)        its log weight where it is present
    log_g[d, k]  ~ nu[k] Normal(m[k], 0.7) + (1 - nu[k]) Normal(-5, 0.7)
    theta[i]     ~ Dirichlet(exp(log_g[d_i]) + 0.3 / K)
    phi[k]       ~ Dirichlet(eta)
    word         ~ Categorical(theta[i] · phi)

What transfers: the topics, how widespread each is, and its weight where present. So a light topic
can be in every domain, and a heavy one in a single domain.
When it hurts: a few documents cannot show that a topic is absent, nor rescue a rare one.

A reconstruction. Deviations: a finite beta process with a soft spike replaces the Indian buffet, so
that absent means tiny; the slab and the floor scale with 1 / K; and cvb switches topics off by
merging them.

Faisal, Gillberg, Leen & Peltonen (2013). Transfer learning using a nonparametric sparse topic
model. Neurocomputing.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse, special

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_weights,
    planted_topics,
    shuffled_words,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.text import Corpus, topic_report
from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.unlabelled.base import TopicCount
from bayes_transfer.estimators.text.unlabelled.capped import CappedTopics
from bayes_transfer.inference.checks import Positive
from bayes_transfer.inference.draws import flat_draws

TOPICS_PER_DOMAIN = 5.0
ABSENT, SPREAD = -5.0, 0.7
ALL_FLOORS = 0.3
_START_TOTAL = 2.0


def sparse_multi_task_hdp(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int = 30,
    alpha: float = 5.0,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `domain[i]` is the position of document i's domain in `domains`."""
    dims = coords(topic=n_topics, word=words, domain=domains, document=len(domain))
    with pm.Model(coords=dims) as model:
        K, domain = model.dim_lengths["topic"], pm.Data("domain_index", domain, dims="document")
        alpha, eta = settings(alpha=alpha, eta=eta)

        nu = pm.Beta("nu", TOPICS_PER_DOMAIN / K, 1, dims="topic")
        m = pm.Normal("m", pt.log(alpha / K), 1, dims="topic")
        states = [pm.Normal.dist(m, SPREAD), pm.Normal.dist(ABSENT, SPREAD)]
        log_g = pm.Mixture("log_g", pt.stack([nu, 1 - nu], -1), states, dims=("domain", "topic"))

        g = pt.exp(log_g) + ALL_FLOORS / K
        theta = pm.Dirichlet("theta", g[domain], dims=("document", "topic"))
        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        pm.Potential("words", admixture(theta, phi, counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_domains: int = 3,
    n_documents: int = 40,
    n_tokens: int = 40,
    n_words: int = 40,
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    Every domain has topics 0 and 1, and a little of topic 2. Only the first has topic 3, and much
    of it. In the target, a word stays with its topic with probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    g = np.tile([0.6, 0.6, 0.15, 0.0], (n_domains, 1))
    g[0, 3] = 1.5
    phi = planted_topics(np.arange(n_words) % 4, True, rng)
    domain = document_domains(n_domains, n_documents)
    theta = drawn_weights(g[domain], rng)
    counts = rng.multinomial(n_tokens, theta @ phi)
    target = domain == n_domains - 1
    counts[target] = shuffled_words(counts[target], relatedness, rng)
    return documents_split(counts, domain, n_documents, {"phi": phi, "g": g, "theta": theta})


class SparseMultiTaskHDP(CappedTopics):
    """Topics shared by several domains, and which domain has which, however little it uses it.

    `components_` and `transform` have the active topics only, largest first.

    Parameters
    ----------
    n_topics
        The most topics that it may use.
    alpha
        The typical total concentration of a document's weights, were every topic present.
    """

    n_topics: TopicCount | None = 30
    alpha: Positive = 5.0

    model_function = staticmethod(sparse_multi_task_hdp)
    simulate = staticmethod(simulate)
    paper = "Faisal, Gillberg, Leen & Peltonen (2013)"
    _per_domain = ("log_g",)

    @cached_property
    def presence_(self) -> pd.DataFrame:
        """Domains × active topics: the probability that the domain has the topic."""
        draws = self.idata_["posterior"].to_dataset()
        nu, m = (flat_draws(draws[name])[:, None] for name in ("nu", "m"))
        log_g = flat_draws(draws["log_g"])
        if self._diagnostics.engine == "cvb":
            nu = self._shared_means["nu"]
        evidence = ((log_g - ABSENT) ** 2 - (log_g - m) ** 2) / (2 * SPREAD**2)
        return self._by_active_topic(special.expit(special.logit(nu) + evidence).mean(axis=0))

    @property
    def weights_when_present_(self) -> pd.Series:
        """Each active topic's concentration, exp(m), in a typical domain that has it."""
        topics = self.topic_shares_.columns
        return pd.Series(np.exp(self._shared_means["m"][self._topics]), topics, name="weight")

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(data.counts, data.domain, n_topics=self._cap)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """LDA's topics, all present. Blurred ones would make documents look alike, and g soar."""
        weight = _START_TOTAL / self._cap
        first = fit_lda(
            data.counts, self._cap, weight, self.eta, self._rng(), backend=self._backend
        )
        m = np.full(self._cap, np.log(weight))
        present = np.tile(m, (len(self.domains_), 1))
        return first | {"m": m, "log_g": present, "nu": np.full(self._cap, 0.5)}

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        weights = self.weights_when_present_
        table = topic_report.topic_table(self.top_words(5), self.presence_, weights)
        table.insert(1, "weight where present", weights, allow_duplicates=True)
        return {"Probability that a domain has a topic": table}
