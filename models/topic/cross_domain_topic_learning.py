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
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from matplotlib.axes import Axes
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes, cluster, embed
from bayes_transfer.blocks.declarations import coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.networks.authors import (
    FIELDS,
    KINDS,
    CollaborationRecommender,
    Writings,
)
from bayes_transfer.estimators.networks.rankings import OddsRanking
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.text.topic_report import joined
from bayes_transfer.inference.checks import Between, Positive
from bayes_transfer.inference.structure import Structure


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
    dims = coords(topic=n_topics, target_topic=n_topics, word=words, field=KINDS)
    links = sparse.csr_matrix((np.ones(len(pairs)), tuple(pairs.T)), non_links.shape).sign()
    with pm.Model(coords=dims | coords(author=len(field), joint=len(pairs))) as model:
        alpha, eta = settings(alpha=alpha, eta=eta)

        phi = symmetric_dirichlet("phi", eta, dims=("field", "topic", "word"))
        theta = symmetric_dirichlet("theta", alpha, dims=("author", "topic"))
        B = pm.Beta("B", 1, 1, dims=("topic", "target_topic"))
        pm.Potential("solo_words", admixture(theta, phi, solo, group=field))

        if len(pairs):
            a = pm.Data("source_author", pairs[:, 0], dims="joint")
            b = pm.Data("target_author", pairs[:, 1], dims="joint")
            s = pm.Beta("s", 2, 2, dims="joint")[:, None]
            joint_theta = symmetric_dirichlet("joint_theta", alpha, dims=("joint", "topic"))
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

    n_topics: Annotated[int, Between(2)] = 20
    alpha: Positive = 0.1
    eta: Positive = 0.1

    model_function = staticmethod(cross_domain_topic_learning)
    simulate = staticmethod(simulate)
    paper = "Tang, Wu, Sun & Su (2012)"

    @property
    def affinity_(self) -> pd.DataFrame:
        """B, as source topics × target topics named by their top words. Above 0.5 they attract."""
        words = joined(self.top_words(3))
        source, target = ([f"{k}: {top}" for k, top in words[each].items()] for each in FIELDS)
        table = pd.DataFrame(self._mean("B"), source, target)
        return table.rename_axis(index="source topic", columns="target topic")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw which topics of the two fields attract each other."""
        label = "affinity (0.5 is chance)"
        return plots.heat_map(self.affinity_, ax, title="Topics that collaborate", label=label)

    def _build(self, data: Writings) -> pm.Model:
        return cross_domain_topic_learning(
            data.solo,
            self._field,
            data.joint,
            data.pairs,
            data.non_links(self._field, self._rng()),
            words=self._vocabulary.words,
            n_topics=self.n_topics,
            alpha=self.alpha,
            eta=self.eta,
        )

    def _structure(self, data: Writings) -> Structure:
        return replace(super()._structure(data), per_row=("s", "joint_theta"))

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

    def _ranking(self, values: Values) -> OddsRanking:
        theta, B = values["theta"], values["B"]
        # Each field's average author stands for its newcomers.
        average = [np.average(theta, 0, (self._field == each) + 1e-9) for each in (0, 1)]
        own, field = np.vstack([theta, *average]), np.r_[self._field, 0, 1]
        sought = np.where(field[:, None], own @ B.T, own @ B)
        return OddsRanking(sought, theta, self._activity, field)

    def _report(self, target: int | None) -> TransferReport:
        pairs = self.affinity_.stack().nlargest(10).rename("affinity").reset_index()
        return replace(super()._report(target), tables={"Topics that collaborate": pairs})
