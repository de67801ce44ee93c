"""`SharedPMF` for one set of users and items, with ratings, likes or clicks in each domain.

With its priors, and f = m[d] + a[i] + b[j] + u[i]·v[j]:

    ratings    r ~ N(f, σ[d]/√w[i])
    binary     r ~ Bernoulli(sigmoid(f/σ[d]))
    implicit   P(click) = sigmoid((m[d] + u[i]·v[j])/σ[d] + log π[i, j])

π grows with the user's clicks times the item's. Each non-click is sampled with that probability,
so π drops out of the likelihood. The sources' likelihood is raised to `source_weight`.

What transfers: tastes and traits, so a user with only clicks gets personalised ratings; from likes,
the biases too. Clicks lend none, since clicking often does not mean rating highly.
When it hurts: many clicks set the factors, and what people open need not be what they enjoy.

A reconstruction. Deviations: σ for binary and implicit domains, and all of the implicit form.

Jing, Liang, Lin & Tsao (2014). A transfer probabilistic collective factorization model to handle
sparse data in collaborative filtering. ICDM.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import expit

from bayes_transfer.datasets.simulated_ratings import rating_split
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.ratings import Ratings
from bayes_transfer.estimators.ratings.feedback import FeedbackModel
from bayes_transfer.estimators.ratings.kinds import BINARY, IMPLICIT, RATINGS
from bayes_transfer.inference.structure import Structure
from bayes_transfer.models.prior import shared_pmf


def tpcf(
    user: np.ndarray,
    item: np.ndarray,
    domain: np.ndarray,
    rating: np.ndarray,
    item_domain: np.ndarray,
    feedback: np.ndarray,
    power: np.ndarray,
    *,
    users: Sequence[Any],
    items: Sequence[Any],
    domains: Sequence[Any],
    n_factors: int = 10,
) -> pm.Model:
    """Build the model of standardised ratings, 0s and 1s. `feedback` and `power` are by domain."""
    coords = {"user": users, "item": items, "domain": domains, "factor": range(n_factors)}
    with pm.Model(coords=coords) as model:
        d, m, biases, taste, sigma, w = shared_pmf.rating_parts(
            user, item, domain, item_domain, n_factors
        )
        r, power = pm.Data("rating", rating), pm.Data("power", power)
        is_binary = pm.Data("is_binary", (feedback != RATINGS).astype(int))
        has_biases = pm.Data("has_biases", (feedback != IMPLICIT).astype(float))

        f = m + has_biases[d] * biases + taste
        normal = pm.logp(pm.Normal.dist(f, sigma / pm.math.sqrt(w)), r)
        bernoulli = -pm.math.log1pexp((1 - 2 * r) * f / sigma)
        pm.Potential("r", power[d] * pm.math.switch(is_binary[d], bernoulli, normal))
    return model


ROLES = shared_pmf.ROLES | {name: name for name in ("rating", "power", "is_binary", "has_biases")}


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_users: int = 30,
    n_items: int = 20,
    n_target: int = 6,
    feedback: Sequence[str] = (IMPLICIT, BINARY, RATINGS),
    rank: int = 2,
) -> TransferSplit:
    """The same users and items in each domain of `feedback`, of which the last is the target.

    `relatedness` is the correlation of tastes, traits and biases between sources and target.
    """
    rng = np.random.default_rng(random_state)
    users, items = (rng.standard_normal((2, n, 1 + rank)) for n in (n_users, n_items))
    for each in (users, items):
        each[1] = relatedness * each[0] + np.sqrt(1 - relatedness**2) * each[1]
    biases = 0.5 * (users[..., :1] + items[:, None, :, 0])
    tastes = 0.7 * users[..., 1:] @ items[..., 1:].mT
    fame, outcomes = rng.normal(-1, 0.7, n_items), []
    for d, kind in enumerate(feedback):
        bias, taste = (each[int(d == len(feedback) - 1)] for each in (biases, tastes))
        luck = rng.random(taste.shape)
        by_kind = {
            RATINGS: rng.normal(3 + bias + taste, 0.5),
            BINARY: luck < expit(2 * (bias + taste)),
            IMPLICIT: np.where(luck < expit(fame + 2 * taste), 1, np.nan),
        }
        outcomes.append(by_kind[kind])
    names = [*(f"source {number}" for number in range(1, len(feedback))), "target"]
    return rating_split(
        np.array(outcomes, float),
        n_target,
        rng,
        shared_users=True,
        shared_items=True,
        description=f"Simulated feedback of rank {rank}.",
        truth={"users": users, "items": items, "biases": biases, "tastes": tastes},
        feedback={
            name: kind for name, kind in zip(names, feedback, strict=True) if kind != RATINGS
        },
    )


class TPCF(shared_pmf.SharedPMF, FeedbackModel):
    """Predict ratings, likes or clicks from other feedback by the same users on the same items."""

    shared_users: bool | None = True
    shared_items: bool | None = True

    model_function = staticmethod(tpcf)  # type: ignore[assignment]
    simulate = staticmethod(simulate)  # type: ignore[assignment]
    paper = "Jing, Liang, Lin & Tsao (2014)"

    def _build(self, data: Ratings) -> pm.Model:
        by_domain = self._kinds[:-1], self._powers()
        return tpcf(
            *data.columns, data.item_domain, *by_domain, **data.labels, n_factors=self.n_factors
        )

    def _structure(self, data: Ratings) -> Structure:
        structure = super()._structure(data)

        def identified(draws: xr.Dataset) -> xr.Dataset:
            """Without ratings only the priors set a scale, and the data speak of ratios to σ."""
            found = structure.identified(draws)  # type: ignore[misc]
            return found.assign(signal=found.get("total_s", found["item_sd"]) / found["sigma"])

        return replace(structure, identified=identified, roles=ROLES)
