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
When it hurts: ids declared shared that are not the same people, or tastes that do not carry over.

Deviations: the paper has Gaussian-Wishart priors on two full covariances; since u → Au with
v → A⁻ᵀv changes nothing, a diagonal and the identity lose no generality. The biases, the item
means per domain and the noise per user are ours.

Iwata & Takeuchi (2015). Cross-domain recommendation without shared users or items by sharing
latent vector distributions. AISTATS.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_transfer.blocks.gathered_dot import gathered_dot
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.ratings import Pairs, Ratings, RatingsModel
from bayes_transfer.estimators.ratings.members import per_domain, stacked, standard_normals
from bayes_transfer.estimators.ratings.start import rough_fit
from bayes_transfer.inference.structure import Exchangeable, Structure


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
        i, j = pm.Data("user_index", user), pm.Data("item_index", item)
        d, home = pm.Data("domain_index", domain), pm.Data("item_domain", item_domain)
        s_scale = pm.Data("s_scale", 0.7 / np.sqrt(max(n_factors, 1)))

        # Non-centred, because most users and items have few ratings.
        s = pm.HalfNormal("s", s_scale, dims="factor")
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

        mean = m[d] + a[i] + b[j] + gathered_dot(u, v, i, j)
        pm.Normal("r", mean, sigma[d] / pm.math.sqrt(w[i]), observed=pm.Data("rating", rating))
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

    names = np.array([*(f"source {number + 1}" for number in range(n_sources)), "target"])
    d, i, j = np.indices(mean.shape).reshape(3, -1)
    user = i if shared_users else i + n_users * d
    X = pd.DataFrame({"domain": names[d], "user": user, "item": j + n_items * d})
    y = pd.Series(rng.normal(mean, noise).ravel(), name="rating")
    held_out = (d == n_sources) & (rng.random(mean.shape).argsort(axis=2).ravel() >= n_target)
    return TransferSplit(
        X=X[~held_out],
        y=y[~held_out],
        X_test=X[held_out],
        y_test=y[held_out],
        domain="domain",
        target="target",
        description=f"Simulated ratings of rank {rank}.",
        options={"shared_users": shared_users},
        truth={"users": users, "items": items, "mean": mean, "noise": noise},
    )


class SharedPMF(RatingsModel):
    """Predict a domain's ratings from few of its own, and many from elsewhere."""

    model_function = staticmethod(shared_pmf)
    simulate = staticmethod(simulate)
    paper = "Iwata & Takeuchi (2015)"
    engines = ("gibbs", "nuts", "advi")

    def transform(self, X: Any, *, domains: Any = None) -> np.ndarray:
        """Each row's posterior mean user factors, then its item factors, as rows × 2K."""
        pairs, p = self._pairs(self._new_rows(X, None, domains)), self._draws
        z_u = np.einsum("nk,nik->ik", p["s"], p["z_u"])[None] / len(p["s"])
        mu_v, z_v = (p[name].mean(axis=0, keepdims=True) for name in ("mu_v", "z_v"))
        u = p["mu_u"].mean(axis=0) + standard_normals(z_u, pairs.user, None)
        v = per_domain(mu_v, pairs.homes(self._item_domain))
        return np.hstack([u[0], (v + standard_normals(z_v, pairs.item, None))[0]]).astype(float)

    def _build(self, data: Ratings) -> pm.Model:
        if fixed := sorted({"z_u", "z_v", "z_a", "z_b", "w"}.intersection(self.priors or ())):
            raise ValueError(
                f"The priors of {fixed} cannot be replaced, since they also predict new users and "
                "items. Replace those of their scales: s, tau_a, tau_b or log_nu."
            )
        return shared_pmf(
            *(data.pairs.user, data.pairs.item, data.pairs.domain, data.rating, data.item_domain),
            users=data.users,
            items=data.items,
            domains=data.domains,
            n_factors=self.n_factors,
        )

    def _structure(self, data: Ratings) -> Structure:
        watched = data.watched(self._target)

        def identified(draws: xr.Dataset) -> xr.Dataset:
            """Predictions, and scales. The data cannot tell τ_b from μ_u, which gives items a
            bias too, nor the weakest factors from noise, so those are judged in sums."""
            flat, (chains, length) = stacked(draws), draws["tau_a"].shape
            values = {
                "sigma": flat["sigma"][:, np.unique(watched.domain)],
                **{name: flat[name] for name in ("log_nu", "tau_a")},
                "item_sd": np.hypot(flat["tau_b"], np.linalg.norm(flat["mu_u"], axis=1)),
                "largest_s": -np.sort(-flat["s"])[:, :2],
                "mean_rating": self._moments(flat, watched, data.item_domain)[0],
            }
            if self.n_factors:
                values["total_s"] = np.linalg.norm(flat["s"], axis=1)
            return xr.Dataset(
                {
                    name: (
                        ("chain", "draw", f"{name}_entry")[: each.ndim + 1],
                        each.reshape(chains, length, *each.shape[1:]),
                    )
                    for name, each in values.items()
                }
            )

        def start(rng: np.random.Generator) -> dict[str, np.ndarray]:
            rough, tau = rough_fit(data, self.n_factors, rng), np.array(0.4)
            factors = {
                "s": rough.factor_scale,
                "z_u": rough.user_factors,
                "z_v": rough.item_factors,
            }
            biases = {"z_a": rough.user_bias / tau, "z_b": rough.item_bias / tau}
            return factors | biases | {"tau_a": tau, "tau_b": tau}

        signed = ("mu_u", "mu_v", "z_u", "z_v")
        return Structure((Exchangeable("factor", "z_u", signed),), identified, start, roles=ROLES)

    def _moments(
        self,
        draws: dict[str, np.ndarray],
        pairs: Pairs,
        item_domain: np.ndarray,
        draw_new: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        s, tau_a, tau_b = draws["s"][:, None], draws["tau_a"][:, None], draws["tau_b"][:, None]
        members = {"z_u": pairs.user, "z_a": pairs.user, "z_v": pairs.item, "z_b": pairs.item}
        z_u, z_a, z_v, z_b = (
            standard_normals(draws[name], member, (self._seed, stream) if draw_new else None)
            for stream, (name, member) in enumerate(members.items())
        )
        u = draws["mu_u"][:, None] + s * z_u
        v = per_domain(draws["mu_v"], pairs.homes(item_domain)) + z_v
        mean = per_domain(draws["m"], pairs.domain) + tau_a * z_a + tau_b * z_b + np.vecdot(u, v)

        new_user, new_item = pairs.user >= draws["w"].shape[1], pairs.item >= len(item_domain)
        nu = np.exp(draws["log_nu"][:, None])
        known_w = draws["w"].take(pairs.user, axis=1, mode="clip")
        w = np.where(new_user, self._rng().gamma(nu, 1 / nu), known_w)
        variance = per_domain(draws["sigma"], pairs.domain) ** 2 / w
        if not draw_new:
            variance[:, new_user] += tau_a**2 + ((s * v[:, new_user]) ** 2).sum(axis=-1)
            variance[:, new_item] += tau_b**2 + (u[:, new_item] ** 2).sum(axis=-1)
            variance[:, new_user & new_item] += (s**2).sum(axis=-1)
        return mean, np.sqrt(variance)

    def _factor_scales(self) -> np.ndarray:
        return -np.sort(-self._draws["s"])

    def _noise(self) -> np.ndarray:
        return self._draws["sigma"]
