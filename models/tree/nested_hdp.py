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
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes
from bayes_transfer.datasets.simulated_text import documents_split, planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.text import Corpus, Values
from bayes_transfer.estimators.text.topic_tree import TopicTree, arranged_topics
from bayes_transfer.estimators.text.unlabelled.base import TopicModel
from bayes_transfer.estimators.trees import ROOT, Tree
from bayes_transfer.inference.checks import require_count, require_positive
from bayes_transfer.inference.structure import Structure

FLOOR = 0.02
MAX_LEAVES = 1024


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
    coords = {"topic": node_names(n_branches, depth), "fork": node_names(n_branches, depth - 1)}
    coords |= {"choice": ["stop", *node_names(n_branches, 1)[1:]], "word": list(words)}
    with pm.Model(coords=coords | {"domain": domains, "document": range(len(domain))}) as model:
        domain = pm.Data("domain_index", domain, dims="document")
        alpha, eta = pm.Data("alpha", float(alpha)), pm.Data("eta", float(eta))
        domain_alpha = pm.Data("domain_alpha", float(domain_alpha))
        size, choices = model.dim_lengths, ("fork", "choice")

        beta = pm.Dirichlet("beta", pt.ones(size["choice"]), dims=choices)
        pi = pm.Dirichlet("pi", domain_alpha * beta + FLOOR, dims=("domain", *choices))
        turn = pm.Dirichlet("turn", (alpha * pi + FLOOR)[domain], dims=("document", *choices))
        phi = pm.Dirichlet("phi", pt.full(size["word"], eta), dims=("topic", "word"))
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
    moved = np.flatnonzero(rng.random(n_words) >= relatedness)
    phi[1][:, moved] = phi[1][:, rng.permutation(moved)]
    # Documents keep to few branches, and seldom skip the general topic of one that they enter.
    concentration = np.full((2, 1 + n_branches, 1 + n_branches), 0.5)
    concentration[:, 0], concentration[:, 1:, 0], concentration[1, -1, -1] = 0.3, 1, 0
    domain = np.repeat([0, 1, 1], n_documents)
    turn = np.array([[rng.dirichlet(fork) for fork in concentration[each]] for each in domain])
    theta = node_weights(turn, n_branches, 2)
    counts = rng.multinomial(n_tokens, np.einsum("ik,ikw->iw", theta, phi[domain]))
    truth = {"phi": phi, "theta": theta, "nodes": nodes}
    split = documents_split(counts, domain, n_documents, truth)
    return replace(split, options={"n_branches": n_branches})


class NestedHDP(TopicTree, TopicModel):
    """A tree of topics from general to specific, learned from several domains at once.

    Topics are named by their place in `tree_`: "2.1" is the first child of the second branch.

    Parameters
    ----------
    n_branches, depth
        The children of each inner node, and the levels below the root.
    alpha, domain_alpha
        How closely documents follow their domain's choices, and domains the overall ones.
    eta
        The concentration of each topic's words.
    """

    n_branches: int = 7
    depth: int = 2
    alpha: float = 2.0
    domain_alpha: float = 10.0
    eta: float = 0.05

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

    def _encode(self, rows: Rows) -> Corpus:
        require_count(self.n_branches, "n_branches", least=2)
        require_count(self.depth, "depth")
        for name in ("alpha", "domain_alpha", "eta"):
            require_positive(getattr(self, name), name)
        if self.depth > np.log2(MAX_LEAVES) / np.log2(self.n_branches):
            raise ValueError(
                f"n_branches={self.n_branches} and depth={self.depth} make a tree of over "
                f"{MAX_LEAVES:,} leaves. Lower one of them."
            )
        names = node_names(self.n_branches, self.depth)[1:]
        self._set_tree(Tree.from_edges((name, name.rpartition(".")[0] or ROOT) for name in names))
        return self._learn_vocabulary(rows)

    def _build(self, data: Corpus) -> pm.Model:
        return nested_hdp(
            data.counts,
            data.domain,
            domains=self.domains_,
            words=self._vocabulary.words,
            n_branches=self.n_branches,
            depth=self.depth,
            alpha=self.alpha,
            domain_alpha=self.domain_alpha,
            eta=self.eta,
        )

    def _mixture(self, values: Values, domain: np.ndarray) -> np.ndarray:
        return node_weights(values["turn"], self.n_branches, self.depth)

    def _shown_topics(self, sizes: np.ndarray) -> np.ndarray:
        return pd.Index(node_names(self.n_branches, self.depth)).get_indexer(self.tree_.nodes)

    def _structure(self, data: Corpus) -> Structure:
        # Every chain gets the same start, so that a node means the same in all.
        return replace(super()._structure(data), start=lambda _: self._start(data))

    def _start(self, data: Corpus) -> dict[str, np.ndarray]:
        n_nodes, n_choices = len(self.tree_), 1 + self.n_branches
        phi = arranged_topics(data.counts, n_nodes, self.n_branches, self.eta, self._rng())
        turn = np.ones((len(data), n_nodes // self.n_branches, n_choices))
        return as_simplexes(phi=phi, turn=turn)
