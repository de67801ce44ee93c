"""Matrix factorisation in which a user's tastes in different domains are correlated, not equal.

User i rates item j in domain d, one of D.

    Ω ~ Wishart(D + 3, I/(D + 3))                    its correlations R are LKJ(2)
    s[k] ~ HalfNormal(0.7/√K);  τ_a, τ_b ~ HalfNormal(0.5);  m[d] ~ N(0, 1);  μ_u ~ N(0, 0.3)
    u[i, :, k] ~ N(μ_u[k], s[k]² Ω);  a[i, :] ~ N(0, τ_a² Ω)    across the domains
    v[j] ~ N(0, I);  b[j] ~ N(0, τ_b)
    w[i] ~ Gamma(ν, ν), ν log-uniform on 1..100;  log σ[d] ~ N(−0.5, 0.5)
    r ~ N(m[d] + a[i, d] + b[j] + u[i, d]·v[j], σ[d]/√w[i])

What transfers: a user's taste and bias, as far as |R| says that two domains agree, and their w.
Negating one domain's u and v negates its correlations, so R's sign rests on the biases.
When it hurts: one R serves biases and tastes alike, so shared biases can lend unshared tastes.

Deviations: no learned link for ratings. The biases, the factors' means and scales and the noise
per user are ours.

Zhang, Cao & Yeung (2010). Multi-domain collaborative filtering. UAI.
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

from bayes_transfer.blocks.gathered_dot import gathered_dot
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.ratings import Ratings
from bayes_transfer.estimators.ratings.factorisation import FactorisationModel
from bayes_transfer.estimators.ratings.members import (
    Values,
    by_chain,
    main_scales,
)
from bayes_transfer.estimators.ratings.start import rough_fit_by_domain
from bayes_transfer.inference.gibbs.roles import SPARE_FREEDOM, covariance_root
from bayes_transfer.inference.structure import Exchangeable, Structure
from bayes_transfer.models.prior import shared_pmf

MAX_DOMAINS = 20


def multi_domain_pmf(
    user: np.ndarray,
    item: np.ndarray,
    domain: np.ndarray,
    rating: np.ndarray,
    *,
    users: Sequence[Any],
    items: Sequence[Any],
    domains: Sequence[Any],
    n_factors: int = 10,
) -> pm.Model:
    """Build the model of standardised ratings. `user[n]` is a position in `users`, and so on."""
    coords = {"user": users, "item": items, "domain": domains, "factor": range(n_factors)}
    with pm.Model(coords=coords | {"layer": range(len(domains))}) as model:
        i, j = pm.Data("user_index", user), pm.Data("item_index", item)
        d = pm.Data("domain_index", domain)
        freedom = pm.Data("freedom", SPARE_FREEDOM + np.arange(len(domains), 0.0, -1))

        # Bartlett's form of the Wishart: Ω = L Lᵀ, and L mixes independent layers of each user.
        below = pt.tril(pm.Normal("below", 0, 1, dims=("domain", "layer")), -1)
        diagonal = pt.diag(pt.sqrt(pm.ChiSquared("diagonal", freedom, dims="domain")))
        L = (below + diagonal) / pt.sqrt(freedom[0])

        s = pm.HalfNormal("s", pm.Data("s_scale", 0.7 / np.sqrt(max(n_factors, 1))), dims="factor")
        mu_u = pm.Normal("mu_u", 0, 0.3, dims="factor")
        z_u = pm.Normal("z_u", 0, 1, dims=("user", "layer", "factor"))
        u = pt.join_dims(mu_u + s * (L[:, :, None] * z_u[:, None]).sum(axis=2), 0, 2)
        v = pm.Normal("z_v", 0, 1, dims=("item", "factor"))

        m = pm.Normal("m", 0, 1, dims="domain")
        a = pm.HalfNormal("tau_a", 0.5) * pm.Normal("z_a", 0, 1, dims=("user", "layer")) @ L.T
        b = pm.HalfNormal("tau_b", 0.5) * pm.Normal("z_b", 0, 1, dims="item")

        sigma = pm.LogNormal("sigma", -0.5, 0.5, dims="domain")
        nu = pm.math.exp(pm.Uniform("log_nu", 0, np.log(100)))
        w = pm.Gamma("w", nu, nu, dims="user")

        mean = m[d] + a[i, d] + b[j] + gathered_dot(u, v, i * L.shape[0] + d, j)
        pm.Normal("r", mean, sigma[d] / pm.math.sqrt(w[i]), observed=pm.Data("rating", rating))
    return model


ROLES = shared_pmf.ROLES | {"below": "root_below", "diagonal": "root_diagonal"}


def simulate(relatedness: float = 1.0, random_state: Any = None, **sizes: Any) -> TransferSplit:
    """`SharedPMF`'s ratings. Sources and target have a correlation of 0.9 × `relatedness`."""
    split = shared_pmf.simulate(0.9 * relatedness, random_state, **sizes)
    return replace(split, truth=split.truth | {"correlation": 0.9 * relatedness})


