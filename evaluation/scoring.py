"""Fit models to folds, score them on the same held-out rows, and measure the differences."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from bayes_transfer.evaluation.folds import Fold
from bayes_transfer.evaluation.jobs import run_jobs
from bayes_transfer.evaluation.problem import Problem

type Models = Mapping[str, Any] | Sequence[Any]

SIGNIFICANCE = 0.05


def named(models: Models) -> dict[str, Any]:
    """Estimators by name, from a dict of them or from a list of different classes."""
    if isinstance(models, Mapping):
        return dict(models)
    by_class = {type(model).__name__: model for model in models}
    if len(by_class) < len(models):
        raise ValueError("Two models have the same class. Pass a dict that names each of them.")
    return by_class


def configured(model: Any, **options: Any) -> Any:
    """An unfitted copy, with those of the options that it has."""
    known = model.get_params(deep=False)
    return clone(model).set_params(**{name: options[name] for name in options.keys() & known})


def seeded(model: Any, seed: int) -> Any:
    """An unfitted copy, with this seed unless it has its own."""
    own = model.get_params(deep=False).get("random_state")
    return configured(model, random_state=seed if own is None else own)


def held_out_scores(
    models: Mapping[str, Any],
    problem: Problem,
    folds: Sequence[Fold],
    n_jobs: int | None,
    progress: bool,
) -> pd.DataFrame:
    """`log_density` and `prediction`, for each `model`, `fold` and held-out `row`."""
    jobs = [
        partial(_score_fold, name, model, problem, number, fold)
        for name, model in models.items()
        for number, fold in enumerate(folds)
    ]
    scores = run_jobs("Scoring held-out rows", jobs, n_jobs, progress)
    return pd.concat(scores, ignore_index=True) if scores else _scores("", 0, np.arange(0), [], [])


def scorable(problem: Problem, folds: Sequence[Fold]) -> list[Fold]:
    """The folds without held-out rows of a class that their training rows lack."""
    y = problem.y
    kept = [(train, test[y.iloc[test].isin(y.iloc[train]).to_numpy()]) for train, test in folds]
    return [(train, test) for train, test in kept if len(test)]


def estimate(*margins: pd.Series) -> tuple[float, float, float]:
    """A mean, its standard error, and the two-sided p-value of its being zero.

    Each margin averages the same numbers down to one kind of independent unit, such as held-out
    rows or training samples. Their variances add, with Satterthwaite's degrees of freedom.
    """
    mean = float(margins[0].mean())
    if min(len(margin) for margin in margins) < 2:
        return mean, np.nan, np.nan
    variances = np.array([margin.sem() ** 2 for margin in margins])
    if not variances.any():
        return mean, 0.0, 1.0 if mean == 0 else np.nan
    degrees = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in margins]).sum()
    error = float(np.sqrt(variances.sum()))
    return mean, error, float(2 * stats.t.sf(abs(mean) / error, degrees))


def _score_fold(name: str, model: Any, problem: Problem, number: int, fold: Fold) -> pd.DataFrame:
    train, test = (problem.take(rows) for rows in fold)
    # The target's name has been checked, and a fold may leave it no rows.
    model = configured(model, new_domains="allow", progress=False)
    # A fit to all rows warns once of what every fold would repeat.
    with warnings.catch_warnings(action="ignore"):
        model.fit(train.X, train.y, **train.routing)
        log_density = model.log_density(test.X, test.y, **test.routing)
        prediction = model.predict(test.X, **test.routing)
    return _scores(name, number, fold[1], log_density, prediction)


def _scores(model: str, fold: int, row: Any, log_density: Any, prediction: Any) -> pd.DataFrame:
    found = {"row": row, "log_density": log_density, "prediction": prediction}
    return pd.DataFrame({"model": model, "fold": fold} | found)
