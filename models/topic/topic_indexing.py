"""Cross-domain topic indexing: words that share pivots share a topic, whatever their domain.

    pi[d]     ~ Dirichlet(1)       over the topics
    phi[k]    ~ Dirichlet(eta)     over the pivots, the same in every domain
    psi[d, k] ~ Dirichlet(eta)     over the other words
    P(pivot p and word s in one document of d) = Σ_k pi[d, k] phi[k, p] psi[d, k, s]

A document's features are the mean over its tokens of P(topic | word, domain). Pairs overlap, so
this is a composite likelihood, with each document's pairs scaled to sum to its length.

With labels a topic is a class. Strong priors then hold phi at each class's pivots and pi at equal
shares, and psi's prior adds the domain's word counts. Left free, topics would drift to its themes.

What transfers: phi, and through it the pairing of psi across domains.
When it hurts: where the pivots mean other things in the target, or few of them occur there.

A reconstruction. Deviations: priors replace point estimates, and the use of labels is ours.

Gao & Li (2011). A cross-domain adaptation method for sentiment classification using probabilistic
latent analysis. CIKM.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords
from bayes_transfer.estimators.domains import rows_by_domain
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.classifiers.base import TopicCount
from bayes_transfer.estimators.text.classifiers.bridging import TopicClassifier
from bayes_transfer.estimators.text.classifiers.pivots import (
    anchored_priors,
    find_pivots,
    pair_counts,
    pivot_table,
    table_by_vote,
)
from bayes_transfer.inference.checks import Positive
from bayes_transfer.inference.structure import Structure
from bayes_transfer.models.topic.topic_bridged_lda import simulate

PLAIN_TOPICS = 16


def cross_domain_topic_indexing(
    pairs: sparse.csr_matrix,
    *,
    domains: Sequence[Any],
    pivots: Sequence[Any],
    others: Sequence[Any],
    n_topics: int,
    concentrations: tuple[Any, Any, Any] = (1.0, 0.1, 0.1),
) -> pm.Model:
    """Build the model. `pairs` has a row for each domain and pivot, and a column for each word.

    `concentrations` are those of pi, phi and psi, as numbers or as arrays that broadcast.
    """
    dims = coords(topic=n_topics, domain=domains, pivot=pivots, word=others)
    with pm.Model(coords=dims) as model:
        for_pi = pm.Data("for_pi", concentrations[0] + np.zeros(n_topics))
        for_phi = pm.Data("for_phi", concentrations[1] + np.zeros(len(pivots)))
        for_psi = pm.Data("for_psi", concentrations[2] + np.zeros((n_topics, len(others))))

        pi = pm.Dirichlet("pi", for_pi, dims=("domain", "topic"))
        phi = pm.Dirichlet("phi", for_phi, dims=("topic", "pivot"))
        psi = pm.Dirichlet("psi", for_psi, dims=("domain", "topic", "word"))

        topic_and_pivot = pt.join_dims(pi[:, None, :] * phi.T, 0, 2)
        domain = np.repeat(range(len(domains)), len(pivots))
        pm.Potential("pairs", admixture(topic_and_pivot, psi, pairs, group=domain))
    return model


class CrossDomainTopicIndexing(TopicClassifier):
    """Describe and classify documents by topics that pivot words tie across domains.

    With labels a topic is a class, which suits classes that are not themes, such as sentiment.

    Parameters
    ----------
    pivots
        The pivot words, or the most to choose: those frequent in all domains, and with labels
        those among them that best tell the classes apart.
    n_topics
        Without labels, the number of topics: by default 16.
    eta
        The concentration of each topic's words.
    """

    pivots: int | Collection[Any] = 200
    n_topics: TopicCount | None = None
    eta: Positive = 0.1

    model_function = staticmethod(cross_domain_topic_indexing)
    simulate = staticmethod(simulate)
    paper = "Gao & Li (2011)"
    _per_document = ()
    _per_domain = ("pi", "psi")

    @property
    def pivots_(self) -> np.ndarray:
        """The pivot words."""
        return self.vocabulary_[self._is_pivot]

    def _encode(self, rows: Rows) -> Corpus:
        corpus = super()._encode(rows)
        self._n_topics = self._one_topic_per_class(self.n_topics, PLAIN_TOPICS)
        self._is_pivot = find_pivots(self.pivots, corpus, self._vocabulary.words, self._target)
        self._pivot_share = corpus.counts[:, self._is_pivot].sum() / corpus.counts.sum()
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        pivot, words = self._is_pivot, self._vocabulary.words
        priors: tuple[Any, Any, Any] = (1.0, self.eta, self.eta)
        if self._classifies:
            data = self._evened(data)
            priors = anchored_priors(data, pivot, self._n_topics, len(self.domains_), self.eta)
        pairs = pair_counts(data, pivot, len(self.domains_))
        sides = {"pivots": words[pivot], "others": words[~pivot]}
        return self._with_options(pairs, **sides, n_topics=self._n_topics, concentrations=priors)

    def _structure(self, data: Corpus) -> Structure:
        structure = super()._structure(data)
        return replace(structure, exchangeable=()) if self._classifies else structure

    def _unlabelled_table(self, data: Corpus, theta: np.ndarray) -> np.ndarray:
        spread = super()._unlabelled_table(data, theta) * ~self._is_pivot[:, None]
        return table_by_vote(self._evened(data), spread)

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        return {"Pivots": pivot_table(self._shared_means["phi"], self.pivots_)}

    def _tables(self, values: Values) -> np.ndarray:
        tables = np.empty((*values["psi"].shape[:-1], len(self._is_pivot)))
        tables[..., self._is_pivot] = self._pivot_share * values["phi"][..., None, :, :]
        tables[..., ~self._is_pivot] = (1 - self._pivot_share) * values["psi"]
        return tables

    def _index(self, corpus: Corpus, values: Values) -> np.ndarray:
        """… × documents × topics: the mean of P(topic | word, domain). An empty text gets pi."""
        joint = values["pi"][..., None] * self._tables(values)
        by_word = np.moveaxis(joint / joint.sum(axis=-2, keepdims=True), (-3, -1), (0, 1))
        index = 1e-9 * np.moveaxis(values["pi"], -2, 0)[corpus.domain]
        for domain, rows in rows_by_domain(corpus.domain).items():
            sums = corpus.counts[rows] @ by_word[domain].reshape(len(self._is_pivot), -1)
            index[rows] += sums.reshape(index[rows].shape)
        return np.moveaxis(index / index.sum(axis=-1, keepdims=True), 0, -2)

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        return self._index(data[documents], values)

    def _fold_in(self, corpus: Corpus) -> np.ndarray:
        return self._index(corpus, self._known())
