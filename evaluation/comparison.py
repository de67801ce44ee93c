"""`compare`: suitable models and the classic baselines, scored on held-out target rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV

from bayes_transfer.datasets.splitting import Seed
from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.evaluation.baselines import BASELINES
from bayes_transfer.evaluation.data_kinds import with_text_column
from bayes_transfer.evaluation.flat import FlatModel
from bayes_transfer.evaluation.folds import TargetKFold
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.ranking import POOLED, SOURCE_ONLY, TARGET_ONLY, Comparison
from bayes_transfer.evaluation.scoring import (
    Models,
    configured,
    held_out_scores,
    named,
    scorable,
    seeded,
)
from bayes_transfer.evaluation.suggestions import (
    require_known,
    suitable_predictors,
)
from bayes_transfer.inference.settings import NUTS

# A predictive mean needs far fewer draws than diagnostics do, so all folds cost about one full fit.
FOLD_NUTS = NUTS(draws=200, tune=200, chains=2)
_TITLES = {"SRC": SOURCE_ONLY, "TGT": TARGET_ONLY, "ALL": POOLED}


def compare(
    X: Any,
    y: Any,
    *,
    domain: Hashable = "domain",
    target: Hashable,
    domains: Any = None,
    models: Models | None = None,
    estimator: Any = None,
    time: Hashable = None,
    folds: int = 5,
    repeats: int = 1,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Would borrowing help this target, and which method does it best?

    Parameters
    ----------
    models
        Estimators, in a list or by name, at least one of them from the catalogue. By default the
        first predictor that `suggest` lists, and the other general-purpose ones.
    estimator
        The scikit-learn estimator inside the baselines; by default logistic or ridge regression.
    time, folds, repeats
        How target rows are held out: see `TargetKFold`.
    options
        Passed to each model that has them, such as `text`, `family` or `inference`.
    """
    if target is None:
        raise ValueError("compare needs a target.")
    problem = Problem.of(X, y, domain, target, domains, options.get("new_domains") == "allow")
    if not (problem.labelled & ~problem.in_target).any():
        raise ValueError("There are no labelled source rows, so there is nothing to borrow.")
    splitter = TargetKFold(folds, domain, target, repeats, time, random_state)
    splits = splitter.folds(problem) if len(problem.labelled_target) else []
    options = with_text_column(problem, options)
    chosen = suitable_predictors(problem, options) if models is None else named(models)
    require_known(options, chosen)
    seed = int(np.random.default_rng(random_state).integers(2**32))
    shared = {"domain": domain, "target": target, "progress": progress, **options}
    chosen = {name: seeded(configured(model, **shared), seed) for name, model in chosen.items()}

    fitted = {
        name: configured(model).fit(problem.X, problem.y, **problem.routing)
        for name, model in chosen.items()
        if isinstance(model, TransferEstimator)
    }
    if not fitted:
        raise ValueError("models needs one from bt.catalogue(), to give the verdict.")
    candidates = chosen | {name: _for_folds(model) for name, model in fitted.items()}
    first = candidates[next(iter(fitted))]
    candidates = _baselines(first, estimator, problem, seed) | candidates
    classifies = is_classifier(first)
    splits = scorable(problem, splits) if classifies else splits
    scores = held_out_scores(candidates, problem, splits, n_jobs, progress)
    return Comparison(scores, candidates, fitted, problem, time, seed, n_jobs)


def _for_folds(fitted: TransferEstimator) -> TransferEstimator:
    samples = isinstance(fitted.inference, str) and fitted.diagnostics().engine == NUTS.name
    return configured(fitted, inference=FOLD_NUTS) if samples else configured(fitted)


def _baselines(model: Any, estimator: Any, problem: Problem, seed: int) -> dict[str, Any]:
    """Baselines whose log scores are on the same footing as the model's."""
    settings = model.get_params(deep=False) | {"random_state": seed}
    is_count = settings.get("family", "normal") not in ("normal", "student_t")
    if model.data_kind == "ratings" or is_count:
        # Pooling would take two domains' user 1 for the same person.
        ids_clash = False in (settings.get("shared_users"), settings.get("shared_items"))
        rows = {TARGET_ONLY: "target"} if len(problem.labelled_target) > 1 else {}
        rows |= {} if ids_clash else {SOURCE_ONLY: "source", POOLED: "all"}
        return {name: configured(FlatModel(model, kept), **settings) for name, kept in rows.items()}
    if estimator is None:
        # Tf-idf rows have length 1, and so need a weaker penalty than standardised columns.
        estimator = (
            LogisticRegression(alpha=1 if settings.get("text") is None else 0.1, max_iter=1000)
            if is_classifier(model)
            else RidgeCV(alphas=np.logspace(-1, 3, 9))
        )
    elif is_classifier(estimator) != is_classifier(model):
        raise ValueError(f"{estimator!r} and {type(model).__name__} predict different outcomes.")
    return {
        _TITLES.get(name, name): configured(kind(estimator), **settings)
        for name, kind in BASELINES.items()
    }
