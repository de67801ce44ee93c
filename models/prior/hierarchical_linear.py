"""Regressions whose weights scatter around shared ones, unless a domain goes its own way.

    w0      ~ N(0, slope_size² I)               the population's weights
    w_t     ~ N(w0, tau_task² I)                a task's, only with tasks=
    w_d     ~ (1-p) N(w_t(d), Σ) + p N(0, R)    a source's; p is the outlier_share
    Σ       = diag(tau) C diag(tau)             tau_intercept and tau_slope; C = I, or LKJ(2)
    log σ_d ~ N(log sigma, sigma_spread)
    y       ~ Normal, Student-t, Poisson, negative binomial, binomial or softmax of x·w_d

R is a fixed, vague covariance. The target's weights follow the population with probability
1 - robust_weight; otherwise they are like one source's, the population's reversed, or its own.
Every w_d is integrated out, so the PyMC model holds the sources' hierarchy, and the target's
posterior is then worked out from it.

What transfers: w0 and tau. A target with few rows leans on w0; one with many follows its own.
When it hurts: a target unlike the sources, with too few rows to show it.
Deviations: outliers and the target's alternatives are ours. Scales are in units of the outcome, and
those of slopes shrink with their number. Outcomes that are not normal enter through Gaussian sites,
and only the target's are corrected to the exact likelihood.

Finkel & Manning (2009). Hierarchical Bayesian domain adaptation. NAACL.
Sultan, Boyd-Graber & Sumner (2016). Bayesian supervised domain adaptation for short text
similarity. NAACL.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayes_transfer.blocks.linear.collapsed import Summary, collapsed_likelihood
from bayes_transfer.blocks.linear.guide import Guide
from bayes_transfer.blocks.linear.layout import Layout
from bayes_transfer.blocks.linear.pilot import OUTLIER_SHARE_PRIOR, TYPICAL_SIGMA_SPREAD
from bayes_transfer.blocks.normal_hierarchy import lkj_factor, normal_child, scatter
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.estimators.linear.outcomes import LinearClassifier, LinearRegressor

_PAPER = "Finkel & Manning 2009; Sultan, Boyd-Graber & Sumner 2016"


def hierarchical_linear(
    summary: Summary,
    layout: Layout,
    guide: Guide,
    *,
    coords: Mapping[str, Any],
    covariance: str = "scalar",
    sigma_scale: float | None = None,
) -> pm.Model:
    """Build the sources' hierarchy. `guide` only chooses the sampler's coordinates."""
    low_rank = layout.low_rank(covariance)
    # Means are sampled in the guide's basis. Rotating the rows once spares every gradient that.
    summary = summary._replace(X=summary.X @ guide.basis)
    guide = guide if "task" in coords else guide.of_only_task()
    with pm.Model(coords=coords, check_bounds=False) as model:
        summary, guide = _as_data(summary), _as_data(guide)
        unit, slope_unit = pm.Data("unit", layout.unit), pm.Data("slope_unit", layout.slope_unit)
        intercept = pm.Data("is_intercept", 1.0 * layout.intercept)
        plain = pm.Data("has_default_prior", 1.0 * layout.plain)
        given_sd = np.where(np.isnan(layout.sd), 2.5 * layout.unit, layout.sd) * ~layout.plain

        # Each domain's noise, in the families that have one.
        log_sigma = pt.zeros_like(summary.count)
        if sigma_scale is not None:
            sigma = pm.HalfNormal("sigma", pm.Data("sigma_scale", sigma_scale))
            spread = pm.LogNormal("sigma_spread", np.log(TYPICAL_SIGMA_SPREAD), 0.6)
            said = guide.sigma_estimate, guide.sigma_precision
            log_sigma = normal_child("log_sigma", pt.log(sigma), spread, *said, dims="domain")
            log_sigma = pm.Deterministic("log_sigma", log_sigma, dims="domain")

        # How far domains scatter around their mean, and how many follow nobody.
        outlier_share = pm.Beta("outlier_share", *OUTLIER_SHARE_PRIOR)
        tau_intercept = scatter("tau_intercept", 0.5 * unit)
        if covariance == "scalar":
            each = scatter("tau_slope", 0.5 * slope_unit)
        else:
            tau_slope = scatter("tau_slope", 0.5 * slope_unit, dims="slope")
            each = tau_slope[pm.Data("slope_index", np.cumsum(layout.slopes) - 1)]
        tau = intercept * tau_intercept + (1 - intercept) * each
        tau = pm.Deterministic("tau", tau, dims="weight")
        typical = (tau * pm.Data("plain_shares", layout.plain / max(1, layout.plain.sum()))).sum()
        identity = pm.Data("identity", np.eye(len(low_rank)))
        C = lkj_factor("correlation", len(low_rank), eta=2) if covariance == "full" else identity
        shared = pm.Data("is_shared", 1.0 * layout.borrowed[low_rank])[:, None]
        L = shared * tau[pm.Data("low_rank", low_rank)][:, None] * C + (1 - shared) * identity

        # The means that they scatter around.
        slope_size = pm.LogNormal("slope_size", pt.log(slope_unit), 1)
        prior = pm.Data("w0_mean", layout.mean), plain * slope_size + pm.Data("w0_sd", given_sd)
        variance = guide.variance(plain * typical + (1 - plain) * tau, log_sigma)
        if "task" in coords:
            tau_task = scatter("tau_task", unit) * (intercept + (1 - intercept) * slope_unit / unit)
            precision = 1 / (variance + tau_task**2)
            estimate = (precision * guide.estimate).sum(axis=0) / precision.sum(axis=0)
            w0 = normal_child("w0", *prior, estimate, precision.sum(axis=0), dims="weight")
            said, dims = (guide.estimate, 1 / variance), ("task", "weight")
            mean = normal_child("w_task", w0, tau_task, *said, dims=dims)
            pm.Deterministic("w_task", guide.unrotated(mean), dims=dims)
        else:
            w0 = normal_child("w0", *prior, guide.estimate, 1 / variance, dims="weight")
            mean = w0[None]
        pm.Deterministic("w0", guide.unrotated(w0), dims="weight")

        log_p = collapsed_likelihood(summary, mean, typical, L, log_sigma, outlier_share)
        pm.Potential("likelihood", log_p)
    return model


def _as_data(record: Any) -> Any:
    return type(record)(*(pm.Data(name, value) for name, value in record._asdict().items()))


class HierarchicalRegressor(LinearRegressor):
    """Linear and generalised linear regression that borrows from other domains, robustly.

    `priors` takes a normal prior for "intercept" or any column, in the user's units, and any prior
    for the variables in `priors_`.
    """

    model_function = staticmethod(hierarchical_linear)
    paper = _PAPER

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 8,
        n_source_rows: int = 60,
        n_target: int = 8,
        n_test: int = 200,
        n_features: int = 3,
    ) -> TransferSplit:
        """The target follows the population at `relatedness` 1, not at 0, and in reverse at -1."""
        rng = np.random.default_rng(random_state)
        sizes = [n_source_rows] * n_sources + [n_target + n_test]
        X, eta, truth = _simulate_predictors(sizes, n_features, 1, relatedness, rng)
        return _split(X, rng.normal(eta[:, 0], 0.7), n_test, truth | {"sigma": 0.7})


class HierarchicalClassifier(LinearClassifier):
    """Logistic or softmax regression that borrows from other domains, robustly."""

    model_function = staticmethod(hierarchical_linear)
    paper = _PAPER

    @staticmethod
    def simulate(
        relatedness: float = 1.0,
        random_state: Any = None,
        *,
        n_sources: int = 8,
        n_source_rows: int = 100,
        n_target: int = 8,
        n_test: int = 200,
        n_features: int = 3,
        n_classes: int = 2,
    ) -> TransferSplit:
        """As `HierarchicalRegressor.simulate`. The true weights are on each class's logit."""
        rng = np.random.default_rng(random_state)
        sizes = [n_source_rows] * n_sources + [n_target + n_test]
        X, eta, truth = _simulate_predictors(sizes, n_features, n_classes, relatedness, rng, 1.5)
        return _split(X, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1), n_test, truth)


