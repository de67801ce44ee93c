"""Lifelong LDA: the topics of earlier corpora guide those of a new one.

    psi[k]    ~ Dirichlet(eta (1 - guidance + guidance · V · matched[k]))
    phi[k]    = psi[k] M[k]          M[k] is I + promotion · PMI on k's pairs, rows normalised
    theta[i]  ~ Dirichlet(alpha)
    word      ~ Categorical(theta[i] · phi)

LDA is first fitted to each source and to the target, and topics are matched by symmetrised KL
divergence. A pair of words is kept for target topic k if it is among the top 15 of two source
topics near k, and has positive pointwise mutual information (PMI) in the target. The target is
then fitted again, from its first topics.

What transfers: the pairs and the matched topics. With no sources this is LDA.
When it hurts: the sources weigh only as much as a prior, so close ones may be better pooled.

Deviations: the paper's generalised Pólya urn is a sampler with no exchangeable density, and M
imitates its promotion of partner words; the pairs are mined once; and `guidance` is ours, since
pairs alone hardly changed the fit.

Chen & Liu (2014). Topic modeling using topics from many domains, lifelong learning and big data.
ICML.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks import word_pairs
from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    moved_owners,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.unlabelled.refined import RefinedLDA
from bayes_transfer.inference.checks import Count, Positive, Share

_FEW_SOURCES = 3


def lifelong_lda(
    counts: sparse.csr_matrix,
    matched: np.ndarray,
    pairs: pd.DataFrame,
    *,
    words: Sequence[Any],
    guidance: float = 0.8,
    promotion: float = 0.3,
    alpha: float = 0.3,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `pairs` has a `topic`, a `word` and its `partner`, and their `pmi`."""
    kept, passed = word_pairs.promotion(pairs, matched.shape, promotion)
    with pm.Model(coords=coords(topic=len(matched), word=words, document=counts.shape[0])) as model:
        kept, passed = pm.Data("kept", kept, dims=("topic", "word")), pm.Data("passed", passed)
        topic, word, partner = (
            pm.Data(f"pair_{each}", pairs[each].to_numpy(int))
            for each in ("topic", "word", "partner")
        )
        alpha = pm.Data("alpha", float(alpha))
        eta = pm.Data("eta", eta * (1 - guidance + guidance * len(words) * matched))

        psi = pm.Dirichlet("psi", eta, dims=("topic", "word"))
        phi = (kept * psi)[topic, partner].inc(passed * psi[topic, word])
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))
        pm.Potential("words", admixture(theta, phi, counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 4,
    n_domains: int = 4,
    n_documents: int = 30,
    n_tokens: int = 30,
    n_words: int = 64,
) -> TransferSplit:
    """Word counts of `n_documents` in each domain, and of as many more held out from the target.

    In the target, a word stays with the sources' topic with probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    owner = np.arange(n_words) % n_topics
    owners = [*[owner] * (n_domains - 1), moved_owners(owner, relatedness, rng)]
    phi = np.stack([planted_topics(each, True, rng) for each in owners])
    domain = document_domains(n_domains, n_documents)
    theta = rng.dirichlet(np.full(n_topics, 0.2), len(domain))
    counts = drawn_counts(theta, phi, domain, n_tokens, rng)
    return documents_split(counts, domain, n_documents, {"phi": phi, "theta": theta})


class LifelongLDA(RefinedLDA):
    """The target's own topics, guided by the topics and word pairs of earlier corpora.

    Without a target, or any text of it, the topics are those of all documents.

    Parameters
    ----------
    guidance
        From 0 to 1: the share of each topic's prior that follows the sources' matching topics.
    promotion
        How strongly a word promotes its partner, per nat of their PMI.
    support
        How many of the nearest source topics must have a pair among their top words.
    """

    guidance: Share = 0.8
    promotion: Positive = 0.3
    support: Count = 2

    model_function = staticmethod(lifelong_lda)
    simulate = staticmethod(simulate)
    paper = "Chen & Liu (2014)"

    @property
    def word_pairs_(self) -> pd.DataFrame:
        """The mined pairs: topic, word, partner, support and PMI, best supported first."""
        words, pairs = self.vocabulary_, self._pairs[self._pairs["word"] < self._pairs["partner"]]
        pairs = pairs.assign(word=words[pairs["word"]], partner=words[pairs["partner"]])
        return pairs.sort_values(["support", "pmi"], ascending=False, ignore_index=True)

    @property
    def _pairs(self) -> pd.DataFrame:
        return pd.DataFrame(self._pair_columns)

    def _fitted(self, data: Corpus) -> np.ndarray:
        own = data.domain == self._target
        return own | (not data.lengths[own].any())

    def _takes_shards(self) -> bool:
        return False

    def _encode(self, rows: Rows) -> Corpus:
        corpus = super()._encode(rows)
        own = corpus.counts[self._fitted(corpus)]
        self._first_topics = self._first_fit(own)["phi"]
        self._matched, words = word_pairs.compare_topics(self._first_topics, self._earlier(corpus))
        pairs = word_pairs.mine_pairs(words, own, self.support)
        self._pair_columns = {name: pairs[name].to_numpy() for name in pairs}
        return corpus

    def _earlier(self, corpus: Corpus) -> Iterator[np.ndarray]:
        """The topics of one source at a time. Among many, a poor fit of one hardly counts."""
        sources = [rows for d, rows in rows_by_domain(corpus.domain).items() if d != self._target]
        restart = len(sources) <= _FEW_SOURCES
        for counts in (corpus.counts[rows] for rows in sources):
            if counts.nnz:
                fit = fit_lda(counts, self.n_topics, self.alpha, self.eta, self._rng(), restart)
                yield fit["phi"]

    def _build(self, data: Corpus) -> pm.Model:
        return self._model_of_new(data[self._fitted(data)])

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        return self._with_options(corpus.counts, self._matched, self._pairs)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        return {"psi": self._first_topics}

    def _tables(self, values: Values) -> np.ndarray:
        psi, pairs = values["psi"], self._pairs
        kept, passed = word_pairs.promotion(pairs, psi.shape[-2:], self.promotion)
        phi, moved = kept * psi, passed * psi[..., pairs["topic"], pairs["word"]]
        np.add.at(phi.T, (pairs["partner"], pairs["topic"]), moved.T)
        return phi[..., None, :, :]

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        return {"Best supported word pairs": self.word_pairs_.head(10)}
