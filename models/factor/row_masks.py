"""`BetaProcessFactorAnalysis(masks="row")`: each row switches each factor on or off.

For domain d, row i and factor k of K, with columns standardised by pooled statistics:

    direction[k]  ~ Normal(0, I)
    beta[k]       ~ Beta(alpha / K, 1)                             how widely the factor is used
    rate[d, k]    ~ Beta(2 · beta[k] + 0.5, 2 · (1 − beta[k]) + 0.5)
    full_scale[k] ~ HalfNormal(0.5)
    shift[d]      ~ LogNormal(log 0.2, 1)
    mean[d]       ~ Normal(0, shift[d])
    on[i, k]      ~ Bernoulli(rate[d, k])
    score[i, k]   ~ Normal(0, full_scale[k])
    x[i]          ~ Normal(mean[d] + (on[i] ⊙ score[i]) · direction, noise[d])

Scores and all 2^K masks are summed out, as are missing cells. Noise is as with domain masks.

Deviations: the process is truncated at K; directions have a normal prior, not a fixed length;
noise differs by feature; and the rates' prior has a floor, which keeps them off 0 and 1.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.blocks.factor_anchors import SPARE_SCALE, Anchors
from bayes_transfer.blocks.factor_estimates import varimax
from bayes_transfer.blocks.masked_factors import masked_logp
from bayes_transfer.estimators.factors.draws import MaskedDraws
from bayes_transfer.estimators.factors.moments import Units
from bayes_transfer.estimators.factors.noise import (
    NOISE_FLOOR,
    new_noise,
    noise_start,
    noise_variance,
)
from bayes_transfer.estimators.factors.statistics import Measured
from bayes_transfer.inference.draws import Values

TYPICAL_SHIFT = 0.2


def row_masked_factors(
    values: np.ndarray,
    domain: np.ndarray,
    *,
    n_factors: int,
    alpha: float,
    noise_spread: float,
    domains: Sequence[Hashable],
    features: Sequence[Hashable],
) -> pm.Model:
    """`values` are standardised rows, and `domain` their positions in `domains`."""
    count = np.bincount(domain, minlength=len(domains))
    order = np.lexsort((*np.packbits(np.isnan(values), axis=1).T, domain))
    coords = {"domain": domains, "feature": features, "factor": range(n_factors)}
    with pm.Model(coords=coords, check_bounds=False) as model:
        cells = pm.Data("cells", np.nan_to_num(values[order]))
        gaps = pm.Data("gaps", np.isnan(values[order]))
        bounds = pm.Data("bounds", np.cumsum([0, *count]))
        mass = pm.Data("alpha_per_factor", alpha / n_factors)

        direction = pm.Normal("direction", 0, 1, dims=("factor", "feature"))
        beta = pm.Beta("beta", mass, 1, dims="factor")
        rate = pm.Beta("rate", *_rate_prior(beta), dims=("domain", "factor"))
        full_scale = pm.HalfNormal("full_scale", 0.5, dims="factor")
        pm.Deterministic("scale", full_scale * pm.math.sqrt(rate), dims=("domain", "factor"))
        shift = pm.LogNormal("shift", np.log(TYPICAL_SHIFT), 1, dims="domain")
        mean = pm.Normal("mean", 0, shift[:, None], dims=("domain", "feature"))
        noise = noise_variance(count, noise_spread)

        rows = pm.math.switch(gaps, np.nan, cells)
        pm.Potential(
            "rows", masked_logp(full_scale[:, None] * direction, rate, mean, noise, rows, bounds)
        )
    return model


def _rate_prior(beta: Any) -> tuple[Any, Any]:
    return 2 * beta + 0.5, 2 * (1 - beta) + 0.5


def start(data: Measured, units: Units, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The pilot's factors, turned so that most rows' scores are near zero (Rohe and Zeng 2023)."""
    pilot, count = data.pilot, np.bincount(data.domain, minlength=len(data.pilot.scale))
    values = units.standard_rows(data.values)
    loadings = rng.normal(0, SPARE_SCALE, pilot.direction.shape)
    if pilot.found.any():
        centred = np.nan_to_num(values - data.moments.mean[data.domain])
        found = (pilot.scale.max(axis=0)[:, None] * pilot.direction)[pilot.found]
        scores = np.linalg.svd(centred / pilot.noise @ found.T, full_matrices=False)[0].T
        loadings[: len(scores)] += varimax(scores * np.sqrt(len(values))) @ centred / len(values)
    size = np.sqrt((loadings**2).mean(axis=1))
    return noise_start(pilot.noise, count, Anchors.of(pilot).noise_spread) | {
        "direction": loadings / size[:, None],
        "rate": np.full(pilot.scale.shape, 0.5),
        "full_scale": size / np.sqrt(0.5),
        "mean": data.moments.mean * (count / (count + TYPICAL_SHIFT**-2))[:, None],
    }


def domain_draws(draws: Values, domain: int, rng: np.random.Generator) -> MaskedDraws:
    """A domain that was not in the model draws its own variables from their priors."""
    if domain < draws["rate"].shape[1]:
        rate, mean, noise = (draws[name][:, domain] for name in ("rate", "mean", "noise"))
    else:
        rate = rng.beta(*_rate_prior(draws["beta"]))
        noise = new_noise(draws, rng)
        mean = rng.normal(0, rng.lognormal(np.log(TYPICAL_SHIFT), 1, (len(noise), 1)), noise.shape)
    return MaskedDraws(
        mean=mean,
        mean_doubt=np.zeros(len(mean)),
        direction=draws["direction"],
        scale=draws["full_scale"] * np.sqrt(rate),
        noise=noise**2 + NOISE_FLOOR,
        rate=rate,
    )
