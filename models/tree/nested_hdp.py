"""The nested HDP: one tree of topics for all domains, which each domain travels in its own way.

Every token starts at the root. At each inner node j it stops, or moves to one of the children:

    beta[j]     ~ Dirichlet(1)                                   those choices over all domains
    pi[d, j]    ~ Dirichlet(domain_alpha · beta[j] + 0.02)       in domain d
    turn[i, j]  ~ Dirichlet(alpha · pi[d_i, j] + 0.02)           and in document i
    theta[i, k] = the product of turn[i] on the way to node k, and of stopping there
    phi[k]      ~ Dirichlet(eta)
    word        ~ Categorical(theta[i] · phi)

A document may use several branches, but one that enters a branch tends to use its general topic
and its subtopics together. That is what arranges the topics in a tree.

What transfers: the tree's topics, and beta. A target may share a general topic with the sources
and still keep to its own children of it.
When it hurts: a theme of a small target alone may get no node of its own.

The use for transfer, with the level pi, is ours. Deviations from the paper: the tree is truncated;
Dirichlets replace its sticks and its switches for stopping; the concentrations are fixed.

Paisley, Wang, Blei & Jordan (2015). Nested hierarchical Dirichlet processes. IEEE TPAMI 37(2).
"""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import arrange, as_simplexes
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import (
    document_domains,
    documents_split,
    drawn_counts,
    drawn_weights,
    planted_topics,
    shuffled_words,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.lda import fit_lda
from bayes_transfer.estimators.text.topic_tree import TopicTree
from bayes_transfer.estimators.text.unlabelled.base import TopicModel
from bayes_transfer.estimators.trees import ROOT, Tree
from bayes_transfer.inference.checks import Between, Count, Positive

MAX_LEAVES = 1024
_FLAT_ALPHA = 0.3


def nested_hdp(
    counts: sparse.csr_matrix,
    domain: np.ndarray,
    *,
    domains: Sequence[Any],
    words: Sequence[Any],
    n_branches: int = 7,
    depth: int = 2,
    alpha: float = 2.0,
    domain_alpha: float = 10.0,
    eta: float = 0.05,
) -> pm.Model:
    """Build the model. `domain[i]` is the position of document i's domain in `domains`."""
    dims = coords(topic=node_names(n_branches, depth), fork=node_names(n_branches, depth - 1))
    dims |= coords(choice=["stop", *node_names(n_branches, 1)[1:]], word=words)
    with pm.Model(coords=dims | coords(domain=domains, document=len(domain))) as model:
        domain, choices = pm.Data("domain_index", domain, dims="document"), ("fork", "choice")
        alpha, domain_alpha, eta = settings(alpha=alpha, domain_alpha=domain_alpha, eta=eta)

        beta = symmetric_dirichlet("beta", 1, dims=choices)
        pi = pm.Dirichlet("pi", domain_alpha * beta + FLOOR, dims=("domain", *choices))
        turn = pm.Dirichlet("turn", (alpha * pi + FLOOR)[domain], dims=("document", *choices))
        phi = symmetric_dirichlet("phi", eta, dims=("topic", "word"))
        pm.Potential("words", admixture(node_weights(turn, n_branches, depth, pt), phi, counts))
    return model


def node_weights(turn: Any, n_branches: int, depth: int, arrays: Any = np) -> Any:
    """From … × forks × choices to the chance of stopping at each node, in NumPy or PyTensor."""
    stops, arriving, first = [turn[..., 0, :1]], turn[..., 0, 1:], 1
    for level in range(1, depth):
        leaving = arriving[..., None] * turn[..., first : first + n_branches**level, :]
        stops.append(leaving[..., 0])
        arriving = leaving[..., 1:].reshape((*turn.shape[:-2], n_branches ** (level + 1)))
        first += n_branches**level
    return arrays.concatenate([*stops, arriving], axis=-1)


def node_names(n_branches: int, depth: int) -> list[str]:
    """The root, "1", "2", …, "1.1", "1.2", …, level by level."""
    branches = [str(each + 1) for each in range(n_branches)]
    routes = (route for level in range(depth + 1) for route in product(branches, repeat=level))
    return [".".join(route) or ROOT for route in routes]


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_branches: int = 2,
    n_documents: int = 30,
    n_tokens: int = 40,
    n_words: int = 42,
) -> TransferSplit:
    """Word counts from a tree of depth 2: `n_documents` of a source, a target, and held out.

    The target never takes the last branch's last child. In it, a word stays with its node with
    probability `relatedness`.
    """
    rng = np.random.default_rng(random_state)
    nodes = node_names(n_branches, 2)
    phi = np.tile(planted_topics(np.arange(n_words) % len(nodes), True, rng), (2, 1, 1))
    phi[1] = shuffled_words(phi[1], relatedness, rng)
    # Documents keep to few branches, and seldom skip the general topic of one that they enter.
    concentration = np.full((2, 1 + n_branches, 1 + n_branches), 0.5)
    concentration[:, 0], concentration[:, 1:, 0], concentration[1, -1, -1] = 0.3, 1, 0
    domain = document_domains(2, n_documents)
    theta = node_weights(drawn_weights(concentration[domain], rng), n_branches, 2)
    counts = drawn_counts(theta, phi, domain, n_tokens, rng)
    truth = {"phi": phi, "theta": theta, "nodes": nodes}
    return documents_split(counts, domain, n_documents, truth, n_branches=n_branches)


