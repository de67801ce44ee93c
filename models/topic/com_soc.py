"""ComSoc: a user's circles in several social networks help to say which items they will choose.

    theta[g, u] ~ Dirichlet(alpha)                       user u's topics in network g; one more
                                                         set is their own, tied to no network
    psi[g, k]   ~ Dirichlet(0.1)                         the members of topic k's circle
    friend      ~ Categorical(theta[g, u] · psi[g])
    share       ~ Dirichlet(1)                           how far items follow each network,
    pi[u]       ~ Dirichlet(10 · share + 0.02)           and how far user u's do
    popularity  ~ Dirichlet(1)
    phi[k]      ~ Dirichlet(likeness · popularity + 0.02)
    item        ~ Categorical(Σ_g pi[u, g] theta[g, u] · phi)

What transfers: theta, weighted by pi. A user with friends and no items gets their circle's tastes.
When it hurts: where friendships ignore tastes, though pi then moves away from that network.

A reconstruction. Deviations: a friend is drawn as a word is, in place of a Bernoulli link and
sampled non-links; and the user's own topics, `share` and `popularity` are ours.

Zhong, Fan, Wang, Xiao & Li (2012). ComSoc: adaptive transfer of user behaviors over composite
social network. KDD.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.axes import Axes
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.blocks.clusters import as_simplexes, cluster, embed
from bayes_transfer.blocks.declarations import FLOOR, coords, settings, symmetric_dirichlet
from bayes_transfer.datasets.simulated_text import moved_owners, planted_topics
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.networks.rankings import Ranking
from bayes_transfer.estimators.networks.social import Choices, SocialRecommender
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.inference.checks import Between, Positive
from bayes_transfer.inference.structure import Exchangeable, Structure

OWN = "(own taste)"
# A target with no rows still needs something for its topics to range over.
NO_ITEMS_YET = ("(one item)", "(another)")


def com_soc(
    counts: sparse.csr_matrix,
    networks: Mapping[Hashable, sparse.csr_matrix],
    *,
    users: Sequence[Any],
    items: Sequence[Any],
    n_topics: int = 10,
    alpha: float = 0.5,
    likeness: float = 100.0,
) -> pm.Model:
    """Build the model. `counts` is users × items, and each network users × users."""
    dims = coords(user=users, friend=users, item=items, topic=n_topics)
    with pm.Model(coords=dims | coords(network=[*networks], view=[*networks, OWN])) as model:
        alpha, likeness = settings(alpha=alpha, likeness=likeness)

        theta = symmetric_dirichlet("theta", alpha, dims=("view", "user", "topic"))
        taste = theta[0]
        if networks:
            psi = symmetric_dirichlet("psi", 0.1, dims=("network", "topic", "friend"))
            friends = sparse.vstack(list(networks.values()))
            network = np.arange(len(networks)).repeat(len(users))
            in_networks = theta[:-1].reshape((-1, model.dim_lengths["topic"]))
            pm.Potential("friends", admixture(in_networks, psi, friends, group=network))

            share = symmetric_dirichlet("share", 1.0, dims="view")
            pi = pm.Dirichlet("pi", 10 * share + FLOOR, dims=("user", "view"))
            taste = (pi.T[:, :, None] * theta).sum(axis=0)

        popularity = symmetric_dirichlet("popularity", 1.0, dims="item")
        phi = pm.Dirichlet("phi", likeness * popularity + FLOOR, dims=("topic", "item"))
        pm.Potential("items", admixture(taste, phi, counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_users: int = 45,
    n_items: int = 18,
    n_topics: int = 3,
    n_friends: int = 5,
    n_choices: int = 5,
) -> TransferSplit:
    """Users' items in a "shop", and their "friends" and "colleagues".

    A user's circle of friends follows their taste with probability `relatedness`; that of
    colleagues never does. The last fifth of the users have only held-out items.
    """
    rng, users = np.random.default_rng(random_state), np.arange(n_users)
    taste, phi = users % n_topics, planted_topics(np.arange(n_items) % n_topics, True, rng)
    circles = {
        "friends": moved_owners(taste, relatedness, rng),
        "colleagues": rng.permutation(taste),
    }
    parts = []
    for name, circle in circles.items():
        friend = [rng.choice(users[circle == circle[u]]) for u in users.repeat(n_friends)]
        parts.append({"domain": name, "user": users.repeat(n_friends), "friend": friend})
    cold = users >= 0.8 * n_users
    for user in (users[~cold].repeat(n_choices), users.repeat(2)):
        item = [f"item {rng.choice(n_items, p=phi[each])}" for each in taste[user]]
        parts.append({"domain": "shop", "user": user, "item": item})
    X, X_test = pd.concat(map(pd.DataFrame, parts[:3]), ignore_index=True), pd.DataFrame(parts[3])
    truth = {"taste": taste, "phi": phi, "circles": circles, "without_items": users[cold]}
    options, description = {"n_topics": n_topics}, "Simulated purchases and networks."
    return TransferSplit(X, None, X_test, None, "domain", "shop", description, options, truth)


class ComSoc(SocialRecommender):
    """Recommend items from few choices and several social networks, learning which to trust.

    `X` is what `pd.concat` makes of the target's (domain, user, item) rows and each network's
    (domain, user, friend) rows. `y` may count the times that each item was chosen.

    Parameters
    ----------
    n_topics
        How many tastes there are, and circles in each network.
    alpha
        The concentration of each user's topics.
    likeness
        How closely each topic follows the items' overall popularity, as a number of choices.
    """

    n_topics: Annotated[int, Between(2)] = 10
    alpha: Positive = 0.5
    likeness: Positive = 100.0

    model_function = staticmethod(com_soc)
    simulate = staticmethod(simulate)
    paper = "Zhong, Fan, Wang, Xiao & Li (2012)"

    @property
    def network_weights_(self) -> pd.DataFrame:
        """Users × networks: pi, the share of each user's items that follow each network."""
        pi = self._mean("pi") if self._networks else 1.0
        return pd.DataFrame(pi, self.users_, pd.Index([*self._networks, OWN], name="network"))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how far the users' items follow each network."""
        shares = self.network_weights_.mean().sort_values(ascending=False)
        return plots.bars(shares, ax, title="What choices follow", label="mean share of items")

    def _counts(self, data: Choices) -> sparse.csr_matrix:
        return data.table(len(self.users_), len(self._candidates) or len(NO_ITEMS_YET))

    def _build(self, data: Choices) -> pm.Model:
        return com_soc(
            self._counts(data),
            data.networks,
            users=self.users_,
            items=self._candidates if len(self._candidates) else NO_ITEMS_YET,
            n_topics=self.n_topics,
            alpha=self.alpha,
            likeness=self.likeness,
        )

    def _structure(self, data: Choices) -> Structure:
        return replace(super()._structure(data), exchangeable=(Exchangeable("topic", by="phi"),))

    def _start(self, data: Choices) -> dict[str, np.ndarray]:
        """One clustering of the users serves all networks, so that their topics correspond."""
        rng, counts, networks = self._rng(), self._counts(data), data.networks.values()
        points = embed(sparse.hstack([counts, *networks], "csr"), self.n_topics, rng)
        members = cluster(points, self.n_topics, rng)
        start = {"theta": np.stack([members + 0.1] * (len(networks) + 1))}
        start["phi"] = members.T @ counts + 1
        if networks:
            start["psi"] = np.stack([members.T @ each + 0.1 for each in networks])
            start["pi"] = np.ones((len(members), len(networks) + 1))
        return as_simplexes(**start)

    def _ranking(self, values: Values) -> Ranking:
        theta = values["theta"]
        tastes = np.einsum("ug,guk->uk", values["pi"], theta) if "pi" in values else theta[0]
        # The average user stands for a new one.
        return Ranking(np.vstack([tastes, tastes.mean(axis=0)]), values["phi"].T)

    def _report(self, target: int | None) -> TransferReport:
        shares = self.network_weights_.mean().iloc[:-1].sort_values(ascending=False)
        report = super()._report(target)
        note = "A network's relevance is the mean share of a user's items that follow it."
        sources = shares.rename_axis("source").to_frame("relevance")
        return replace(report, sources=sources, notes=(*report.notes, note))
