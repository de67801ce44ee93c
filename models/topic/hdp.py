"""The hierarchical Dirichlet process: domains share a stock of topics, of a size to be learned.

    gamma     ~ Gamma(2, 1)
    stick[k]  ~ Beta(1, gamma)
    beta[k]   = stick[k] Π_{j<k} (1 - stick[j])          the topics' weights over all domains
    pi[d]     ~ Dirichlet(domain_alpha · beta + 0.02)    their weights in domain d
    theta[i]  ~ Dirichlet(alpha · pi[d_i] + 0.02)        and in document i
    phi[k]    ~ Dirichlet(eta)
    word      ~ Categorical(theta[i] · phi)

What transfers: the topics, beta, and through it pi. A small domain, or a short document, leans
on the level above it.
When it hurts: a theme of a small target alone may be absorbed by the sources' topics.

Deviations: the sticks are truncated at `n_topics`; alpha and domain_alpha are fixed; the floor of
0.02 keeps gradients finite; and cvb switches topics off by merging them. The number of active
topics describes the fit: it is not a consistent estimate, and on large corpora it follows the cap.

Teh, Jordan, Beal & Blei (2006). Hierarchical Dirichlet processes. JASA 101(476).
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.datasets.simulated_text import documents_split, planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, TopicEstimator, require_count, require_positive
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS
from bayes_transfer.inference.settings import as_settings
from bayes_transfer.inference.structure import Exchangeable, Structure

FLOOR = 0.02
CAP_UNDER_CVB, CAP_OTHERWISE = 100, 20
# A topic is active with this share of the tokens, or with a tenth of an equal share if less.
ACTIVE_SHARE = 0.001
_CROWDED = 0.8


def hdp(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int = 100,
    alpha: float = 2.0,
    domain_alpha: float = 10.0,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `domain[i]` is the position of document i's domain in `domains`."""
    coords = {"topic": range(n_topics), "break": range(n_topics - 1), "word": words}
    with pm.Model(coords=coords | {"domain": domains, "document": range(len(domain))}) as model:
        domain = pm.Data("domain_index", domain, dims="document")
        alpha, eta = pm.Data("alpha", float(alpha)), pm.Data("eta", float(eta))
        domain_alpha = pm.Data("domain_alpha", float(domain_alpha))

        gamma = pm.Gamma("gamma", 2, 1)
        stick = pm.Beta("stick", 1, gamma, dims="break")
        log_left = pt.concatenate([[0.0], pt.log(1 - stick).cumsum()])
        log_taken = pt.concatenate([pt.log(stick), [0.0]])
        beta = pm.Deterministic("beta", pt.exp(log_left + log_taken), dims="topic")

        pi = pm.Dirichlet("pi", domain_alpha * beta + FLOOR, dims=("domain", "topic"))
        theta = pm.Dirichlet("theta", (alpha * pi + FLOOR)[domain], dims=("document", "topic"))
        phi = pm.Dirichlet("phi", pt.full(model.dim_lengths["word"], eta), dims=("topic", "word"))
        pm.Potential("words", admixture(theta, phi, counts))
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
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    The first source lacks the last topic. In the target, a word stays with its topic with
    probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    owner = np.arange(n_words) % n_topics
    phi = np.tile(planted_topics(owner, True, rng), (n_domains, 1, 1))
    moved = np.flatnonzero(rng.random(n_words) >= relatedness)
    phi[-1][:, moved] = phi[-1][:, rng.permutation(moved)]
    pi = rng.dirichlet(np.full(n_topics, 5.0), n_domains)
    pi[0] = np.append(pi[0, :-1], 0) / pi[0, :-1].sum()
    domain = np.repeat([*range(n_domains), n_domains - 1], n_documents)
    theta = np.array([rng.dirichlet(2 * pi[each]) for each in domain])
    counts = rng.multinomial(n_tokens, np.einsum("ik,ikw->iw", theta, phi[domain]))
    return documents_split(counts, domain, n_documents, {"phi": phi, "pi": pi, "theta": theta})


