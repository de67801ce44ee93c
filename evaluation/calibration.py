"""Simulation-based calibration: does an engine find the posterior that the model defines?

Draw parameters from the prior and data from the parameters, and fit those data. If all is right,
the parameters are one more draw from the posterior, so their ranks among its draws are uniform.

Talts, Betancourt, Simpson, Vehtari & Gelman (2018). Validating Bayesian inference algorithms with
simulation-based calibration.
"""

import copy
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from sklearn.base import clone

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.evaluation.jobs import run_jobs
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.diagnostics import InferenceWarning
from bayes_transfer.inference.draws import flat_draws
from bayes_transfer.inference.priors import draw_prior

FALSE_ALARM_RATE = 0.01
_COVERAGE, _TAILS = 0.9, (0.05, 0.95)


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """Where the true values fell in their posteriors.

    Attributes
    ----------
    results
        A row for each simulation and identified quantity. `rank` is the share of draws below the
        true value, and `reach` how many times wider the 90% interval, of that `length`, would
        have to be to hold it.
    passed_diagnostics
        The share of fits that passed their own diagnostics. The others count all the same.
    """

    results: pd.DataFrame
    passed_diagnostics: float

    @property
    def summary(self) -> pd.DataFrame:
        """For each variable and for all together, the figures below.

        `coverage` is that of 90% intervals, and `width` is their width as a share of the width
        that would cover 90%. `learned` is the share of the prior's 90% interval that data remove:
        near 0, a pass says little. `p_value` tests the ranks for bias and for spread, with
        Bonferroni's correction.
        """
        groups = [*self.results.groupby("variable", sort=False), ("all", self.results)]
        return pd.DataFrame({name: _summarise(group) for name, group in groups}).T

    @property
    def ok(self) -> bool:
        """Whether the ranks look uniform. A right engine fails at most one time in a hundred."""
        return _p_value(self.results) > FALSE_ALARM_RATE

    def __repr__(self) -> str:
        headline = "Calibrated" if self.ok else "NOT calibrated"
        return f"{headline}\n{self.summary.to_string(float_format='{:.3g}'.format)}"


def calibrate(
    model: TransferEstimator,
    X: Any,
    y: Any = None,
    *,
    simulations: int = 100,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Calibration:
    """Check a model's engine on data simulated from its prior.

    `X` and `y` supply the design: the rows, domains, features and units. The model's options must
    leave it a generative story, so no likelihood may be tempered. `n_jobs` is joblib's.
    """
    require_count(simulations, "simulations", least=2)
    rng = np.random.default_rng(random_state)
    quiet = clone(model).set_params(progress=False, random_state=int(rng.integers(2**63)))
    encoded, data = quiet._encoded_copy(X, y, None)
    prior = draw_prior(encoded._model_for(data), simulations, rng)
    jobs = [
        partial(_simulate, encoded, data, prior.isel(draw=[number]), stream)
        for number, stream in enumerate(rng.spawn(simulations))
    ]
    tables, passed = zip(*run_jobs("Simulations", jobs, n_jobs, model.progress), strict=True)
    results = pd.concat(tables, keys=range(simulations), names=["simulation", None])
    return Calibration(results.reset_index(0).reset_index(drop=True), float(np.mean(passed)))


def _simulate(
    encoded: TransferEstimator, data: Any, truth: xr.Dataset, rng: np.random.Generator
) -> tuple[pd.DataFrame, bool]:
    model = copy.copy(encoded)
    model._seed = int(rng.integers(2**63))
    data = model._resimulate(data, truth, rng)
    graph = model._model_for(data)
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        fit = model._run(graph, data)
    free = [variable.name for variable in graph.free_RVs]
    identified = model._structure(data).identified or (lambda draws: draws[free])
    true, posterior = identified(truth), identified(fit.idata["posterior"].to_dataset())
    tables = [
        _place(_by_draw(true[name])[0], _by_draw(posterior[name]), rng).assign(variable=name)
        for name in posterior
    ]
    return pd.concat(tables), fit.diagnostics.ok


def _by_draw(variable: xr.DataArray) -> np.ndarray:
    values = flat_draws(variable)
    return values.reshape(len(values), -1).astype(float)


def _place(true: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Where each true value lies among its draws. Ties are broken at random."""
    below, tied = (draws < true).sum(axis=0), (draws == true).sum(axis=0)
    low, middle, high = np.quantile(draws, [_TAILS[0], 0.5, _TAILS[1]], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = abs(true - middle) / np.where(true > middle, high - middle, middle - low)
    return pd.DataFrame(
        {
            "entry": np.arange(len(true)),
            "true": true,
            "length": high - low,
            "rank": (below + rng.random(len(true)) * (tied + 1)) / (len(draws) + 1),
            "reach": reach,
        }
    )


def _summarise(results: pd.DataFrame) -> dict[str, float]:
    quantities = results.groupby(["variable", "entry"])
    prior_length = quantities["true"].quantile(_TAILS[1]) - quantities["true"].quantile(_TAILS[0])
    return {
        "quantities": quantities.ngroups,
        "coverage": (abs(results["rank"] - 0.5) < _COVERAGE / 2).mean(),
        "width": 1 / results["reach"].quantile(_COVERAGE, interpolation="higher"),
        "learned": (1 - quantities["length"].median() / prior_length).median(),
        "p_value": _p_value(results),
    }


def _p_value(results: pd.DataFrame) -> float:
    ranks = results.pivot(index="simulation", columns=["variable", "entry"], values="rank")
    # Folding the ranks about their middle turns a wrong spread into a bias, which the test sees.
    both = np.hstack([ranks, abs(2 * ranks - 1)])
    p_values = stats.ks_1samp(both, stats.uniform.cdf, nan_policy="omit").pvalue
    return min(1.0, float(p_values.min()) * len(p_values))