class NestedHDP(TopicTree, TopicModel):
    """A tree of topics from general to specific, learned from several domains at once.

    Topics are named by their place in `tree_`: "2.1" is the first child of the second branch.

    Parameters
    ----------
    n_branches, depth
        The children of each inner node, and the levels below the root.
    alpha
        How closely documents follow their domain's choices.
    domain_alpha
        How closely domains follow the overall choices.
    """

    n_branches: Annotated[int, Between(2)] = 7
    depth: Count = 2
    alpha: Positive = 2.0
    domain_alpha: Positive = 10.0
    eta: Positive = 0.05

    model_function = staticmethod(nested_hdp)
    simulate = staticmethod(simulate)
    paper = "Ours, after Paisley, Wang, Blei & Jordan (2015)"
    _per_document, _per_domain = ("turn",), ("pi",)

    @property
    def branch_weights_(self) -> pd.DataFrame:
        """Domains × nodes: the chance that a token at the node's parent moves on to it."""
        moves = self._shared_means["pi"][..., 1:].reshape(len(self.domains_), -1)
        table = pd.DataFrame(moves, self.domains_, node_names(self.n_branches, self.depth)[1:])
        return table[self.tree_.nodes[1:]].rename_axis(index="domain", columns="topic")

    def _takes_shards(self) -> bool:
        return True

    def _encode(self, rows: Rows) -> Corpus:
        if self.depth > np.log2(MAX_LEAVES) / np.log2(self.n_branches):
            raise ValueError(
                f"n_branches={self.n_branches} and depth={self.depth} make a tree of over "
                f"{MAX_LEAVES:,} leaves. Lower one of them."
            )
        names = node_names(self.n_branches, self.depth)[1:]
        self._set_tree(Tree.from_edges((name, name.rpartition(".")[0] or ROOT) for name in names))
        return super()._encode(rows)

    def _mixture(self, values: Values, domain: np.ndarray) -> np.ndarray:
        return node_weights(values["turn"], self.n_branches, self.depth)

    def _shown_topics(self, sizes: np.ndarray) -> np.ndarray:
        return pd.Index(node_names(self.n_branches, self.depth)).get_indexer(self.tree_.nodes)

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        """The topics of a flat LDA, arranged in the tree, since no update moves a whole branch."""
        n_nodes, rng = len(self.tree_), self._rng()
        flat = fit_lda(data.counts, n_nodes, _FLAT_ALPHA, self.eta, rng, backend=self._backend)
        phi = flat["phi"][arrange(flat["theta"], self.n_branches, rng)]
        return as_simplexes(phi=phi, turn=np.ones(1 + self.n_branches))
