"""What a factor model's diagnostics judge: quantities that no rotation or relabelling changes."""

import numpy as np
import xarray as xr

from bayes_transfer.estimators.moments import Moments
from bayes_transfer.inference.draws import flat_draws

_MOST_DOMAINS, _MOST_AXES, _MOST_FEATURES = 6, 10, 30


def identified(draws: xr.Dataset, moments: Moments, target: int | None) -> xr.Dataset:
    """Each domain's shift and its variance along the data's principal axes, and features' noise.

    Of many domains these are the target and a spread from the smallest to the largest.
    """
    by_size = np.argsort(moments.count, kind="stable")
    domains = np.union1d(_spread(by_size, _MOST_DOMAINS), by_size[:1] if target is None else target)
    own = draws[["scale", "noise", "shift"]].isel(domain=domains)
    axes = np.linalg.eigh(moments.scatter.sum(axis=0))[1][:, ::-1][:, :_MOST_AXES]
    direction, scale, noise = (
        each.to_numpy() for each in (draws["direction"], own["scale"], own["noise"])
    )
    variance = scale**2 @ (direction @ axes) ** 2 + noise**2 @ axes**2
    features = _spread(np.arange(len(axes)), _MOST_FEATURES)
    return xr.Dataset(
        {
            "variance": (("chain", "draw", "domain", "axis"), variance),
            "shift": own["shift"],
            "feature_noise": draws["feature_noise"].isel(feature=features),
        }
    )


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
