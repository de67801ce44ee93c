"""Transfer hLDA: target documents find their places in the sources' hierarchy, or beside it.

    tree       = the labelled classes' hierarchy, with spare leaves for new subtopics
    phi[node]  ~ Dirichlet(eta + source_weight · the source's word counts at or below the node)
    weights    ~ Dirichlet(1 for each known path, 0.3 for each spare one)
    path[i]    ~ Categorical(weights)                   summed out; a label restricts it
    theta[i]   ~ Dirichlet(alpha)                       over the levels
    word       ~ Categorical(Σ_l theta[i, l] · phi[path[i, l]])

What transfers: the tree, and each node's words. A document on a new subtopic shares general words
with a known parent, and so takes a spare leaf there, which learns the rest of its words.
When it hurts: where a new subtopic has more words in common with the wrong parent, all its
documents go there together.

Deviations: the tree is finite; the source enters through the topics' priors, not a modified nested
Chinese restaurant process; one Dirichlet over paths stands for one at each fork; and classes are
predicted as by `TopicBridgedLDA`, from the words of the documents on each class's paths.

Kang, Ma & Liu (2012). Transfer topic modeling with ease and scalability. SDM.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse

from bayes_transfer.blocks.admixture_paths import path_admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    moved_owners,
    planted_topics,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.text.classifiers.class_tree import hinted_topics
from bayes_transfer.estimators.text.classifiers.paths import PathClassifier
from bayes_transfer.inference.checks import Positive

SPARE_WEIGHT = 0.3


def transfer_hlda(
    counts: sparse.csr_matrix,
    allowed: np.ndarray,
    paths: np.ndarray,
    *,
    lent: np.ndarray,
    spare: np.ndarray,
    nodes: Sequence[Any],
    words: Sequence[Any],
    alpha: float = 1.0,
    eta: float = 0.05,
) -> pm.Model:
    """Build the model. `paths` holds the node at each level, and `allowed` is documents × paths.

    `lent` is the sources' weighted counts as nodes × words, and `spare` marks the spare nodes.
    """
    ends = [nodes[end] for end in paths[:, -1]]
    dims = coords(topic=nodes, word=words, path=ends, document=len(allowed), level=paths.shape[1])
    with pm.Model(coords=dims) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)
        lent = pm.Data("lent", lent.astype(float), dims=("topic", "word"))
        allowed = pm.Data("allowed", allowed.astype(float), dims=("document", "path"))
        expected = pm.Data("expected", np.where(spare[paths[:, -1]], SPARE_WEIGHT, 1), dims="path")

        phi = pm.Dirichlet("phi", eta + lent, dims=("topic", "word"))
        weights = pm.Dirichlet("weights", expected, dims="path")
        theta = symmetric_dirichlet("theta", alpha, dims=("document", "level"))
        pm.Potential("words", path_admixture(theta, allowed * weights, phi, paths, counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_documents: int = 30,
    n_tokens: int = 30,
    n_words: int = 48,
    n_target: int = 0,
) -> TransferSplit:
    """Source documents labelled with four leaves under two classes; the target has a fifth leaf.

    That one is under "class 0". In the target a word stays with its node with probability
    `relatedness`, `n_target` documents keep their class, and `n_documents` more are held out.
    """
    rng = np.random.default_rng(random_state)
    owner = np.arange(n_words) % 8  # The root, two classes and five leaves.
    moved = moved_owners(owner, relatedness, rng)
    phi = np.stack([planted_topics(each, True, rng) for each in (owner, moved)])
    domain = document_domains(2, n_documents)
    leaf = np.arange(len(domain)) % (4 + domain)
    paths = np.c_[np.zeros_like(leaf), 1 + leaf % 2, 3 + leaf]
    theta = rng.dirichlet([3, 4, 5], len(domain))
    counts = rng.multinomial(n_tokens, np.einsum("il,ilw->iw", theta, phi[domain[:, None], paths]))
    split = documents_split(counts, domain, n_documents, {"leaf": leaf}, leaf % 2, n_target)
    y = pd.Series(split.y, copy=True)
    y.iloc[:n_documents] = [f"leaf {each}" for each in leaf[:n_documents]]
    tree = {"class 0": ["leaf 0", "leaf 2"], "class 1": ["leaf 1", "leaf 3"]}
    return replace(split, y=y, options={"tree": tree, "level": 1})


class TransferHLDA(PathClassifier):
    """Place unlabelled documents in a hierarchy of classes, and find subtopics that it lacks.

    Parameters
    ----------
    alpha, eta
        The concentrations of documents' weights over the levels, and of topics' words.
    """

    alpha: Positive = 1.0
    eta: Positive = 0.05

    model_function = staticmethod(transfer_hlda)
    simulate = staticmethod(simulate)
    paper = "Kang, Ma & Liu (2012)"

    def _build(self, data: Any) -> pm.Model:
        grown, fitted, weighted = self._grown, self._fitted(data), self._weighted(data)
        return self._with_options(
            weighted.counts[fitted],
            grown.passes.T[data.node[fitted]],
            grown.paths,
            lent=grown.word_counts(weighted[~fitted]),
            spare=grown.spare,
            nodes=grown.tree.nodes,
        )

    def _start(self, data: Any) -> dict[str, np.ndarray]:
        phi = hinted_topics(self._grown, self._weighted(data), self.eta, self._rng())
        n_paths, n_levels = self._grown.paths.shape
        theta = np.ones((self._fitted(data).sum(), n_levels))
        return as_simplexes(phi=phi, weights=np.ones(n_paths), theta=theta)
