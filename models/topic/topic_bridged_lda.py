"""Topic-bridged LDA: topics that source and target share carry the source's classes across.

    phi[k]    ~ Dirichlet(eta)      topic k's words, the same in every domain
    theta[i]  ~ Dirichlet(alpha)    over all topics if document i is unlabelled;
                                    over its class's topics and the background if it is labelled
    word      ~ Categorical(theta[i] · phi)

Each class has `topics_per_class` topics. With no labels this is textbook LDA. With
`supervision="links"` every theta is free, and sampled pairs of labelled documents add
`link_weight` times log Σ_k theta[i, k] theta[j, k] if they share a class, and
log Σ_{k≠l} theta[i, k] theta[j, l] if they do not.

What transfers: phi, above all its mass on words found only in the target.
When it hurts: where classes are not topics, as with sentiment, the topics drift to the target's
themes. Reverse validation then sets the bridge aside.

A reconstruction. Deviations: labels restrict theta's support; source tokens are down-weighted;
repeated words are damped; links act on p(topic | document), and PLSA gets priors; predictions
score words by their counts in each class's topics; and the reverse-validation check is ours.

Wu & Chien (2010). A new topic-bridged model for transfer learning. ICASSP.
"""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.blocks.links import sample_links
from bayes_transfer.blocks.topic_blocks import spread
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    moved_owners,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.text import Corpus
from bayes_transfer.estimators.text.classifiers.class_topics import ClassTopics
from bayes_transfer.estimators.text.scoring.crossing import ALPHA, ETA
from bayes_transfer.estimators.text.scoring.word_scores import class_table
from bayes_transfer.inference.checks import Positive

CLASS_PRIORS, PLAIN_PRIORS = (ALPHA, ETA), (0.1, 0.01)


def topic_bridged_lda(
    counts: sparse.csr_matrix,
    *,
    words: Sequence[Any],
    n_topics: int,
    alpha: float = ALPHA,
    eta: float = ETA,
    labelled: tuple[sparse.csr_matrix, np.ndarray] | None = None,
    links: tuple[sparse.csr_matrix, sparse.csr_matrix] | None = None,
) -> pm.Model:
    """Build the model. `counts` are those of the documents that may use any topic.

    `labelled` holds the other documents' counts, and a row of permitted topics for each.
    `links` holds the weights of the must-links and the cannot-links between rows of `counts`.
    """
    with pm.Model(coords=coords(topic=n_topics, word=words, document=counts.shape[0])) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)
        K = model.dim_lengths["topic"]

        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        if counts.shape[0]:
            theta = symmetric_dirichlet("theta", alpha, dims=("document", "topic"))
            pm.Potential("words", admixture(theta, phi, counts))

        if labelled is not None:
            labelled_counts, permitted = labelled
            n_labelled, n_choices = permitted.shape
            model.add_coords(coords(labelled=n_labelled, choice=n_choices))
            permitted, own = pm.Data("permitted", permitted, dims=("labelled", "choice")), 1.0
            if n_choices > 1:
                own = symmetric_dirichlet("theta_labelled", alpha, dims=("labelled", "choice"))
            weights = spread(own, permitted, K)
            pm.Potential("labelled_words", admixture(weights, phi, labelled_counts))

        if links is not None:
            other_topics = (1 - pt.eye(K)) @ theta.T
            pm.Potential("must_links", admixture(theta, theta.T, links[0]))
            pm.Potential("cannot_links", admixture(theta, other_topics, links[1]))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_documents: int = 40,
    n_tokens: int = 30,
    n_words: int = 60,
    n_classes: int = 2,
    n_target: int = 0,
) -> TransferSplit:
    """Word counts of labelled source and unlabelled target documents, `n_documents` of each.

    A third of the words occur in both domains, and a third in each alone. A shared word belongs
    to the same class in both with probability `relatedness`, and else to any. `n_target` of the
    target's documents keep their labels, and as many again as `n_documents` are held out.
    """
    rng = np.random.default_rng(random_state)
    home, owner = np.arange(n_words) // n_classes % 3, np.arange(n_words) % n_classes
    moved = moved_owners(owner, relatedness, rng)
    phi = np.stack([planted_topics(owner, home != 2, rng), planted_topics(moved, home != 1, rng)])
    domain = document_domains(2, n_documents)
    labels = np.arange(len(domain)) % n_classes
    theta = 0.8 * np.eye(n_classes)[labels] + 0.2 * rng.dirichlet([0.5] * n_classes, len(domain))
    counts = drawn_counts(theta, phi, domain, n_tokens, rng)
    truth = {"phi": phi, "theta": theta, "only_in_target": home == 2}
    return documents_split(counts, domain, n_documents, truth, labels, n_target)


class TopicBridgedLDA(ClassTopics):
    """Classify unlabelled target documents through topics shared with a labelled source.

    Without labels it is LDA.

    Parameters
    ----------
    alpha, eta
        Concentrations of documents' weights and topics' words. By default 0.5 and 0.3 where labels
        guide the topics, else 0.1 and 0.01.
    link_weight
        How many tokens a link is worth.
    """

    alpha: Positive | None = None
    eta: Positive | None = None
    link_weight: Positive = 1.0

    model_function = staticmethod(topic_bridged_lda)
    simulate = staticmethod(simulate)
    paper = "Wu & Chien (2010)"

    def _lda(self, counts: sparse.csr_matrix, **parts: Any) -> pm.Model:
        alpha, eta = CLASS_PRIORS if self._guided else PLAIN_PRIORS
        given = {"alpha": self.alpha or alpha, "eta": self.eta or eta, **parts}
        return self._with_options(counts, n_topics=len(self._topic_class), **given)

    def _model_of_new(self, corpus: Corpus) -> pm.Model:
        return self._lda(self._evened(corpus).counts if self._guided else corpus.counts)

    def _build(self, data: Corpus) -> pm.Model:
        if not self._guided:
            return self._lda(self._fitted_counts(data))
        counts = self._weighted(data).counts
        if self.supervision == "links":
            links = sample_links(data.labels, self._rng())
            return self._lda(counts, links=tuple(self.link_weight * each for each in links))
        permitted = self._permitted()
        if permitted.shape[1] > 1:
            labelled = (counts[data.labelled], permitted[data.labels[data.labelled]])
        else:
            # With no choice of topic, a class's documents may as well be one.
            totals = class_table(Corpus(counts, data.domain, data.labels), len(permitted))
            labelled = (sparse.csr_matrix(totals.T), permitted)
        return self._lda(counts[~data.labelled], labelled=labelled)


class TopicBridgedPLSA(TopicBridgedLDA):
    """Topic-bridged PLSA: flat priors, and labels that act through links between documents."""

    n_background: int = field(default=0, init=False)
    alpha: float | None = field(default=1.0, init=False)
    eta: float | None = field(default=1.0, init=False)
    supervision: Literal["links"] = field(default="links", init=False)

    paper = "Xue, Dai, Yang & Yu (2008)"


class LDAFeatures(TopicBridgedLDA):
    """LDA fitted to the sources, with the target folded in. With no domains, textbook LDA."""

    topics_per_class: int = field(default=1, init=False)
    n_background: int = field(default=0, init=False)
    supervision: None = field(default=None, init=False)
    link_weight: float = field(default=1.0, init=False)

    labels_needed = "none"
    paper = "Phan, Nguyen & Horiguchi (2008)"
