"""Switched LDA: each token comes from its domain's own topics, or from borrowed ones.

    psi[d, k]  ~ Dirichlet(eta)      domain d's own topics
    phi[k]     ~ Dirichlet(eta)      the shared topics
    s[i]       ~ Beta                the share of document i that is borrowed
    theta[i], theta_own[i] ~ Dirichlet(alpha)
    word       ~ Categorical(s[i] theta[i] · borrowed + (1 - s[i]) theta_own[i] · psi[d_i])

With `layout="joint"` the borrowed topics are phi, and s ~ Beta(2, 2). With `layout="dual"` there
is no phi: they are the other side's own topics, and s ~ Beta(1, 4).

What transfers: the borrowed topics, as far as s says.
When it hurts: only the prior of s keeps a topic in its block, so specific topics may repeat
shared ones; and a small target must learn its own block from little text.

Deviations: the joint mixture model gets priors, and the fit starts from pooled LDA.

Li, Jin & Long (2012). Topic correlation analysis for cross-domain text classification. AAAI.
Jin, Liu, Zhao, Yu & Yang (2011). Transferring topical knowledge from auxiliary long texts for
short text clustering. CIKM.
"""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.blocks.topic_blocks import spread, topic_owners, usable_topics
from bayes_transfer.datasets.simulated_text import shared_and_specific
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.unlabelled.correlation import match_topics
from bayes_transfer.estimators.text.unlabelled.specific import SpecificTopics
from bayes_transfer.inference.checks import Count

SWITCH_PRIORS = {"joint": (2.0, 2.0), "dual": (1.0, 4.0)}


def switched_lda(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_shared: int = 10,
    n_specific: int = 5,
    switch: tuple[float, float] = SWITCH_PRIORS["joint"],
    alpha: float = 0.3,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. With `n_shared=0`, domains borrow each other's topics."""
    usable = usable_topics(topic_owners(n_shared, n_specific, len(domains)))
    dims = coords(borrowed=usable.shape[1] - n_specific, specific=n_specific, word=words)
    with pm.Model(coords=dims | coords(domain=domains, document=len(domain))) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)
        switch = pm.Data("switch", np.array(switch, dtype=float))

        psi = symmetric_dirichlet("psi", eta, dims=("domain", "specific", "word"))
        topics = psi.reshape((-1, model.dim_lengths["word"]))
        if n_shared:
            phi = symmetric_dirichlet("phi", eta, dims=("borrowed", "word"))
            topics = pt.concatenate([phi, topics])

        s = pm.Beta("s", switch[0], switch[1], dims="document")[:, None]
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "borrowed"))
        theta_own = symmetric_dirichlet("theta_own", alpha, dims=("document", "specific"))
        weights = pt.concatenate([s * theta, (1 - s) * theta_own], axis=1)
        weights = spread(weights, pm.Data("usable", usable[domain]), topics.shape[0])
        pm.Potential("words", admixture(weights, topics, counts))
    return model


class SwitchedLDA(SpecificTopics):
    """Topics of each domain's own, and a switch in each document for how much it borrows.

    Parameters
    ----------
    layout
        "joint": domains borrow `n_topics` shared topics. "dual": the target and the pooled sources
        (without a target, all domains) each own `n_topics`, and borrow each other's.
    """

    layout: Literal["joint", "dual"] = "joint"

    model_function = staticmethod(switched_lda)
    simulate = staticmethod(shared_and_specific)
    paper = "Li, Jin & Long (2012); Jin, Liu, Zhao, Yu & Yang (2011)"
    _per_document = ("s", "theta", "theta_own")

    def borrowed_share(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The posterior mean of s: how much of each document is not from its domain's topics."""
        return self._for_documents(self._borrowed, X, domains)

    def _borrowed(self, corpus: Corpus) -> np.ndarray:
        own = np.equal.outer(self._block_of(corpus.domain), self._owners)
        own[corpus.domain == len(self.domains_)] = False
        return 1 - (self._fold_in(corpus) * own).sum(axis=1)

    def _encode(self, rows: Rows) -> Corpus:
        if self.layout == "dual" and self.n_specific != SpecificTopics.n_specific:
            raise ValueError("With layout='dual' each side owns n_topics: leave n_specific unset.")
        return super()._encode(rows)

    @property
    def _pools_sources(self) -> bool:
        return self.layout == "dual" and self._target is not None and len(self.domains_) > 2

    def _block_of(self, domain: np.ndarray) -> np.ndarray:
        return (domain == self._target).astype(int) if self._pools_sources else domain

    def _block_names(self) -> list[Any]:
        names = self.domains_.tolist()
        return ["(sources)", names[self._target]] if self._pools_sources else names

    def _block_sizes(self) -> tuple[int, int]:
        return (self.n_topics, self.n_specific) if self.layout == "joint" else (0, self.n_topics)

    def _with_blocks(self, data: Corpus) -> pm.Model:
        n_shared, n_specific = self._block_sizes()
        return self._with_options(
            data.counts,
            self._block_of(data.domain),
            domains=self._block_names(),
            n_shared=n_shared,
            n_specific=n_specific,
            switch=SWITCH_PRIORS[self.layout],
        )

    def _local_weights(self, values: Values) -> np.ndarray:
        s = values["s"][..., None]
        return np.concatenate([s * values["theta"], (1 - s) * values["theta_own"]], axis=-1)

    def _from_local_weights(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        borrowed, own = np.hsplit(weights, [-self._block_sizes()[1]])
        s = borrowed.sum(axis=1)
        return {"s": s, "theta": borrowed / s[:, None], "theta_own": own / (1 - s[:, None])}

    def _learn_from_weights(self, data: Corpus, theta: np.ndarray) -> None:
        blocks = replace(data, domain=self._block_of(data.domain))
        self.topic_matches_ = match_topics(blocks, theta, self._owners, self._block_names())

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        return {"Matched topics": self.topic_matches_}


class JointMixtureModel(SwitchedLDA):
    """Shared and specific topics. `topic_matches_` pairs the specific ones across domains."""

    layout: Literal["joint", "dual"] = field(default="joint", init=False)

    paper = "Li, Jin & Long (2012)"


class DualLDA(SwitchedLDA):
    """The target's topics and the sources', with each document free to borrow the other side's.

    Parameters
    ----------
    n_topics
        How many topics each side owns.
    """

    layout: Literal["joint", "dual"] = field(default="dual", init=False)
    n_specific: Count = field(default=SpecificTopics.n_specific, init=False)

    paper = "Jin, Liu, Zhao, Yu & Yang (2011)"
