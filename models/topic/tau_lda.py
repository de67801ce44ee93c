"""τLDA: each topic has an expert and a lay version, and each document a technicality.

    phi[v, k]  ~ Dirichlet(eta)       topic k's words in version v, expert or lay
    theta[i]   ~ Dirichlet(alpha)
    s[i]       ~ Beta(8, 2) in an expert domain, Beta(2, 8) in a lay one, else Beta(1, 1)
    word       ~ Categorical(theta[i] · (s[i] phi[expert] + (1 - s[i]) phi[lay]))

With `per_topic_switch`, a document has an s for each topic.

What transfers: the pairs of versions, so that theta means the same in both kinds of language.
When it hurts: only documents that mix the two pair a topic's versions, and each version is learned
from part of the text.

A reconstruction. Deviations: priors on s replace a regression on technicality, and the fit starts
from pooled LDA.

Yang, Crain & Zha (2011). Bridging the language gap: topic adaptation for documents with different
technicality. AISTATS.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import documents_split, planted_topics, shuffled_words
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values, topic_report
from bayes_transfer.estimators.text.unlabelled.refined import RefinedLDA
from bayes_transfer.inference.checks import Between, Positive
from bayes_transfer.inference.cvb.likelihood import MAX_TOPICS

VERSIONS = ("expert", "lay")
EXPERT, LAY, UNMARKED = range(3)
SWITCH_PRIORS = np.array([[8.0, 2.0], [2.0, 8.0], [1.0, 1.0]])
# Tokens of pooled text that are added to each version's, for the start.
_SMOOTHING = 20


def tau_lda(
    counts: sparse.csr_matrix,
    marks: np.ndarray,
    *,
    words: Sequence[Any],
    n_topics: int = 20,
    per_topic_switch: bool = False,
    alpha: float = 0.3,
    eta: float = 0.05,
) -> pm.Model:
    """Build the model. `marks[i]` is EXPERT, LAY or UNMARKED."""
    dims = coords(topic=n_topics, version=VERSIONS, word=words, document=len(marks))
    with pm.Model(coords=dims) as model:
        switch = pm.Data("switch", SWITCH_PRIORS[marks])
        alpha, eta = settings(alpha=alpha, eta=eta)

        phi = symmetric_dirichlet("phi", eta, dims=("version", "topic", "word"))
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))
        if per_topic_switch:
            s = pm.Beta("s", switch[:, 0, None], switch[:, 1, None], dims=("document", "topic"))
        else:
            s = pm.Beta("s", switch[:, 0], switch[:, 1], dims="document")[:, None]

        weights = pt.concatenate([s * theta, (1 - s) * theta], axis=1)
        pm.Potential("words", admixture(weights, phi.reshape((-1, phi.shape[-1])), counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 3,
    n_documents: int = 30,
    n_tokens: int = 40,
    n_words: int = 48,
) -> TransferSplit:
    """Word counts of an expert source, a lay source and an unmarked target, `n_documents` of each.

    As many again are held out. The two versions of a topic have no word in common. In the target,
    a word stays with its topic with probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    owner, version = np.arange(n_words) % n_topics, np.arange(n_words) // n_topics % 2
    phi = np.stack([planted_topics(owner, version == each, rng) for each in (EXPERT, LAY)])
    marks = np.repeat([EXPERT, LAY, UNMARKED, UNMARKED], n_documents)
    s = rng.beta(*SWITCH_PRIORS[marks].T)
    theta = rng.dirichlet(np.full(n_topics, 0.3), len(marks))
    chances = s[:, None] * theta @ phi[EXPERT] + (1 - s[:, None]) * theta @ phi[LAY]
    chances[marks == UNMARKED] = shuffled_words(chances[marks == UNMARKED], relatedness, rng)
    counts, truth = rng.multinomial(n_tokens, chances), {"phi": phi, "theta": theta, "s": s}
    return documents_split(counts, marks, n_documents, truth, expert="source 1", lay="source 2")


