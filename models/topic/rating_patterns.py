"""Users and items fall into clusters, and each pair of clusters has one pattern of ratings.

User i gives item j, in domain d, the level r. The levels have the overall frequencies f.

    θ[i] ~ Dirichlet(α) over K clusters;  ψ[j] ~ Dirichlet(α) over L clusters
    B[k, l] ~ Dirichlet(η · levels · f)                      the codebook
    P(r) = Σ θ[i, k] ψ[j, l] B[k, l, r]

With `n_specific` each domain also has item clusters ψ' and a codebook B'[d] of its own:

    P(r) = s[d] Σ θ[i, k] ψ[j, l] B[k, l, r] + (1 − s[d]) Σ θ[i, k] ψ'[j, l] B'[d, k, l, r]
    s[d] ~ Beta(4, 2)

What transfers: B, with no user or item in common; and a shared user's θ or item's ψ.
When it hurts: a target whose ratings follow other patterns, or run higher or lower.

Deviations: the paper has EM point estimates of a joint model of users and items. We add priors, and
condition on the user and the item.

Li, Yang & Xue (2009). Transfer learning for collaborative filtering via a rating-matrix generative
model. ICML.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from matplotlib.axes import Axes
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.datasets.simulated_ratings import rating_split
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.ratings import Pairs, Ratings
from bayes_transfer.estimators.ratings.levels import LevelModel, dirichlet
from bayes_transfer.estimators.ratings.members import Values, by_chain
from bayes_transfer.inference.checks import Between, Positive
from bayes_transfer.inference.structure import Exchangeable, Structure

MAX_CLUSTERS = 200


def rating_patterns(
    user: np.ndarray,
    item: np.ndarray,
    domain: np.ndarray,
    level: np.ndarray,
    *,
    users: Sequence[Any],
    items: Sequence[Any],
    domains: Sequence[Any],
    levels: Sequence[float],
    n_user_clusters: int = 10,
    n_item_clusters: int = 5,
    n_specific: int = 0,
    alpha: float = 0.3,
    eta: float = 0.5,
) -> pm.Model:
    """Build the model. `user[n]` is a position in `users`, and so on."""
    K, L, R = n_user_clusters, n_item_clusters, len(levels)
    # As an admixture over item clusters, a row is one level by one user in one domain.
    rater, keys = pd.factorize(user * len(domains) + domain)
    i, d = np.divmod(keys, len(domains))
    counts = sparse.coo_matrix(
        (np.ones(len(user)), (rater * R + level, item)), (len(i) * R, len(items))
    )
    frequency = (np.bincount(level, minlength=R) + 1) / (len(level) + R)
    coords = {"user": users, "item": items, "domain": domains, "level": levels}
    with pm.Model(coords=coords | {"user_cluster": range(K), "item_cluster": range(L)}) as model:
        alpha, base = pm.Data("alpha", alpha), pm.Data("base", eta * R * frequency)
        theta = pm.Dirichlet("theta", alpha * np.ones(K), dims=("user", "user_cluster"))
        psi = pm.Dirichlet("psi", alpha * np.ones(L), dims=("item", "item_cluster"))
        B = pm.Dirichlet("codebook", base, dims=("item_cluster", "user_cluster", "level"))
        weights, codebook = theta[pm.Data("rater_user", i)], B.transpose(1, 2, 0)

        if n_specific:
            model.add_coords({"own_cluster": range(n_specific), "part": ["common", "own"]})
            s = pm.Dirichlet("s", np.array([4.0, 2.0]), dims=("domain", "part"))
            flat, dims = alpha * np.ones(n_specific), ("domain", "user_cluster", "level")
            own_psi = pm.Dirichlet("own_psi", flat, dims=("item", "own_cluster"))
            own_B = pm.Dirichlet("own_codebook", base, dims=("own_cluster", *dims))
            common, own = s[:, 0, None, None, None], s[:, 1, None, None, None]
            codebook = pt.concatenate([common * codebook, own * own_B.transpose(1, 2, 3, 0)], 3)
            psi = pt.concatenate([psi, own_psi], axis=1)
            # A rater has weights for every domain's codebook, and only their own are not 0.
            is_in = pm.Data("rater_is_in", np.eye(len(domains))[d].repeat(K, axis=1))
            weights = is_in * (weights @ pm.Data("copies", np.tile(np.eye(K), len(domains))))
            codebook = pt.join_dims(codebook, 0, 2)

        chances = (weights @ pt.join_dims(codebook, 1, 2)).reshape((-1, L + n_specific))
        pm.Potential("r", admixture(chances, psi.T, counts))
    return model


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_users: int = 40,
    n_items: int = 20,
    n_target: int = 5,
    n_sources: int = 1,
    shared_users: bool = False,
) -> TransferSplit:
    """Ratings from 1 to 5, by three kinds of user, of two kinds of item.

    One block is half 1s and half 5s. A share `relatedness` of the target's ratings follow the
    sources' codebook, and the others a codebook with its levels moved round.
    """
    rng = np.random.default_rng(random_state)
    codebook = 0.02 + 0.9 * np.eye(5)[[[4, 3], [0, 1], [2, 4]]]
    codebook[2, 1] = [0.47, 0.02, 0.02, 0.02, 0.47]
    of_target = relatedness * codebook + (1 - relatedness) * codebook[..., [3, 4, 0, 2, 1]]
    n_domains = n_sources + 1
    users = rng.integers(3, size=(1 if shared_users else n_domains, n_users, 1))
    items = rng.integers(2, size=(n_domains, 1, n_items))
    books = np.array([*[codebook] * n_sources, of_target])
    proba = books[np.arange(n_domains)[:, None, None], users, items]
    return rating_split(
        1.0 + rng.multinomial(1, proba).argmax(axis=-1),
        n_target,
        rng,
        shared_users=shared_users,
        description="Simulated ratings from a codebook of 3 × 2 blocks.",
        truth={"codebook": codebook, "users": users[..., 0], "items": items[:, 0], "proba": proba},
    )


class RatingPatternModel(LevelModel):
    """Predict how likely each rating is, from patterns that other domains' ratings follow.

    Parameters
    ----------
    n_user_clusters, n_item_clusters
        The rows and columns of the shared codebook.
    n_specific
        The item clusters that each domain has to itself.
    alpha, eta
        The prior counts in each of a user's or an item's clusters, and in a block's average level.
    """

    n_user_clusters: Annotated[int, Between(2, MAX_CLUSTERS)] = 10
    n_item_clusters: Annotated[int, Between(2, MAX_CLUSTERS)] = 5
    n_specific: Annotated[int, Between(0, MAX_CLUSTERS)] = 0
    alpha: Positive = 0.3
    eta: Positive = 0.5

    model_function = staticmethod(rating_patterns)
    simulate = staticmethod(simulate)
    paper = "Li, Yang & Xue (2009)"

    @property
    def codebook_(self) -> pd.DataFrame:
        """Each shared block's mean rating, with the clusters that rate lowest first."""
        means = pd.DataFrame((self._draws["codebook"].mean(axis=0) @ self.levels_).T)
        means = means.iloc[means.mean(axis=1).argsort(), means.mean().argsort()]
        return means.rename_axis(index="user cluster", columns="item cluster")

    def _build(self, data: Ratings) -> pm.Model:
        self._forbid_priors({"theta", "psi", "own_psi"}, "Set alpha instead.")
        return rating_patterns(
            *data.columns,
            **data.labels,
            levels=self.levels_.tolist(),
            n_user_clusters=self.n_user_clusters,
            n_item_clusters=self.n_item_clusters,
            n_specific=self.n_specific,
            alpha=float(self.alpha),
            eta=self.eta,
        )

    def _structure(self, data: Ratings) -> Structure:
        watched = data.watched(self._target)

        def start(rng: np.random.Generator) -> Values:
            """Clusters in order from low ratings to high, so that all domains use them alike."""
            users, items = (
                np.linspace(-1, 1, n) for n in (self.n_user_clusters, self.n_item_clusters)
            )
            slope = np.add.outer(items, users)[..., None] / (data.rating.std() + 0.1)
            counts = np.bincount(data.rating, minlength=len(self.levels_)) + 1
            tilted = counts * np.exp(slope * (np.arange(len(counts)) - data.rating.mean()))
            return {"codebook": dirichlet(1 + 100 * tilted / tilted.sum(-1, keepdims=True), rng)}

        return Structure(
            (Exchangeable("user_cluster", "theta"), Exchangeable("item_cluster", "psi")),
            by_chain(lambda draws: {"mean_rating": self._mean_ratings(draws, watched)}),
            start,
        )

    def _with_newcomers(
        self, draw: Values, pairs: Pairs, rng: np.random.Generator | None
    ) -> Values:
        draw = dict(draw)
        for name, member in {"theta": pairs.user, "psi": pairs.item, "own_psi": pairs.item}.items():
            if name in draw and (new := member.max(initial=0) + 1 - len(draw[name])) > 0:
                prior = np.full((new, draw[name].shape[1]), self.alpha, float)
                rows = dirichlet(prior, rng) if rng else prior / prior[0].sum()
                draw[name] = np.vstack([draw[name], rows])
        return draw

    def _probabilities(self, draw: Values, pairs: Pairs) -> np.ndarray:
        theta = draw["theta"][pairs.user]
        found = np.einsum("nl,lnr->nr", draw["psi"][pairs.item], theta @ draw["codebook"])
        # A new domain has only what is common.
        for d in np.unique(pairs.domain[pairs.domain < len(draw.get("s", ()))]):
            rows, (common, own) = pairs.domain == d, draw["s"][d]
            psi, codebook = draw["own_psi"][pairs.item[rows]], draw["own_codebook"][:, d]
            private = np.einsum("nl,lnr->nr", psi, theta[rows] @ codebook)
            found[rows] = common * found[rows] + own * private
        return found

    def _worth(self, target: int) -> np.ndarray:
        return self._common_shares() * self._common_shares()[:, [target]]

    def _tables(self, domains: pd.DataFrame) -> dict[str, pd.DataFrame]:
        shares = {"common_share": self._common_shares().mean(axis=0)} if self.n_specific else {}
        return {"Domains": domains.assign(**shares), "Codebook": self.codebook_}

    def _portrait(self, ax: Axes | None) -> Axes:
        ax = plots.heat_map(self.codebook_, ax, title="The shared codebook", label="mean rating")
        ax.images[0].set_clim(*self.levels_[[0, -1]])
        return ax

    def _common_shares(self) -> np.ndarray:
        return self._draws["s"][..., 0] if self.n_specific else np.ones((1, len(self.domains_)))
