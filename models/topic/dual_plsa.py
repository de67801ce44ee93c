"""Dual PLSA: words have concepts, documents have classes, and the domains share the link.

    theta[i] ~ Dirichlet(alpha)    over the classes; one-hot if document i is labelled
    A[c]     ~ Dirichlet(1)        over the identical and homogeneous concepts
    B[d, c]  ~ Dirichlet(1)        over domain d's distinct concepts
    phi[k], psi[d, k] ~ Dirichlet(eta)

    identical concept k:     weight (1 - s) A[c, k]   words phi[k]
    homogeneous concept k:   weight (1 - s) A[c, k]   words (phi[k] + psi[d, k]) / 2
    distinct concept k:      weight s B[d, c, k]      words psi[d, k]
    word ~ Categorical(Σ_c theta[i, c] Σ_k weight · words)

s is the share of the concepts that are distinct. Only each class's word distribution in each
domain is identified, not the concepts one by one.

What transfers: A, and the concepts' shared words phi.
When it hurts: where classes are not topics, as with sentiment, the target's classes drift to its
own themes. Reverse validation then sets the bridge aside.

Deviations: priors replace EM's point estimates; phi ties a homogeneous concept across domains,
where the papers rely on the start; s is fixed, or distinct concepts would take all; concepts start
from the labelled classes; and weights of counts, predictions and their check are TopicBridgedLDA's.

Yoo & Choi (2009). Probabilistic matrix tri-factorization. ICASSP.
Zhuang et al. (2010). Collaborative dual-PLSA. CIKM.
Zhuang, Luo, Yin, He & Shi (2013). Concept learning for cross-domain text classification. IJCAI.
"""

from collections.abc import Hashable, Sequence
from dataclasses import field, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    moved_owners,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.classifiers.base import ComposedClasses, TopicCount
from bayes_transfer.estimators.text.classifiers.bridging import TopicClassifier
from bayes_transfer.estimators.text.classifiers.concepts import ConceptCount, Concepts, kinds_table
from bayes_transfer.estimators.text.scoring.crossing import ALPHA
from bayes_transfer.estimators.text.scoring.word_scores import class_table, class_totals
from bayes_transfer.inference.checks import Positive

CLUSTERS = 8


