"""The noise of a factor model: a level for each feature and each domain, partly pooled.

typical_noise    ~ LogNormal(−1, 1)
feature_noise[j] ~ LogNormal(log typical_noise, 0.3)
noise_level[d]   ~ StudentT(3, 0, 0.05)
noise[d, j]      ~ LogNormal(log feature_noise[j] + noise_level[d], noise_spread)
"""

from typing import Any

import numpy as np
import pymc as pm

from bayes_transfer.inference.draws import Values

LEVEL_SPREAD = 0.05
# Columns that copy one another would otherwise have no noise and an unbounded likelihood.
NOISE_FLOOR = 1e-4


def noise_variance(count: np.ndarray, noise_spread: float) -> Any:
    """Add these priors to the model at hand, whose domains have `count` rows."""
    spread = pm.Data("noise_spread", noise_spread)
    # The same prior, sampled centred for a large domain and non-centred for a small one.
    centring = pm.Data("centring", _centring(count, noise_spread), dims="domain")[:, None]

    typical_noise = pm.LogNormal("typical_noise", -1, 1)
    by_feature = pm.LogNormal("feature_noise", pm.math.log(typical_noise), 0.3, dims="feature")
    level = pm.StudentT("noise_level", nu=3, sigma=LEVEL_SPREAD, dims="domain")
    centre = pm.math.log(by_feature) + level[:, None]
    raw = pm.Normal("noise_raw", centring * centre, spread, dims=("domain", "feature"))
    noise = pm.math.exp(raw + (1 - centring) * centre)
    return pm.Deterministic("noise", noise, dims=("domain", "feature")) ** 2 + NOISE_FLOOR


def noise_start(
    variance: np.ndarray, count: np.ndarray, noise_spread: float
) -> dict[str, np.ndarray]:
    """Start values at which every domain's features have this `variance`."""
    noise = np.sqrt(variance)
    return {
        "typical_noise": np.median(noise),
        "feature_noise": noise,
        "noise_level": np.zeros(len(count)),
        "noise_raw": np.outer(_centring(count, noise_spread), np.log(noise)),
    }


def new_noise(draws: Values, rng: np.random.Generator) -> np.ndarray:
    """For each of the `draws`, the noise of a domain that was not in the model."""
    feature_noise, levels = draws["feature_noise"], draws["noise_level"]
    noise_spread = np.std(np.log(draws["noise"] / feature_noise[:, None]) - levels[:, :, None])
    level = LEVEL_SPREAD * rng.standard_t(3, (len(levels), 1))
    return rng.lognormal(np.log(feature_noise) + level, noise_spread)


def _centring(count: np.ndarray, noise_spread: float) -> np.ndarray:
    """How far each domain's own rows decide its noise, from 0 to 1."""
    return 1 - 1 / (1 + 2 * count * noise_spread**2)
