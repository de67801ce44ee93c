"""Undo label switching, sign flips and rotations, so that draws can be pooled and compared."""

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bayes_transfer.inference.structure import Exchangeable

_ROUNDS = 3
# So many coordinates of each component are enough to tell it from the others.
_MOST_COORDINATES = 2000


def align(posterior: xr.Dataset, symmetry: Exchangeable) -> xr.Dataset:
    """The same draws, each moved by the symmetry to lie as near as it can to their mean."""
    if symmetry.by not in posterior or posterior.sizes[symmetry.dim] == 0:
        return posterior
    components = _by_component(posterior[symmetry.by].variable, symmetry.dim)
    step = 1 + components.shape[2] // _MOST_COORDINATES
    components = np.ascontiguousarray(components[..., ::step])
    reference = components[-1]
    for _ in range(_ROUNDS):
        moves = _best_moves(components @ reference.T, symmetry)
        moved = _for(symmetry.by, moves, symmetry).astype(components.dtype) @ components
        reference = moved.mean(axis=0)
    return posterior.assign(
        {
            name: _moved(variable.variable, _for(str(name), moves, symmetry), symmetry.dim)
            for name, variable in posterior.items()
            if symmetry.dim in variable.dims and (not symmetry.rotated or name in symmetry.rotated)
        }
    )


def _best_moves(overlaps: np.ndarray, symmetry: Exchangeable) -> np.ndarray:
    """For each draw, the orthogonal matrix, new × old component, that fits the reference best."""
    if symmetry.rotated:
        left, _, right = np.linalg.svd(overlaps)
        return (left @ right).swapaxes(1, 2)
    signs = (
        np.where(overlaps < 0, -1, 1) if symmetry.by in symmetry.signed else np.ones_like(overlaps)
    )
    scores = overlaps * signs
    if symmetry.groups is not None:
        scores = np.where(np.equal.outer(symmetry.groups, symmetry.groups), scores, -np.inf)
    moves = np.zeros_like(overlaps)
    for move, score, sign in zip(moves, scores, signs, strict=True):
        old, new = linear_sum_assignment(score, maximize=True)
        move[new, old] = sign[old, new]
    return moves


def _for(name: str, moves: np.ndarray, symmetry: Exchangeable) -> np.ndarray:
    return moves if name in symmetry.signed + symmetry.rotated else np.abs(moves)


def _by_component(variable: xr.Variable, dim: str) -> np.ndarray:
    """Draws × components × everything else."""
    values = variable.transpose("chain", "draw", dim, ...).to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2], -1)


def _moved(variable: xr.Variable, moves: np.ndarray, dim: str) -> xr.Variable:
    ordered = variable.transpose("chain", "draw", ..., dim)
    values = (
        ordered.to_numpy().reshape(len(moves), -1, moves.shape[-1])
        @ moves.astype(variable.dtype).mT
    )
    return ordered.copy(data=values.reshape(ordered.shape)).transpose(*variable.dims)