def dual_plsa(
    data: Corpus,
    concepts: Concepts,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int,
    alpha: float = ALPHA,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. There is a topic for each class, or for each cluster if none is labelled."""
    labelled, free = class_totals(data), data[~data.labelled]
    dims = coords(topic=n_topics, word=words, domain=domains, document=len(free))
    dims |= coords(shared_concept=concepts.shared, own_concept=concepts.own)
    with pm.Model(coords=dims | coords(distinct_concept=concepts.distinct)) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)

        symmetric_dirichlet("A", 1.0, dims=("topic", "shared_concept"))
        symmetric_dirichlet("phi", eta, dims=("shared_concept", "word"))
        if concepts.own:
            symmetric_dirichlet("psi", eta, dims=("domain", "own_concept", "word"))
        if concepts.distinct > 1:
            symmetric_dirichlet("B", 1.0, dims=("domain", "topic", "distinct_concept"))
        class_words = sum(concepts.words_by_kind(model.named_vars).values())

        theta = [np.eye(n_topics)[labelled.labels]]
        if len(free):
            theta.append(symmetric_dirichlet("theta", alpha, dims=("document", "topic")))
        counts = sparse.vstack([labelled.counts, free.counts])
        table = np.append(labelled.domain, free.domain) * bool(concepts.own)
        pm.Potential("words", admixture(pt.concatenate(theta), class_words, counts, group=table))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_documents: int = 40,
    n_tokens: int = 30,
    n_words: int = 32,
    n_classes: int = 2,
    n_target: int = 0,
    flipped: float = 0.0,
) -> TransferSplit:
    """Word counts of labelled source and unlabelled target documents, `n_documents` of each.

    Each class has four themes: one in both domains, one in each alone, and one that takes the
    share `flipped` of its tokens and goes to another class in the target. A word of the first
    keeps its class with probability `relatedness`. `n_target` target documents keep their labels.
    """
    rng = np.random.default_rng(random_state)
    theme, owner = np.arange(n_words) // n_classes % 4, np.arange(n_words) % n_classes
    moved = moved_owners(owner, relatedness, rng)
    source = [(owner, 0), (owner, 1), (owner, 3)]
    target = [(moved, 0), (owner, 2), ((owner + 1) % n_classes, 3)]
    themes = [[planted_topics(of, theme == k, rng) for of, k in each] for each in (source, target)]
    class_words = np.tensordot([(1 - flipped) / 2, (1 - flipped) / 2, flipped], themes, (0, 1))
    domain = document_domains(2, n_documents)
    labels = np.arange(len(domain)) % n_classes
    counts = rng.multinomial(n_tokens, class_words[domain, labels])
    truth = {"class_words": class_words, "theme": theme}
    return documents_split(counts, domain, n_documents, truth, labels, n_target)


class DualPLSA(ComposedClasses, TopicClassifier):
    """Classify unlabelled target documents through word concepts that the classes share out.

    A topic is a class. Without labels it is a cluster of documents.

    Parameters
    ----------
    n_identical, n_homogeneous, n_distinct
        Concepts whose words and classes the domains share, whose classes alone, and neither.
        None gives each class two, two and one.
    n_topics
        Without labels, the number of clusters: by default 8.
    alpha, eta
        Concentrations of documents' weights and concepts' words.
    """

    n_identical: ConceptCount | None = None
    n_homogeneous: ConceptCount | None = 0
    n_distinct: ConceptCount | None = 0
    n_topics: TopicCount | None = None
    alpha: Positive = ALPHA
    eta: Positive = 0.1

    model_function = staticmethod(dual_plsa)
    simulate = staticmethod(simulate)
    paper = "Yoo & Choi (2009)"
    _symmetries = ()

    def concept_words(self, domain: Hashable = None) -> pd.DataFrame:
        """Words × kinds of concept: the share of a domain's tokens, by default the target's."""
        check_is_fitted(self)
        position = self._target if domain is None else self._domain_position(domain)
        return self._words_by_kind(position)

    @property
    def _concepts(self) -> Concepts:
        return Concepts.of((self.n_identical, self.n_homogeneous, self.n_distinct), self._n_topics)

    @property
    def _document_alpha(self) -> float:
        return self.alpha

    def _encode(self, rows: Rows) -> Corpus:
        corpus = super()._encode(rows)
        self._n_topics = self._one_topic_per_class(self.n_topics, CLUSTERS)
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        data = self._weighted(data) if self._classifies else data
        return self._with_options(data, self._concepts, n_topics=self._n_topics)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        rng = self._rng()
        labels = data.labels if self._classifies else rng.integers(self._n_topics, size=len(data))
        table = class_table(replace(data, labels=labels), self._n_topics).T
        theta = as_simplexes(theta=np.ones(((~data.labelled).sum(), self._n_topics)))
        return theta | self._concepts.start(table, len(self.domains_), rng)

    def _tables(self, values: Values) -> np.ndarray:
        return reduce(np.add, self._concepts.words_by_kind(values).values())

    def _common(self, target: int | None) -> float | np.ndarray:
        tables = self._domain_topics()
        if target is None or len(tables) == 1:
            return 1.0
        return (tables[target] / np.delete(tables, target, 0).mean(axis=0)).clip(max=1).T

    def _words_by_kind(self, domain: int | None) -> pd.DataFrame:
        shares = self.topic_shares_.fillna(1 / self._n_topics).to_numpy()
        parts = self._mean(self._concepts.stacked)
        by_domain = (shares[:, None, :] @ parts)[:, :, 0]
        found = by_domain.mean(axis=1) if domain is None else by_domain[:, domain]
        return pd.DataFrame(found.T, self._vocabulary.words, self._concepts.kinds)

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        return {"Kinds of concept": kinds_table(self._words_by_kind(target))}


class CollaborativeDualPLSA(DualPLSA):
    """Dual PLSA in which every concept has its own words in each domain."""

    n_identical: ConceptCount | None = field(default=0, init=False)
    n_homogeneous: ConceptCount | None = None
    n_distinct: ConceptCount | None = field(default=0, init=False)

    paper = "Zhuang et al. (2010)"


class HIDC(DualPLSA):
    """Dual PLSA with homogeneous, identical and distinct concepts."""

    n_homogeneous: ConceptCount | None = None
    n_distinct: ConceptCount | None = None

    paper = "Zhuang, Luo, Yin, He & Shi (2013)"
