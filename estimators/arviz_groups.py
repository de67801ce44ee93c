"""Add to a fit's DataTree what ArviZ's model checks need, or take out what holds training rows."""

from collections.abc import Collection

import numpy as np
import xarray as xr

_ROW_GROUPS = ("observed_data", "constant_data", "log_likelihood", "posterior_predictive")


def thinned(tree: xr.DataTree, draws: int) -> xr.DataTree:
    """A copy with about `draws` draws over all chains, evenly spaced."""
    sizes = tree["posterior"].sizes
    step = max(1, sizes["chain"] * sizes["draw"] // draws)
    every = {"draw": slice(None, None, step)}
    return xr.DataTree.from_dict(
        {name: group.isel(every, missing_dims="ignore") for name, group in _groups(tree).items()}
    )


def extended(
    tree: xr.DataTree, prior: xr.Dataset, observed: np.ndarray, **by_draw: np.ndarray
) -> xr.DataTree:
    """The tree with a variable "y" in a group for each chain × draw × observation array."""
    dims = ["observation", *(f"y_dim_{axis}" for axis in range(1, observed.ndim))]
    groups = _groups(tree) | {"prior": prior, "observed_data": xr.Dataset({"y": (dims, observed)})}
    for name, values in by_draw.items():
        draws = prior if name.startswith("prior") else tree["posterior"]
        groups[name] = xr.Dataset(
            {"y": (["chain", "draw", *dims][: values.ndim], values)},
            coords={"chain": draws["chain"], "draw": draws["draw"]},
        )
    numbered = {"observation": np.arange(len(observed))}
    return xr.DataTree.from_dict(
        {
            name: group.assign_coords(numbered)
            if "y" in group and "observation" in group.dims
            else group
            for name, group in groups.items()
        }
    )


def without_rows(tree: xr.DataTree, per_row: Collection[str]) -> xr.DataTree:
    """A copy without data, or variables with an entry per training row, or their labels."""
    kept = {}
    for name, group in _groups(tree).items():
        if name not in _ROW_GROUPS:
            kept[name] = group[[variable for variable in group if variable not in per_row]]
    return xr.DataTree.from_dict(kept)


def _groups(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    return {name: child.to_dataset() for name, child in tree.children.items()}
