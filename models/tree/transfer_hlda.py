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
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture_paths import path_admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.datasets.simulated_text import documents_split, planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text.classifiers.class_tree import PlacedCorpus, hinted_topics
from bayes_transfer.estimators.text.classifiers.paths import PathClassifier
from bayes_transfer.inference.checks import require_positive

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
    coords = {"topic": nodes, "word": words, "path": [nodes[end] for end in paths[:, -1]]}
    coords |= {"document": range(len(allowed)), "level": range(paths.shape[1])}
    with pm.Model(coords=coords) as model:
        alpha, eta = pm.Data("alpha", float(alpha)), pm.Data("eta", float(eta))
        lent = pm.Data("lent", lent.astype(float), dims=("topic", "word"))
        allowed = pm.Data("allowed", allowed.astype(float), dims=("document", "path"))
        expected = pm.Data("expected", np.where(spare[paths[:, -1]], SPARE_WEIGHT, 1), dims="path")
        levels = pt.full(model.dim_lengths["level"], alpha)

        phi = pm.Dirichlet("phi", eta + lent, dims=("topic", "word"))
        weights = pm.Dirichlet("weights", expected, dims="path")
        theta = pm.Dirichlet("theta", levels, dims=("document", "level"))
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
    moved = np.where(rng.random(n_words) < relatedness, owner, rng.permutation(owner))
    phi = np.stack([planted_topics(each, True, rng) for each in (owner, moved)])
    domain = np.repeat([0, 1, 1], n_documents)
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

    alpha: float = 1.0
    eta: float = 0.05

    model_function = staticmethod(transfer_hlda)
    simulate = staticmethod(simulate)
    paper = "Kang, Ma & Liu (2012)"

    def _encode(self, rows: Rows) -> PlacedCorpus:
        require_positive(self.alpha, "alpha")
        require_positive(self.eta, "eta")
        return super()._encode(rows)

    def _build(self, data: PlacedCorpus) -> pm.Model:
        grown, fitted, weighted = self._grown, self._fitted(data), self._placed(data)
        return transfer_hlda(
            weighted.counts[fitted],
            grown.passes.T[data.node[fitted]],
            grown.paths,
            lent=grown.word_counts(weighted[~fitted]),
            spare=grown.spare,
            nodes=grown.tree.nodes,
            words=self._vocabulary.words,
            alpha=self.alpha,
            eta=self.eta,
        )

    def _placed(self, data: PlacedCorpus) -> PlacedCorpus:
        return replace(data, counts=self._weighted(data).counts)

    def _start(self, data: PlacedCorpus) -> dict[str, np.ndarray]:
        def cross(weighted: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
            return self._cross(weighted / self.source_weight, counts)

        phi = hinted_topics(self._grown, self._placed(data), self.eta, cross, self._rng())
        n_paths, n_levels = self._grown.paths.shape
        theta = np.ones((self._fitted(data).sum(), n_levels))
        return as_simplexes(phi=phi, weights=np.ones(n_paths), theta=theta)
