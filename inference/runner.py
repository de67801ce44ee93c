"""Fit a `pm.Model` by any engine, align its draws and judge them."""

import importlib
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_observations

from bayes_transfer.inference.alignment import align
from bayes_transfer.inference.diagnostics import Diagnostics, InferenceWarning, diagnose
from bayes_transfer.inference.draws import as_dataset
from bayes_transfer.inference.settings import NUTS, Settings, as_settings
from bayes_transfer.inference.structure import Structure
from bayes_transfer.inference.turns import in_turn

# Chains further apart than this are in different modes, and running longer will not join them.
_HOPELESS_RHAT = 1.1
# Warnings point at the user's line, not at ours.
_OWN_FOLDERS = tuple(str(Path(__file__).parents[1] / name) for name in ("inference", "estimators"))


@dataclass(frozen=True)
class Fit:
    """The draws, as an ArviZ DataTree, and whether to trust them."""

    idata: xr.DataTree
    diagnostics: Diagnostics


@in_turn
def fit_model(
    model: pm.Model,
    inference: str | Settings = "nuts",
    *,
    structure: Structure | None = None,
    random_state: Any = None,
    progress: bool = True,
    second_try: bool = False,
) -> Fit:
    """Fit any PyMC model, and warn if the fit fails its diagnostics.

    Parameters
    ----------
    model
        Keep its data in `pm.Data`: models that differ only there share their compiled code.
    inference
        "nuts", "advi", "cvb", "gibbs", or their settings. "auto" is NUTS with a second try.
    structure
        Symmetries, identified quantities and start values that the graph cannot reveal.
    second_try
        If NUTS narrowly fails its diagnostics, run it once more, for longer and in smaller steps.
    """
    if not model.free_RVs:
        raise ValueError("The model has no free variables, so there is nothing to fit.")
    auto = isinstance(inference, str) and inference == "auto"
    settings = NUTS() if auto else as_settings(inference)
    structure, rng = structure or Structure(), np.random.default_rng(random_state)
    fit = _attempt(model, settings, structure, rng, progress)
    if (auto or second_try) and isinstance(settings, NUTS) and _narrowly_failed(fit.diagnostics):
        careful = replace(
            settings, draws=2 * settings.draws, tune=2 * settings.tune, target_accept=0.98
        )
        fit = _attempt(model, careful, structure, rng, progress)
        fit.diagnostics.notes.append(
            f"A first run failed its diagnostics; this one used {careful}."
        )

    if not fit.diagnostics.ok:
        _warn("This fit failed its diagnostics. " + " ".join(fit.diagnostics.problems))
    if structure.truncation and (
        binds := structure.truncation(fit.idata["posterior"].to_dataset())
    ):
        fit.diagnostics.notes.insert(0, binds)
        _warn(binds)
    return fit


def _attempt(
    model: pm.Model,
    settings: Settings,
    structure: Structure,
    rng: np.random.Generator,
    progress: bool,
) -> Fit:
    engine = importlib.import_module(f"{__package__}.{settings.name}")
    draws = engine.run(model, settings, structure, rng, progress)
    finite = all(
        np.isfinite(draws.posterior[each.by]).all()
        for each in structure.exchangeable
        if each.by in draws.posterior
    )
    # A variational fit sits in one mode, so its labels cannot switch.
    if draws.converged is None and finite:
        for symmetry in structure.exchangeable:
            draws = replace(draws, posterior=align(draws.posterior, symmetry))
    groups = {"posterior": draws.posterior, **draws.groups}
    if observed := find_observations(model):
        groups["observed_data"] = as_dataset(model, observed, leading=())
    free = [variable.name for variable in model.free_RVs]
    return Fit(xr.DataTree.from_dict(groups), diagnose(draws, settings.name, structure, free))


def _narrowly_failed(diagnostics: Diagnostics) -> bool:
    return not diagnostics.ok and diagnostics.summary["r_hat"].max(skipna=False) < _HOPELESS_RHAT


def _warn(message: str) -> None:
    warnings.warn(message, InferenceWarning, skip_file_prefixes=_OWN_FOLDERS)
