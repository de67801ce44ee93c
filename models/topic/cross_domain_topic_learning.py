"""Cross-domain topic learning: which topics of two fields go together, and so who should.

    phi[f, k]  ~ Dirichlet(eta)              topics of the source, the target, and joint work
    theta[a]   ~ Dirichlet(alpha)            author a's weights over their own field's topics
    solo word  ~ Categorical(theta[a] · phi[f_a])
    s[i] ~ Beta(2, 2);  joint_theta[i] ~ Dirichlet(alpha)
    joint word ~ Categorical(s[i] joint_theta[i] · phi[joint]
                             + (1 - s[i]) (theta[a] · phi[source] + theta[b] · phi[target]) / 2)
    B[k, l]    ~ Beta(1, 1)
    link[a, b] ~ Bernoulli(theta[a] · B · theta[b])

Non-links are pairs drawn by how active each author is. So a partner's score is their activity
times the odds of a link, normalised over their field.

What transfers: B and the joint topics. The fields need share no word.
When it hurts: with few collaborations B is noise; and where the fields speak alike, comparing
two authors' words directly sees finer detail than topics do.

A reconstruction. Deviation: B replaces the topic distribution of each pair and the random walk.

Tang, Wu, Sun & Su (2012). Cross-domain collaboration recommendation. KDD.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes, cluster, embed
from bayes_transfer.datasets.simulated_text import planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.networks.authors import FIELDS, CollaborationRecommender, Writings
from bayes_transfer.estimators.networks.base import Values
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.inference.checks import require_count, require_positive
from bayes_transfer.inference.structure import Structure

KINDS = (*FIELDS, "joint")
NON_LINKS_PER_LINK = 10


def cross_domain_topic_learning(
    solo: sparse.csr_matrix,
    field: np.ndarray,
    joint: sparse.csr_matrix,
    pairs: np.ndarray,
    non_links: sparse.csr_matrix,
    *,
    words: Sequence[Any],
    n_topics: int = 20,
    alpha: float = 0.1,
    eta: float = 0.1,
) -> pm.Model:
    """Build the model. `solo` is authors × words, and `field` is 1 for the target's authors.

    Each row of `joint` has a (source author, target author) row of `pairs`.
    """
    coords = {"topic": range(n_topics), "target_topic": range(n_topics), "word": words}
    coords |= {"field": KINDS, "author": range(len(field)), "joint": range(len(pairs))}
    links = sparse.csr_matrix((np.ones(len(pairs)), tuple(pairs.T)), non_links.shape).sign()
    with pm.Model(coords=coords) as model:
        alpha = pt.full(model.dim_lengths["topic"], pm.Data("alpha", float(alpha)))
        eta = pt.full(model.dim_lengths["word"], pm.Data("eta", float(eta)))

        phi = pm.Dirichlet("phi", eta, dims=("field", "topic", "word"))
        theta = pm.Dirichlet("theta", alpha, dims=("author", "topic"))
        B = pm.Beta("B", 1, 1, dims=("topic", "target_topic"))
        pm.Potential("solo_words", admixture(theta, phi, solo, group=field))

        if len(pairs):
            a = pm.Data("source_author", pairs[:, 0], dims="joint")
            b = pm.Data("target_author", pairs[:, 1], dims="joint")
            s = pm.Beta("s", 2, 2, dims="joint")[:, None]
            joint_theta = pm.Dirichlet("joint_theta", alpha, dims=("joint", "topic"))
            weights = [(1 - s) / 2 * theta[a], (1 - s) / 2 * theta[b], s * joint_theta]
            topics = phi.reshape((-1, phi.shape[-1]))
            pm.Potential("joint_words", admixture(pt.concatenate(weights, axis=1), topics, joint))
            pm.Potential("links", admixture(theta @ B, theta.T, links))
            pm.Potential("non_links", admixture(theta @ (1 - B), theta.T, non_links))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_authors: int = 18,
    n_links: int = 50,
    n_topics: int = 3,
    n_tokens: int = 20,
    n_words: int = 36,
) -> TransferSplit:
    """`n_authors` in each of two fields that share no word, and `n_links` joint texts.

    With probability `relatedness` an author of topic k picks a partner of the other field's topic
    k + 1, and else anyone. As many links again are held out.
    """
    rng, authors = np.random.default_rng(random_state), np.arange(2 * n_authors)
    field, topic, words = authors // n_authors, authors % n_topics, np.arange(n_words)
    phi = np.stack([planted_topics(words // 2 % n_topics, words % 2 == f, rng) for f in (0, 1)])
    author = rng.choice(authors[field == 1], 2 * n_links)
    suits = (field == 0) & (topic == (topic[author, None] + 1) % n_topics)
    suits[rng.random(len(author)) >= relatedness] = field == 0
    partner = np.array([rng.choice(authors[each]) for each in suits])
    own = phi[field, topic]
    counts = rng.multinomial(n_tokens, np.vstack([own, (own[author] + own[partner]) / 2]))
    names, writer = np.array([f"author {each}" for each in authors]), np.r_[authors, author]
    X = pd.DataFrame(counts).add_prefix("word")
    X.insert(0, "partner", [None] * len(authors) + names[partner].tolist())
    X.insert(0, "author", names[writer])
    X.insert(0, "domain", np.array(FIELDS)[field[writer]])
    options, truth = {"n_topics": n_topics}, {"phi": phi, "topic": pd.Series(topic, names)}
    X, X_test, description = X.iloc[:-n_links], X.iloc[-n_links:, :3], "Simulated collaborations."
    return TransferSplit(X, None, X_test, None, "domain", "target", description, options, truth)


class CrossDomainTopicLearning(CollaborationRecommender):
    """Recommend collaborators from another field, by what authors write and who has paired up.

    `X` has a row for each document: its author, the author's field as the domain, its words, and
    a partner if it was written with someone from the other field.

    Parameters
    ----------
    n_topics
        The topics of each field, and of the collaborations.
    alpha, eta
        The concentrations of authors' weights and of topics' words.
    """

    n_topics: int = 20
    alpha: float = 0.1
    eta: float = 0.1

    model_function = staticmethod(cross_domain_topic_learning)
    simulate = staticmethod(simulate)
    paper = "Tang, Wu, Sun & Su (2012)"

    @property
    def affinity_(self) -> pd.DataFrame:
        """B, as source topics × target topics named by their top words. Above 0.5 they attract."""
        words = self.top_words(3).agg(" ".join, axis=1)
        source, target = ([f"{k}: {top}" for k, top in words[each].items()] for each in FIELDS)
        table = pd.DataFrame(self._mean("B"), source, target)
        return table.rename_axis(index="source topic", columns="target topic")

    def top_words(self, n: int = 10) -> pd.DataFrame:
        """The `n` most probable words of the "source", "target" and "joint" topics."""
        check_is_fitted(self)
        require_count(n, "n")
        best = np.argsort(-np.concatenate(self._mean("phi")), axis=1)[:, :n]
        index = pd.MultiIndex.from_product([KINDS, range(self.n_topics)])
        table = pd.DataFrame(self._vocabulary.words.astype(str).to_numpy()[best], index)
        return table.rename(columns=lambda rank: rank + 1).rename_axis(["field", "topic"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw which topics of the two fields attract each other."""
        label = "affinity (0.5 is chance)"
        return plots.heat_map(self.affinity_, ax, title="Topics that collaborate", label=label)

    def _encode(self, rows: Rows) -> Writings:
        require_count(self.n_topics, "n_topics", least=2)
        require_positive(self.alpha, "alpha")
        require_positive(self.eta, "eta")
        return super()._encode(rows)

    def _build(self, data: Writings) -> pm.Model:
        return cross_domain_topic_learning(
            data.solo,
            self._field,
            data.joint,
            np.sort(np.c_[data.chooser, data.chosen], axis=1),
            self._non_links(data),
            words=self._vocabulary.words,
            n_topics=self.n_topics,
            alpha=self.alpha,
            eta=self.eta,
        )

    def _non_links(self, data: Writings) -> sparse.csr_matrix:
        """Pairs drawn by activity, which together weigh as much as the links."""
        size, rng = len(self._field), self._rng()
        if not len(data):
            return sparse.csr_matrix((size, size))
        n = NON_LINKS_PER_LINK * len(np.unique(np.sort(np.c_[data.chooser, data.chosen]), axis=0))
        weights = (data.activity * (self._field == field) for field in (0, 1))
        pairs = tuple(rng.choice(size, n, p=each / each.sum()) for each in weights)
        return sparse.csr_matrix((np.full(n, 1 / NON_LINKS_PER_LINK), pairs), (size, size))

    def _structure(self, data: Writings) -> Structure:
        return Structure(
            identified=partial(self._identified, data),
            # Every chain gets the same start, so that a topic means the same in all.
            start=lambda _: self._start(data),
            per_row=("s", "joint_theta"),
        )

    def _start(self, data: Writings) -> dict[str, np.ndarray]:
        """Each field's topics start from a clustering of its authors."""
        rng = self._rng()
        points = embed(data.solo, 2 * self.n_topics, rng)
        fields = [self._field == each for each in (0, 1)]
        members = [cluster(points[each], self.n_topics, rng) for each in fields]
        own = [m.T @ data.solo[f] for m, f in zip(members, fields, strict=True)]
        phi = np.stack([*own, rng.random(own[0].shape)]) + 1
        start = as_simplexes(phi=phi, theta=np.vstack(members) + 1 / self.n_topics)
        return start | {"B": np.full((self.n_topics, self.n_topics), 0.5)}

    def _chances(self, values: Values, choosers: np.ndarray) -> np.ndarray:
        theta, B, field = values["theta"], values["B"].astype(float), self._field
        average = [np.average(theta, 0, (field == each) + 1e-9) for each in (0, 1)]
        own, side = np.vstack([theta, *average])[choosers], np.r_[field, 0, 1][choosers, None]
        linked, unlinked = (np.where(side, own @ M.T, own @ M) @ theta.T for M in (B, 1 - B))
        scores = (side != field) * self._activity * linked / unlinked
        return scores / scores.sum(axis=1, keepdims=True)

    def _report(self, target: int | None) -> TransferReport:
        pairs = self.affinity_.stack().nlargest(10).rename("affinity").reset_index()
        return replace(super()._report(target), tables={"Topics that collaborate": pairs})
