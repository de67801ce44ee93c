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
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.datasets.simulated_text import documents_split, planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.classifiers.base import TopicClassifier
from bayes_transfer.estimators.text.classifiers.concepts import Concepts, kinds_table
from bayes_transfer.estimators.text.classifiers.plain_topics import (
    ALPHA,
    posterior_mean,
    with_fixed_topics,
)
from bayes_transfer.estimators.text.scoring.word_scores import class_table, class_totals
from bayes_transfer.inference.checks import require_positive
from bayes_transfer.inference.structure import Structure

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
    coords = {"topic": range(n_topics), "word": words, "domain": domains} | concepts.coords
    with pm.Model(coords=coords | {"document": range(len(free))}) as model:
        alpha, eta = pm.Data("alpha", float(alpha)), pm.Data("eta", float(eta))

        def simplex(name: str, concentration: Any, *dims: str) -> Any:
            return pm.Dirichlet(
                name, pt.full(model.dim_lengths[dims[-1]], concentration), dims=dims
            )

        simplex("A", 1.0, "topic", "shared_concept")
        simplex("phi", eta, "shared_concept", "word")
        if concepts.own:
            simplex("psi", eta, "domain", "own_concept", "word")
        if concepts.distinct > 1:
            simplex("B", 1.0, "domain", "topic", "distinct_concept")
        class_words = sum(concepts.words_by_kind(model.named_vars).values())

        theta = [np.eye(n_topics)[labelled.labels]]
        if len(free):
            theta.append(simplex("theta", alpha, "document", "topic"))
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
    moved = np.where(rng.random(n_words) < relatedness, owner, rng.permutation(owner))
    source = [(owner, 0), (owner, 1), (owner, 3)]
    target = [(moved, 0), (owner, 2), ((owner + 1) % n_classes, 3)]
    themes = [[planted_topics(of, theme == k, rng) for of, k in each] for each in (source, target)]
    class_words = np.tensordot([(1 - flipped) / 2, (1 - flipped) / 2, flipped], themes, (0, 1))
    domain = np.repeat([0, 1], [n_documents, 2 * n_documents])
    labels = np.arange(len(domain)) % n_classes
    counts = rng.multinomial(n_tokens, class_words[domain, labels])
    truth = {"class_words": class_words, "theme": theme}
    return documents_split(counts, domain, n_documents, truth, labels, n_target)


class DualPLSA(TopicClassifier):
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

    n_identical: int | None = None
    n_homogeneous: int | None = 0
    n_distinct: int | None = 0
    n_topics: int | None = None
    alpha: float = ALPHA
    eta: float = 0.1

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

    def _encode(self, rows: Rows) -> Corpus:
        require_positive(self.alpha, "alpha")
        require_positive(self.eta, "eta")
        corpus = super()._encode(rows)
        self._n_topics = self._one_topic_per_class(self.n_topics, CLUSTERS)
        return corpus

    def _build(self, data: Corpus) -> pm.Model:
        return dual_plsa(
            self._weighted(data) if self._classifies else data,
            self._concepts,
            domains=self.domains_,
            words=self._vocabulary.words,
            n_topics=self._n_topics,
            alpha=self.alpha,
            eta=self.eta,
        )

    def _structure(self, data: Corpus) -> Structure:
        return replace(super()._structure(data), start=partial(self._start, data))

    def _start(self, data: Corpus, rng: np.random.Generator) -> Values:
        labels = data.labels if self._classifies else rng.integers(self._n_topics, size=len(data))
        table = class_table(replace(data, labels=labels), self._n_topics).T
        start = self._concepts.start(table, len(self.domains_), rng)
        if n_free := (~data.labelled).sum():
            start["theta"] = np.full((n_free, self._n_topics), 1 / self._n_topics)
        return start

    def _tables(self, values: Values) -> np.ndarray:
        return self._concepts.stacked(values).sum(axis=-4)

    def _weights(self, data: Corpus, values: Values, documents: np.ndarray) -> np.ndarray:
        known = np.eye(self._n_topics)[data.labels[documents]]
        weights = np.tile(known, (*values["A"].shape[:-2], 1, 1))
        if (free := ~data.labelled[documents]).any():
            places = (~data.labelled).cumsum()[documents[free]] - 1
            weights[..., free, :] = values["theta"][..., places, :]
        return weights

    @cached_property
    def _mean_tables(self) -> np.ndarray:
        tables = posterior_mean(self._tables, self.idata_, self._diagnostics.engine)
        return np.vstack([tables, tables.mean(axis=0)[None]]) if len(tables) > 1 else tables

    def _common(self, target: int | None) -> float | np.ndarray:
        tables = self._domain_topics()
        if target is None or len(tables) == 1:
            return 1.0
        return (tables[target] / np.delete(tables, target, 0).mean(axis=0)).clip(max=1).T

    def _words_by_kind(self, domain: int | None) -> pd.DataFrame:
        shares = self.topic_shares_.fillna(1 / self._n_topics).to_numpy()
        parts = posterior_mean(self._concepts.stacked, self.idata_, self._diagnostics.engine)
        by_domain = (shares[:, None, :] @ parts)[:, :, 0]
        found = by_domain.mean(axis=1) if domain is None else by_domain[:, domain]
        return pd.DataFrame(found.T, self._vocabulary.words, self._concepts.kinds)

    def _more_tables(self, target: int | None) -> dict[str, pd.DataFrame]:
        return {"Kinds of concept": kinds_table(self._words_by_kind(target))}

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        return with_fixed_topics(corpus, self._mean_tables, self.alpha)


class CollaborativeDualPLSA(DualPLSA):
    """Dual PLSA in which every concept has its own words in each domain."""

    n_identical: int | None = field(default=0, init=False)
    n_homogeneous: int | None = None
    n_distinct: int | None = field(default=0, init=False)

    paper = "Zhuang et al. (2010)"


class HIDC(DualPLSA):
    """Dual PLSA with homogeneous, identical and distinct concepts."""

    n_homogeneous: int | None = None
    n_distinct: int | None = None

    paper = "Zhuang, Luo, Yin, He & Shi (2013)"