class HDP(TopicEstimator):
    """Topics shared by several domains, without being told how many there are.

    `components_` and `transform` have the active topics only, largest first.

    Parameters
    ----------
    n_topics
        The most topics that it may use: by default 100, or 20 under NUTS and ADVI.
    alpha, domain_alpha
        How closely documents follow their domain's weights, and domains the overall ones.
    eta
        The concentration of each topic's words.
    """

    n_topics: int | None = None
    alpha: float = 2.0
    domain_alpha: float = 10.0
    eta: float = 0.1

    model_function = staticmethod(hdp)
    simulate = staticmethod(simulate)
    paper = "Teh, Jordan, Beal & Blei (2006), Hierarchical Dirichlet processes"
    labels_needed = "none"

    @property
    def n_active_topics_(self) -> int:
        """How many topics survive and explain over 0.1% of the tokens."""
        return len(self.components_)

    @property
    def domain_weights_(self) -> pd.DataFrame:
        """The posterior mean of pi, as domains × active topics."""
        shares = self.topic_shares_
        return pd.DataFrame(self._shared_means["pi"][:, self._topics], shares.index, shares.columns)

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The held-out log likelihood per token: minus the log of `perplexity`."""
        return -float(np.log(self.perplexity(X, domains=domains)))

    @property
    def _cap(self) -> int:
        by_cvb = self.inference == "auto" or as_settings(self.inference).name == "cvb"
        return self.n_topics or (CAP_UNDER_CVB if by_cvb else CAP_OTHERWISE)

    def _encode(self, rows: Rows) -> Corpus:
        if self.n_topics is not None:
            require_count(self.n_topics, "n_topics", least=2, most=MAX_TOPICS)
        require_positive(alpha=self.alpha, domain_alpha=self.domain_alpha, eta=self.eta)
        return self._learn_vocabulary(rows)

    def _build(self, data: Corpus) -> pm.Model:
        return hdp(
            data.counts,
            # Domains first seen at prediction share the row that `_known` adds to pi.
            data.domain.clip(max=len(self.domains_)),
            domains=self.domains_,
            words=self._vocabulary.words,
            n_topics=self._cap,
            alpha=self.alpha,
            domain_alpha=self.domain_alpha,
            eta=self.eta,
        )

    def _structure(self, data: Corpus) -> Structure:
        return Structure(
            exchangeable=(Exchangeable("topic", by="phi"),),
            identified=partial(self._identified, data),
            per_row=self._per_document,
            truncation=partial(self._truncation, data),
            mergeable="topic",
        )

    def _truncation(self, data: Corpus, draws: xr.Dataset) -> str | None:
        # Take out the floor, which in short documents would make every topic seem used.
        concentration = data.lengths + self.alpha + FLOOR * self._cap
        theta = draws["theta"].to_numpy().mean(axis=(0, 1))
        sizes = concentration @ theta - FLOOR * len(data)
        in_use = int((sizes > self._least_share * sizes.sum()).sum())
        if in_use <= _CROWDED * self._cap:
            return None
        return (
            f"{in_use} of the {self._cap} topics allowed are in use, so the cap, not the data, "
            "sets their number; raise n_topics for finer ones."
        )

    @property
    def _least_share(self) -> float:
        return min(ACTIVE_SHARE, 0.1 / self._cap)

    def _shown_topics(self, sizes: np.ndarray) -> np.ndarray:
        active = sizes > self._least_share * sizes.sum()
        if self._diagnostics.engine == "cvb":
            active[self.idata_["variational"].attrs["merged_away"]] = False
        return np.flatnonzero(active)[np.argsort(-sizes[active], kind="stable")]

    def _known(self) -> dict[str, np.ndarray]:
        known = super()._known()
        return known | {"pi": np.vstack([known["pi"], known["pi"].mean(axis=0)])}
