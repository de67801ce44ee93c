"""Probabilistic matrix factorisation whose domains share their users, their items or just a prior.

User i rates item j in domain d; the item's home h is the domain with most of its ratings.

    μ_u ~ N(0, 0.3);  μ_v[h], m[d] ~ N(0, 1);  s[k] ~ HalfNormal(0.7/√K)
    u[i] ~ N(μ_u, diag s²);  v[j] ~ N(μ_v[h], I)          tastes and traits
    a[i] ~ N(0, τ_a);  b[j] ~ N(0, τ_b);  τ_a, τ_b ~ HalfNormal(0.5)
    w[i] ~ Gamma(ν, ν), ν log-uniform on 1..100           how consistent a user is
    r ~ N(m[d] + a[i] + b[j] + u[i]·v[j], σ[d]/√w[i]);  log σ[d] ~ N(−0.5, 0.5)

What transfers: a shared user's u, a and w, and a shared item's v and b. The term u·μ_v[d] is what
can say "this user likes horror". With nothing shared only s (the effective rank), τ, ν and μ_u
carry over, which helps little on real ratings.
When it hurts: ids declared shared that are not the same people. The fit checks for that, and
unlinks them.

Deviations: the paper has Gaussian-Wishart priors on two full covariances; since u → Au with
v → A⁻ᵀv changes nothing, a diagonal and the identity lose no generality. The biases, the item
means per domain and the noise per user are ours.

Iwata & Takeuchi (2015). Cross-domain recommendation without shared users or items by sharing
latent vector distributions. AISTATS.
"""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.gathered_dot import gathered_dot
from bayes_transfer.datasets.simulated_ratings import rating_split
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.base import SourceCode
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.ratings.encoding import Apart, Ratings
from bayes_transfer.estimators.ratings.factorisation import FactorisationModel
from bayes_transfer.estimators.ratings.guard import wrong_ids
from bayes_transfer.estimators.ratings.members import (
    Values,
    by_chain,
    main_scales,
    per_domain,
    standard_normals,
)
from bayes_transfer.estimators.ratings.start import rough_fit
from bayes_transfer.inference.structure import Exchangeable, Structure


def rating_parts(
    user: np.ndarray, item: np.ndarray, domain: np.ndarray, item_domain: np.ndarray, n_factors: int
) -> tuple[Any, ...]:
    """Declare the priors, and return each rating's d, m[d], biases, u·v, σ[d] and w[i]."""
    i, j = pm.Data("user_index", user), pm.Data("item_index", item)
    d, home = pm.Data("domain_index", domain), pm.Data("item_domain", item_domain)

    # Non-centred, because most users and items have few ratings.
    s = pm.HalfNormal("s", pm.Data("s_scale", 0.7 / np.sqrt(max(n_factors, 1))), dims="factor")
    mu_u = pm.Normal("mu_u", 0, 0.3, dims="factor")
    mu_v = pm.Normal("mu_v", 0, 1, dims=("domain", "factor"))
    u = mu_u + s * pm.Normal("z_u", 0, 1, dims=("user", "factor"))
    v = mu_v[home] + pm.Normal("z_v", 0, 1, dims=("item", "factor"))

    m = pm.Normal("m", 0, 1, dims="domain")
    a = pm.HalfNormal("tau_a", 0.5) * pm.Normal("z_a", 0, 1, dims="user")
    b = pm.HalfNormal("tau_b", 0.5) * pm.Normal("z_b", 0, 1, dims="item")

    sigma = pm.LogNormal("sigma", -0.5, 0.5, dims="domain")
    nu = pm.math.exp(pm.Uniform("log_nu", 0, np.log(100)))
    w = pm.Gamma("w", nu, nu, dims="user")
    return d, m[d], a[i] + b[j], gathered_dot(u, v, i, j), sigma[d], w[i]


def shared_pmf(
    user: np.ndarray,
    item: np.ndarray,
    domain: np.ndarray,
    rating: np.ndarray,
    item_domain: np.ndarray,
    *,
    users: Sequence[Any],
    items: Sequence[Any],
    domains: Sequence[Any],
    n_factors: int = 10,
) -> pm.Model:
    """Build the model of standardised ratings. `user[n]` is a position in `users`, and so on."""
    coords = {"user": users, "item": items, "domain": domains, "factor": range(n_factors)}
    with pm.Model(coords=coords) as model:
        _, m, biases, taste, sigma, w = rating_parts(user, item, domain, item_domain, n_factors)
        r = pm.Data("rating", rating)
        pm.Normal("r", m + biases + taste, sigma / pm.math.sqrt(w), observed=r)
    return model