class TauLDA(RefinedLDA):
    """Topics that mean the same in expert and in lay language, and how technical a document is.

    Parameters
    ----------
    expert, lay
        A domain, or a list of them, written in each kind of language; the others are unmarked.
        With neither, the sources are expert and the target lay.
    per_topic_switch
        Whether a document may be technical on one topic and not on another.
    """

    n_topics: Annotated[int, Between(2, MAX_TOPICS // 2)] = 20
    expert: Any = None
    lay: Any = None
    per_topic_switch: bool = False
    eta: Positive = 0.05

    model_function = staticmethod(tau_lda)
    simulate = staticmethod(simulate)
    paper = "Yang, Crain & Zha (2011)"
    _per_document = ("s", "theta")

    def technicality(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """The share of each document that is in expert language."""
        return self._for_documents(
            lambda block: self._fold_in(block)[:, : self.n_topics].sum(axis=1), X, domains
        )

    def version_words(self, version: str, n: int = 10) -> pd.DataFrame:
        """The `n` most probable words of each topic's "expert" or "lay" version."""
        if version not in VERSIONS:
            raise ValueError(f"version must be 'expert' or 'lay', not {version!r}.")
        check_is_fitted(self)
        return self._best_words(self._shared_means["phi"][VERSIONS.index(version)], n)

    def _encode(self, rows: Rows) -> Corpus:
        # The last mark is that of domains first seen at prediction.
        self._marks = np.full(len(self.domains_) + 1, UNMARKED)
        expert, lay = (self._positions(each) for each in (self.expert, self.lay))
        if set(expert) & set(lay):
            raise ValueError("A domain cannot be both expert and lay.")
        if not expert and not lay and len(self.domains_) > 1:
            if self._target is None:
                raise ValueError("Without a target, say which domains are expert= or lay=.")
            expert, lay = list(range(len(self.domains_))), [self._target]
        self._marks[expert], self._marks[lay] = EXPERT, LAY
        return super()._encode(rows)

    def _positions(self, names: Any) -> list[int]:
        if not pd.api.types.is_list_like(names):
            names = [] if names is None else [names]
        return [self._domain_position(name) for name in names]

    def _build(self, data: Corpus) -> pm.Model:
        return self._with_options(data.counts, self._marks[data.domain])

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """LDA's topics, with each word shared out between the versions as the marks suggest."""
        first, marks = self._first_fit(data.counts), self._marks[data.domain]
        used = np.array([data.counts[marks == each].sum(axis=0).A1 for each in (EXPERT, LAY)])
        used += _SMOOTHING * first["phi"].mean(axis=0)
        used /= used.sum(axis=1, keepdims=True)
        return first | as_simplexes(phi=first["phi"] * (used / used.sum(axis=0))[:, None])

    def _mixture(self, values: Values, domain: np.ndarray) -> np.ndarray:
        s = values["s"] if self.per_topic_switch else values["s"][..., None]
        return np.concatenate([s * values["theta"], (1 - s) * values["theta"]], axis=-1)

    def _tables(self, values: Values) -> np.ndarray:
        phi = values["phi"]
        return phi.reshape(*phi.shape[:-3], 1, -1, phi.shape[-1])

    def _shown(self, weights: np.ndarray) -> np.ndarray:
        return weights[:, : self.n_topics] + weights[:, self.n_topics :]

    def _learn(self, data: Corpus) -> None:
        weights = self._mixture(self._means(self._per_document), data.domain)
        shares = topic_report.shares(data, weights, self.domains_).fillna(1).to_numpy()
        self._expert_share = shares[:, : self.n_topics] / self._shown(shares)
        super()._learn(data)

    def _domain_topics(self) -> np.ndarray:
        (expert, lay), share = self._shared_means["phi"], self._expert_share[..., None]
        return share * expert + (1 - share) * lay

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        words = topic_report.side_by_side({each: self.version_words(each, 5) for each in VERSIONS})
        technicality = (self.topic_shares_ * self._expert_share).sum(axis=1, min_count=1)
        return {"Versions": words, "Domains": technicality.to_frame("technicality")}