def _simulate_predictors(
    sizes: list[int],
    n_features: int,
    outputs: int,
    relatedness: float,
    rng: np.random.Generator,
    signal: float = 1.0,
) -> tuple[pd.DataFrame, np.ndarray, dict[str, Any]]:
    """Features and linear predictors of domains with these sizes; the last is the target."""
    if not -1 <= relatedness <= 1:
        raise ValueError(f"relatedness must lie between -1 and 1, not {relatedness!r}.")
    w0, other = rng.normal(size=(2, n_features, outputs))
    w0, other = (signal * each / np.linalg.norm(each, axis=0) for each in (w0, other))
    tau = 0.2 * signal / np.sqrt(n_features)
    means = [w0] * (len(sizes) - 1) + [relatedness * w0 + np.sqrt(1 - relatedness**2) * other]
    slopes, intercepts = rng.normal(means, tau), rng.normal(0, 0.2, (len(sizes), outputs))
    domain = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(domain), n_features))
    names = np.array([*(f"source {s + 1}" for s in range(len(sizes) - 1)), "target"])
    frame = pd.DataFrame(X).add_prefix("x").assign(domain=names[domain])
    truth = {
        "w0": w0.squeeze(),
        "tau_slope": tau,
        "slopes": slopes.squeeze(),
        "intercepts": intercepts.squeeze(),
    }
    return frame, intercepts[domain] + np.vecmat(X, slopes[domain]), truth


def _split(X: pd.DataFrame, y: np.ndarray, n_test: int, truth: dict[str, Any]) -> TransferSplit:
    outcome, cut = pd.Series(y, name="y"), len(X) - n_test
    description = "Simulated from a hierarchy of linear models."
    return TransferSplit(
        X[:cut], outcome[:cut], X[cut:], outcome[cut:], "domain", "target", description, truth=truth
    )