ROLES = {
    "user_index": "user", "item_index": "item", "domain_index": "domain",
    "item_domain": "item_domain", "s": "factor_scale", "mu_u": "user_mean", "mu_v": "item_mean",
    "z_u": "user_factors", "z_v": "item_factors", "m": "intercept", "tau_a": "user_bias_scale",
    "z_a": "user_bias", "tau_b": "item_bias_scale", "z_b": "item_bias", "sigma": "noise",
    "log_nu": "log_shape", "w": "user_weight",
}  # fmt: skip


def simulate(
    relatedness: float = 1.0,
    random_state: Any = None,
    *,
    n_users: int = 30,
    n_items: int = 12,
    n_target: int = 4,
    n_sources: int = 1,
    rank: int = 2,
    noise: float = 0.5,
    shared_users: bool = True,
) -> TransferSplit:
    """Every user rates each source's `n_items` items, and `n_target` of the target's.

    `relatedness` is the correlation of a user's taste and bias between sources and target.
    """
    rng = np.random.default_rng(random_state)
    scales = np.append(0.5, np.full(rank, 0.7))
    source_users, own = rng.normal(0, scales, (2, n_users, 1 + rank))
    target_users = relatedness * source_users + np.sqrt(1 - relatedness**2) * own
    items = rng.normal(0, np.append(0.5, np.ones(rank)), (n_sources + 1, n_items, 1 + rank))
    users = np.stack([*[source_users] * n_sources, target_users])
    mean = 3 + users[..., :1] + items[:, None, :, 0] + users[..., 1:] @ items[..., 1:].mT
    return rating_split(
        rng.normal(mean, noise),
        n_target,
        rng,
        shared_users=shared_users,
        description=f"Simulated ratings of rank {rank}.",
        truth={"users": users, "items": items, "mean": mean, "noise": noise},
    )


class SharedPMF(FactorisationModel):
    """Predict a domain's ratings from few of its own, and many from elsewhere.

    Parameters
    ----------
    check_ids
        Whether to unlink shared ids where the target's held-out ratings show them to be wrong.
    """

    check_ids: bool = True

    model_function = staticmethod(shared_pmf)
    simulate = staticmethod(simulate)
    paper = "Iwata & Takeuchi (2015)"

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Each row's posterior mean user factors, then its item factors, as rows × 2K."""
        pairs, p = self._pairs(self._new_rows(X, None, domains)), self._draws
        z_u = np.einsum("nk,nik->ik", p["s"], p["z_u"])[None] / len(p["s"])
        mu_v, z_v = (p[name].mean(axis=0, keepdims=True) for name in ("mu_v", "z_v"))
        u = p["mu_u"].mean(axis=0) + standard_normals(z_u, pairs.user)
        v = per_domain(mu_v, pairs.homes(self._item_domain)) + standard_normals(z_v, pairs.item)
        return np.hstack([u[0], v[0]]).astype(float)

    def model_code(self) -> str:
        """The source of the functions that build the PyMC model."""
        return SourceCode(f"{inspect.getsource(rating_parts)}\n\n{super().model_code()}")

    def _encode(self, rows: Rows) -> Ratings:
        data = super()._encode(rows)
        apart = wrong_ids(self, data, self._target) if self.check_ids else Apart()
        return self._encode_with(rows, apart) if any(apart) else data

    def _build(self, data: Ratings) -> pm.Model:
        return shared_pmf(*data.columns, data.item_domain, **data.labels, n_factors=self.n_factors)

    def _structure(self, data: Ratings) -> Structure:
        watched = data.watched(self._target)

        def identified(p: Values) -> Values:
            # As μ_u does for items, μ_v gives users a bias too, which the data cannot tell from a.
            on_average = np.linalg.norm(p["s"] * p["mu_v"][:, watched.domain].mean(axis=1), axis=1)
            scales = {"user_sd": np.hypot(p["tau_a"], on_average), **main_scales(p["s"])}
            return scales | self._identified(p, watched, data.item_domain)

        factors = Exchangeable("factor", "z_u", signed=("mu_u", "mu_v", "z_u", "z_v"))
        start = partial(rough_fit, data, self.n_factors)
        return Structure((factors,), by_chain(identified), start, roles=ROLES)
