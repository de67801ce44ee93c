"""The differential topic model: each domain has its own version of every shared topic.

    phi[k]     ~ Dirichlet(eta)                             the shared topic
    kappa[k]   = V (0.5 + closeness[k])                     closeness[k] ~ LogNormal(0, 1)
    psi[d, k]  ~ Dirichlet(kappa[k] phi[k] P[d] + 0.02)     domain d's version
    pi[d]      ~ Dirichlet(1)                               the topics' weights in domain d
    theta[i]   ~ Dirichlet(alpha K pi[d_i] + 0.02)
    word       ~ Categorical(theta[i] · psi[d_i])

There are K topics and V words. P[d] maps shared words to domain d's; by default each to itself.

What transfers: phi and kappa. A domain's version is near the shared topic until the domain has
given it about kappa tokens of its own.
When it hurts: large sources set kappa, and may let their versions drift further than suits a small
target.

Deviations: a Dirichlet replaces the Pitman-Yor process, whose seating cannot be summed out. With
kappa = (a + b) / (1 - a) it has the mean and variance of discount a and strength b, but no power
law. Kappa is at least V / 2, below which versions become unrelated topics. Each domain has its own
topic weights, and the fit starts from pooled LDA.

Chen, Buntine, Ding, Xie & Du (2015). Differential topic models. IEEE TPAMI.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse
from scipy.special import rel_entr

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.blocks.word_maps import in_shared_words, mapped, read_word_map
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.topic_report import side_by_side
from bayes_transfer.estimators.text.unlabelled.refined import RefinedLDA
from bayes_transfer.inference.checks import Positive

LEAST_CLOSENESS = 0.5


def differential_topics(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    maps: Sequence[sparse.csr_matrix] = (),
    n_topics: int = 20,
    alpha: float = 0.15,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `maps`, if any, hold P for each domain, with rows that sum to 1."""
    dims = coords(topic=n_topics, word=words, domain=domains, document=len(domain))
    with pm.Model(coords=dims) as model:
        K, V = model.dim_lengths["topic"], model.dim_lengths["word"].astype(float)
        alpha, eta = settings(alpha=alpha, eta=eta)

        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        closeness = pm.LogNormal("closeness", 0, 1, dims="topic")
        base = V * (LEAST_CLOSENESS + closeness[:, None]) * phi
        base = mapped(base, maps) if maps else base
        psi = pm.Dirichlet("psi", base + FLOOR, dims=("domain", "topic", "word"))

        pi = symmetric_dirichlet("pi", 1, dims=("domain", "topic"))
        concentration = (alpha * K * pi + FLOOR)[pm.Data("domain_index", domain)]
        theta = pm.Dirichlet("theta", concentration, dims=("document", "topic"))
        pm.Potential("words", admixture(theta, psi, counts, group=domain))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 3,
    n_domains: int = 3,
    n_documents: int = 30,
    n_tokens: int = 40,
    n_words: int = 45,
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    The first topic drifts between domains, and the others hardly do. The target's versions are
    unrelated topics in the proportion 1 - `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    owner = np.arange(n_words) % n_topics
    phi, kappa = planted_topics(owner, True, rng), np.where(np.arange(n_topics), 1000.0, 10.0)
    psi = rng.gamma(kappa[:, None] * phi + FLOOR, size=(n_domains, *phi.shape))
    psi /= psi.sum(axis=-1, keepdims=True)
    psi[-1] += (1 - relatedness) * (planted_topics(rng.permutation(owner), True, rng) - psi[-1])
    domain = document_domains(n_domains, n_documents)
    theta = rng.dirichlet(np.full(n_topics, 0.3), len(domain))
    counts = drawn_counts(theta, psi, domain, n_tokens, rng)
    truth = {"phi": phi, "psi": psi, "kappa": kappa, "theta": theta}
    return documents_split(counts, domain, n_documents, truth)


class DifferentialTopicModel(RefinedLDA):
    """Shared topics, each domain's version of them, and how far each topic drifts.

    Parameters
    ----------
    word_maps
        For each domain with words of its own, a dict from a shared word to the domain's word, to
        a list of them, or to a dict of their weights. Words outside the vocabulary are skipped.
    """

    alpha: Positive = 0.15
    word_maps: Mapping[Hashable, Mapping[Any, Any]] | None = None

    model_function = staticmethod(differential_topics)
    simulate = staticmethod(simulate)
    paper = "Chen, Buntine, Ding, Xie & Du (2015)"
    _per_domain = ("psi", "pi")

    @property
    def concentrations_(self) -> pd.Series:
        """Each topic's kappa: the tokens' worth that the shared topic lends to each version."""
        kappa = len(self.vocabulary_) * (LEAST_CLOSENESS + self._shared_means["closeness"])
        return pd.Series(kappa, self.topic_shares_.columns, name="kappa")

    @property
    def drift_(self) -> pd.Series:
        """How much the versions of each topic differ: what a word says of its domain, in bits."""
        weights = self.topic_shares_.fillna(0).to_numpy()
        weights, versions = weights / weights.sum(axis=0), self._domain_topics()
        mean = np.einsum("dk,dkw->kw", weights, versions)
        nats = np.array([rel_entr(each, mean).sum(axis=1) for each in versions])
        bits = (weights * nats).sum(axis=0) / np.log(2)
        return pd.Series(bits, self.topic_shares_.columns, name="drift")

    def _takes_shards(self) -> bool:
        return not self.word_maps

    def _encode(self, rows: Rows) -> Corpus:
        corpus, given = super()._encode(rows), self.word_maps or {}
        if not isinstance(given, Mapping) or not all(
            isinstance(each, Mapping | pd.Series) for each in given.values()
        ):
            raise ValueError("word_maps must be a dict from domains to dicts of words.")
        by_position = {self._domain_position(name): each for name, each in given.items()}
        self._maps = [
            read_word_map(by_position.get(position, {}), self._vocabulary.words, name)
            for position, name in enumerate(self.domains_ if given else ())
        ]
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(data.counts, data.domain, maps=self._maps)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        if not self._maps:
            first = self._first_fit(data.counts)
            return first | {"psi": first["phi"]}
        first = self._first_fit(in_shared_words(data.counts, data.domain, self._maps))
        psi = np.stack([first["phi"] @ each for each in self._maps]) + 1e-9
        return first | as_simplexes(psi=psi)

    def _tables(self, values: Values) -> np.ndarray:
        return values["psi"]

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        words = {"shared words": self._best_words(self._shared_means["phi"], 5)}
        if target is not None and len(self.domains_) > 1:
            words["more used in the target"] = self.distinctive_words(5, self.domains_[target])
        table = pd.concat([self.drift_, self.concentrations_, side_by_side(words)], axis=1)
        return {"Topics, from the most drifting": table.sort_values("drift", ascending=False)}
