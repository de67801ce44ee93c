"""Which of the catalogue's models fit the data at hand, and why."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from bayes_transfer.evaluation.data_kinds import (
    COLUMN_OPTIONS,
    DESCRIPTIONS,
    data_kinds,
    with_text_column,
)
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import configured
from bayes_transfer.models import model_classes
from bayes_transfer.models.catalogue import catalogue

# The general-purpose model for each kind of data. The others suit more particular situations.
FIRST_CHOICES = (
    "HierarchicalClassifier",
    "HierarchicalNaiveBayes",
    "HierarchicalRegressor",
    "SharedPMF",
    "TopicBridgedLDA",
    "BetaProcessFactorAnalysis",
    "HDP",
)
_MOST_NUMBERED_CLASSES = 50


def suggest(
    X: Any,
    y: Any = None,
    *,
    domain: Hashable = "domain",
    target: Hashable = None,
    domains: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """The models that suit these data, by class name, with the ones to try first on top.

    `options` are the models' own, such as `text`, `user`, `item` or `family`. The result says why
    each model is listed, what it shares and does, and which options to pass to it. Nothing is
    fitted.
    """
    problem = Problem.of(X, y, domain, target, domains, options.get("new_domains") == "allow")
    options = with_text_column(problem, options)
    models, mechanisms = suitable_models(problem, options), catalogue()["mechanism"]
    rows = [
        (
            _reason(problem, model, options),
            mechanisms[name],
            str(model.__doc__).partition("\n")[0],
            {key: value for key, value in options.items() if _has(model, key)},
        )
        for name, model in models.items()
    ]
    return pd.DataFrame(
        rows, pd.Index(models, name="model"), ["reason", "mechanism", "summary", "options"]
    )


def suitable_models(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """An instance of each class that suits: predictors first, and first choices before others."""
    everything = {name: kind() for name, kind in model_classes().items()}
    require_known(options, everything)
    kinds = data_kinds(problem, options)
    suitable = [
        configured(model, **options)
        for model in everything.values()
        if _takes_features(model, kinds, problem)
        and _takes_outcome(model, problem, options)
        and _has_its_inputs(model, problem, options)
    ]

    def rank(model: Any) -> tuple[bool, ...]:
        uses_all = all(_has(model, option) for option in options)
        first = type(model).__name__ in FIRST_CHOICES
        other_kind = model.data_kind not in kinds
        return not _predicts(model), not uses_all, not first, _is_preset(model), other_kind

    return {type(model).__name__: model for model in sorted(suitable, key=rank)}


def suitable_predictors(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """The best-suited model that predicts `y`, and any other first choices that do."""
    found = [pair for pair in suitable_models(problem, options).items() if _predicts(pair[1])]
    if not found:
        raise ValueError("No model predicts this outcome from these data. See bt.suggest.")
    return dict(found[:1] + [pair for pair in found if pair[0] in FIRST_CHOICES])


def require_known(options: Mapping[str, Any], models: Mapping[str, Any]) -> None:
    for option in options:
        if not any(_has(model, option) for model in models.values()):
            raise TypeError(f"None of {', '.join(models)} has the option {option!r}.")


def _takes_features(model: Any, kinds: list[str], problem: Problem) -> bool:
    # A model with the option `text` reads a sparse matrix as word counts, and nothing else.
    only_text = sparse.issparse(problem.X) or kinds == ["text"]
    if only_text and model.data_kind == "table" and _has(model, "text"):
        return "text" in kinds
    return model.data_kind in kinds


def _takes_outcome(model: Any, problem: Problem, options: Mapping[str, Any]) -> bool:
    if not _predicts(model):
        return model.labels_needed == "none" or bool(problem.labelled.any())
    if not problem.labelled.any():
        return False
    if "family" in options:
        return _has(model, "family")
    if model.data_kind in ("vectors", "views") and pd.api.types.is_integer_dtype(problem.y):
        # These have no twin for numbers, so a few whole numbers are taken for classes.
        return problem.y.nunique() <= _MOST_NUMBERED_CLASSES
    return model.data_kind == "ratings" or is_classifier(model) == problem.has_classes


def _has_its_inputs(model: Any, problem: Problem, options: Mapping[str, Any]) -> bool:
    columns = [options.get(role, role) for role in COLUMN_OPTIONS if _has(model, role)]
    labelled = len(problem.labelled_target) or model.labels_needed != "source and target"
    return (
        all(name in problem.X.columns for name in columns)
        and all(options.get(name) is not None for name in model.required_options)
        and bool(labelled)
    )


def _reason(problem: Problem, model: Any, options: Mapping[str, Any]) -> str:
    data = DESCRIPTIONS[model.data_kind if options.get("text") is None else "text"]
    if model.labels_needed != "none" and not _predicts(model):
        return f"{data}, and y labels them."
    if not _predicts(model):
        return f"{data}; it needs no outcome, and finds what the domains have in common."
    outcome = f"has {problem.y.nunique()} classes" if is_classifier(model) else "is a number"
    if n_labelled := len(problem.labelled_target):
        return f"{data}, y {outcome}, and {n_labelled:,} labelled rows can show whether to borrow."
    return f"{data} and y {outcome}. With no target labels it can predict, but give no verdict."


def _has(model: Any, option: str) -> bool:
    return option in model.get_params(deep=False)


def _predicts(model: Any) -> bool:
    return model.labels_needed != "none" and (is_classifier(model) or is_regressor(model))


def _is_preset(model: Any) -> bool:
    return type(model).__base__ in model_classes().values()
