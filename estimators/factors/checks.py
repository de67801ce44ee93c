"""Which engine suits a factor model, and what its diagnostics judge."""

import numpy as np
import xarray as xr

from bayes_transfer.blocks.factor_estimates import Pilot
from bayes_transfer.estimators.factors.moments import Moments
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.settings import ADVI, NUTS, Settings

_MOST_DOMAINS, _MOST_AXES, _MOST_FEATURES = 6, 10, 16
# Multiplications per NUTS draw at which the default run takes about a minute on one core.
_MOST_WORK = 3e7


def engine_for(pilot: Pilot) -> Settings:
    """NUTS, unless the table is large or its factors so sharp that trajectories grow long."""
    n_domains, (n_factors, n_features) = len(pilot.scale), pilot.direction.shape
    per_domain = n_features * n_factors * (n_features + 3 * n_factors)
    per_gradient = 40_000 + n_domains * (10_000 + per_domain)
    steps = 40 + 5 * np.sqrt(pilot.signal_to_noise)
    return NUTS(draws=1500, tune=400) if steps * per_gradient < _MOST_WORK else ADVI()


def identified(draws: xr.Dataset, moments: Moments, target: int | None) -> xr.Dataset:
    """Functions of the domains' means and covariances, which no rotation or relabelling changes.

    They are each domain's shift and its variance along the data's principal axes; and, for the
    target and the largest domain, each feature's variance given the others. Of many domains or
    features, an even spread is judged.
    """
    by_size = np.argsort(moments.count, kind="stable")
    main = np.union1d(by_size[-1], by_size[0] if target is None else target)
    several = np.union1d(_spread(by_size, _MOST_DOMAINS), main)
    axes = np.linalg.eigh(moments.scatter.sum(axis=0))[1][:, ::-1][:, :_MOST_AXES]
    features = _spread(np.arange(len(axes)), _MOST_FEATURES)
    direction, scale, noise, shift, domains, names = (
        draws[name].to_numpy()
        for name in ("direction", "scale", "noise", "shift", "domain", "feature")
    )
    along_axes = scale[:, :, several] ** 2 @ (direction @ axes) ** 2
    along_axes += noise[:, :, several] ** 2 @ axes**2
    residual = [
        _residual_variance(direction, scale[:, :, each], noise[:, :, each], features)
        for each in main
    ]
    return xr.Dataset(
        {
            "variance": (("chain", "draw", "domain", "axis"), along_axes),
            "shift": (("chain", "draw", "domain"), shift[:, :, several]),
            "residual_variance": (
                ("chain", "draw", "main_domain", "feature"),
                np.stack(residual, 2),
            ),
        },
        {"domain": domains[several], "main_domain": domains[main], "feature": names[features]},
    )


def _residual_variance(
    direction: np.ndarray, scale: np.ndarray, noise: np.ndarray, features: np.ndarray
) -> np.ndarray:
    """One over the diagonal of the precision matrix."""
    whitened = direction * scale[..., None] / noise[:, :, None]
    chosen = whitened[..., features]
    solved = np.linalg.solve(whitened @ whitened.mT + np.eye(scale.shape[-1]), chosen)
    return noise[..., features] ** 2 / (1 - (chosen * solved).sum(axis=2))


def truncation(draws: xr.Dataset) -> str | None:
    """A warning if even the weakest direction that the factors span outweighs the noise."""
    direction, scale, noise = (
        flat_draws(draws[name], 50) for name in ("direction", "scale", "feature_noise")
    )
    loadings = direction * scale.max(axis=1)[:, :, None] / noise[:, None]
    _, n_factors, n_features = loadings.shape
    if 2 * n_factors >= n_features or not np.isfinite(loadings).all():
        return None
    if np.median(np.linalg.svd(loadings, compute_uv=False)[:, -1]) < 1:
        return None
    return f"All {n_factors} factors are strong, so the data may hold more; raise n_factors."


def _spread(positions: np.ndarray, at_most: int) -> np.ndarray:
    return positions[np.unique(np.linspace(0, len(positions) - 1, at_most).round().astype(int))]
