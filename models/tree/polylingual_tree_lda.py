"""Topics over concepts that languages share, so that a document's weights mean the same in all.

    rho[k]       ~ Dirichlet(eta)       over the concepts; the last, "other", has eta for each word
    psi[l, k]    ~ Dirichlet(eta)       language l's own words in topic k
    phi[l, k, w] = Σ_{e: w is e's word in l} rho[k, e] + psi[l, k, w] Σ_{e: l has no word} rho[k, e]
    theta[i]     ~ Dirichlet(alpha)     shared by aligned documents
    word         ~ Categorical(theta[i] · phi[l_i])

What transfers: rho, so a language with little text gets topics from one with much.
When it hurts: a dictionary with wrong or rare senses pulls unrelated words into a topic.

Deviations: the tree has two levels and is normalised in each language. A concept has one word in a
language, so synonyms make several concepts. psi covers every word, so that a word can also be used
in a sense that the dictionary lacks.

Hu, Zhai, Eidelman & Boyd-Graber (2014). Polylingual tree-based topic models for translation domain
adaptation. ACL.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.concepts import concept_tree
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    planted_topics,
    shuffled_words,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.unlabelled.base import TopicCount
from bayes_transfer.estimators.text.unlabelled.multilingual import MultilingualTopics
from bayes_transfer.inference.checks import Positive
from bayes_transfer.inference.structure import Exchangeable


def polylingual_tree_lda(
    counts: sparse.csr_matrix,
    language: np.ndarray,
    unit: np.ndarray,
    concepts: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_topics: int = 50,
    alpha: float = 0.5,
    eta: float = 0.01,
) -> pm.Model:
    """Build the model. Document i has the weights `theta[unit[i]]`.

    `concepts[e, l]` is the position in `words` of concept e's word in language l, or -1.
    """
    others = max(1, (len(words) - len(np.unique(concepts)) + 1) / len(domains))
    tree = concept_tree(counts, language, concepts)
    dims = coords(topic=n_topics, concept=len(concepts), document=unit.max() + 1)
    with pm.Model(coords=dims | coords(domain=domains, word=words)) as model:
        side, word = pm.Data("leaf_language", tree.language), pm.Data("leaf_word", tree.word)
        concept, leaf = pm.Data("path_concept", tree.concept), pm.Data("path_leaf", tree.leaf)
        unit, wordless = pm.Data("unit_index", unit), pm.Data("wordless", 1.0 * (concepts < 0))
        breadth = pm.Data("breadth", np.append(np.ones(len(concepts) - 1), others))
        alpha, eta = settings(alpha=alpha, eta=eta)

        rho = pm.Dirichlet("rho", eta * breadth, dims=("topic", "concept"))
        psi = symmetric_dirichlet("psi", eta, dims=("domain", "topic", "word"))
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))

        own = psi.mT[side, word] * (rho @ wordless).T[side]
        phi = own[leaf].inc(rho.T[concept]).T
        pm.Potential("words", admixture(theta[unit], phi, tree.counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_topics: int = 3,
    n_documents: int = 20,
    n_tokens: int = 30,
    n_words: int = 15,
) -> TransferSplit:
    """Word counts in two languages, with no document aligned, and a dictionary of 80% of the words.

    An entry is right with probability `relatedness`. `truth["translations"]` has the held-out
    documents in the source's language.
    """
    rng = np.random.default_rng(random_state)
    topics = planted_topics(np.arange(n_words) % n_topics, True, rng)
    theta = rng.dirichlet(np.full(n_topics, 0.3), 3 * n_documents)
    language = document_domains(2, n_documents)

    def written(theta: np.ndarray, language: np.ndarray) -> np.ndarray:
        counts = rng.multinomial(n_tokens, theta @ topics)
        return np.hstack([counts * (language[:, None] == each) for each in (0, 1)])

    split = documents_split(written(theta, language), language, n_documents, {"theta": theta})
    words = split.X.columns[1:].to_numpy().reshape(2, -1)[:, : int(0.8 * n_words)].copy()
    words[1] = shuffled_words(words[1], relatedness, rng)
    translations = split.X.head(n_documents).copy()
    translations.iloc[:, 1:] = written(theta[-n_documents:], language[:n_documents])
    split.truth.update(topics=topics, translations=translations)
    split.options.update(
        dictionary=pd.DataFrame(words.T, columns=["source 1", "target"]), n_topics=n_topics, eta=0.1
    )
    return split


class PolylingualTreeLDA(MultilingualTopics):
    """Topics that span languages, from a dictionary, from aligned documents, or from both.

    The domain is the language. `top_words(n, domain)` shows the topics in one of them.

    Parameters
    ----------
    n_topics
        The number of topics.
    eta
        The concentration of each topic's concepts and words.
    """

    n_topics: TopicCount = 50
    alpha: Positive = 0.5
    eta: Positive = 0.01

    model_function = staticmethod(polylingual_tree_lda)
    simulate = staticmethod(simulate)
    paper = "Hu, Zhai, Eidelman & Boyd-Graber (2014)"
    _per_domain = ("psi",)
    _symmetries = (Exchangeable("topic", by="psi"),)

    def _build(self, data: Corpus) -> pm.Model:
        return self._model_of(data, data.labels, self.domains_)

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        return self._model_of(corpus, np.arange(len(corpus)), range(len(self.domains_) + 1))

    def _model_of(self, data: Corpus, unit: np.ndarray, domains: Sequence[Any]) -> pm.Model:
        concepts = self._concepts_in(len(domains))
        return self._with_options(data.counts, data.domain, unit, concepts, domains=domains)

    def _tables(self, values: Values) -> np.ndarray:
        rho, psi = values["rho"], values["psi"]
        concepts = self._concepts_in(psi.shape[-3])
        phi = psi * (rho @ (concepts < 0)).swapaxes(-1, -2)[..., None]
        for language, word in enumerate(concepts.T):
            np.add.at(phi[..., language, :, :].T, word[word >= 0], rho.T[word >= 0])
        return phi