class MultiDomainPMF(FactorisationModel):
    """Learn how far users' tastes agree between domains, and borrow that far."""

    model_function = staticmethod(multi_domain_pmf)
    simulate = staticmethod(simulate)
    paper = "Zhang, Cao & Yeung (2010)"

    @property
    def correlations_(self) -> pd.DataFrame:
        """The posterior mean of R's absolute value, as domains × domains."""
        strength = abs(_correlations(self._draws)).mean(axis=0, dtype=float)
        return pd.DataFrame(strength, self.domains_, self.domains_)

    def _build(self, data: Ratings) -> pm.Model:
        if len(data.domains) > MAX_DOMAINS:
            raise ValueError(
                f"MultiDomainPMF takes up to {MAX_DOMAINS} domains, not {len(data.domains):,}, "
                "since it relates every pair of them. Merge some, or use SharedPMF."
            )
        return multi_domain_pmf(*data.columns, **data.labels, n_factors=self.n_factors)

    def _structure(self, data: Ratings) -> Structure:
        watched, n_domains = data.watched(self._target), len(data.domains)
        seen, (one, other) = np.unique(watched.domain), np.triu_indices(n_domains, 1)

        def identified(p: Values) -> Values:
            spread = _spreads(p)[:, seen]
            return {
                "correlation": abs(_correlations(p)[:, one, other]),
                "user_sd": p["tau_a"][:, None] * spread,
                **main_scales(p["s"] * spread.mean(axis=1, keepdims=True)),
                **self._identified(p, watched, data.item_domain),
            }

        start = partial(rough_fit_by_domain, data, self.n_factors)
        factors = Exchangeable("factor", "z_v", signed=("mu_u", "z_u", "z_v"))
        return Structure((factors,), by_chain(identified), start, roles=ROLES)

    def _completed(self, p: Values) -> Values:
        layers = covariance_root(p["below"], p["diagonal"])
        no_means = np.zeros((*p["m"].shape, self.n_factors), np.float32)
        return super()._completed(p) | {"layers": layers, "mu_v": no_means}

    def _factor_scales(self) -> np.ndarray:
        return super()._factor_scales() * _spreads(self._draws).mean(axis=1, keepdims=True)

    def _worth(self, target: int) -> np.ndarray:
        return super()._worth(target) * _correlations(self._draws)[:, target] ** 2

    def _tables(self, domains: pd.DataFrame) -> dict[str, pd.DataFrame]:
        (one, other), names = np.triu_indices(len(domains), 1), domains.index
        R = _correlations(self._draws)[:, one, other].astype(float)
        lower, upper = np.quantile(abs(R), [0.05, 0.95], axis=0)
        table = pd.DataFrame(
            {"|R|": abs(R).mean(0), "lower": lower, "upper": upper, "P(R > 0)": (R > 0).mean(0)},
            pd.MultiIndex.from_arrays([names[one], names[other]], names=["between", "and"]),
        )
        return {"Correlations": table.sort_values("|R|", ascending=False)} | super()._tables(
            domains
        )

    def _portrait(self, ax: Axes | None) -> Axes:
        title = "How far users' tastes agree between domains"
        return plots.heat_map(self.correlations_, ax, title=title, label="|R|")


def _spreads(p: Values) -> np.ndarray:
    return np.linalg.norm(covariance_root(p["below"], p["diagonal"]), axis=-1)


def _correlations(p: Values) -> np.ndarray:
    rows = covariance_root(p["below"], p["diagonal"]) / _spreads(p)[..., None]
    return rows @ rows.mT
