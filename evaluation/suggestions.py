"""Which of the catalogue's models fit the data at hand, and why."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import configured
from bayes_transfer.models import model_classes
from bayes_transfer.models.catalogue import catalogue

_WORDS_IN_PROSE = 5
# A dense table of counts this wide may be a bag of words; past the second, a weight each is slow.
_LEAST_WORDS, _MOST_WORDS_IN_TABLE = 30, 200
_DESCRIPTIONS = {
    "table": "Each row has features",
    "text": "The rows can be read as texts or word counts",
    "ratings": "Each row is a user's rating of an item",
    "measurements": "Every feature is a number",
}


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
    each model is listed, what it shares, and which options to pass to it. Nothing is fitted.
    """
    problem = Problem.of(X, y, domain, target, domains, options.get("new_domains") == "allow")
    options = with_text_column(problem, options)
    models, mechanisms = suitable_models(problem, options), catalogue()["mechanism"]
    rows = [
        (
            _reason(problem, model, options),
            mechanisms[name],
            {key: value for key, value in options.items() if _has(model, key)},
        )
        for name, model in models.items()
    ]
    return pd.DataFrame(rows, pd.Index(models, name="model"), ["reason", "mechanism", "options"])


def suitable_models(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """An instance of each class that suits: predictors first, and presets after their parents."""
    everything = {name: kind() for name, kind in model_classes().items()}
    require_known(options, everything)
    kinds = _kinds(problem, options)
    suitable = [
        configured(model, **options)
        for model in everything.values()
        if _takes_features(model, kinds, problem) and _takes_outcome(model, problem, options)
    ]
    suitable.sort(
        key=lambda model: (not _predicts(model), _is_preset(model), model.data_kind not in kinds)
    )
    return {type(model).__name__: model for model in suitable}


def suitable_predictors(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """The suitable models that predict `y`, without presets."""
    models = suitable_models(problem, options).items()
    found = {name: model for name, model in models if _predicts(model) and not _is_preset(model)}
    if not found:
        raise ValueError("No model predicts this outcome from these data. See bt.suggest.")
    return found


def with_text_column(problem: Problem, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with `text` filled in if the only feature is a column of prose."""
    X = problem.features
    if "text" in options or sparse.issparse(X) or X.shape[1] != 1:
        return dict(options)
    words = pd.Series([len(str(cell).split()) for cell in X.iloc[:1000, 0].unique()])
    is_prose = words.mean() >= _WORDS_IN_PROSE and len(words) > len(X[:1000]) / 2
    return dict(options) | ({"text": X.columns[0]} if is_prose else {})


def require_known(options: Mapping[str, Any], models: Mapping[str, Any]) -> None:
    for option in options:
        if not any(_has(model, option) for model in models.values()):
            raise TypeError(f"None of {', '.join(models)} has the option {option!r}.")


def _kinds(problem: Problem, options: Mapping[str, Any]) -> set[str]:
    """The catalogue's kinds of data that these features can be."""
    X = problem.features
    if sparse.issparse(X):
        return _count_kinds(X.shape[1]) if _are_counts(X.data) else {"table"}
    if options.get("text") is not None:
        return {"text"}
    if {options.get("user", "user"), options.get("item", "item")} <= set(X.columns):
        return {"ratings"}
    if not all(pd.api.types.is_numeric_dtype(dtype) for dtype in X.dtypes):
        return {"table"}
    cells = X.to_numpy(dtype=float, na_value=np.nan)
    is_bag = (
        X.shape[1] >= _LEAST_WORDS and _are_counts(cells) and cells.max() > 1 and not cells.all()
    )
    kinds = _count_kinds(X.shape[1]) if is_bag else {"table"}
    return kinds if problem.labelled.any() else kinds | {"measurements"}


def _are_counts(cells: np.ndarray) -> bool:
    return bool(((cells >= 0) & (cells == cells.round())).all())


def _count_kinds(width: int) -> set[str]:
    return {"text", "table"} if width <= _MOST_WORDS_IN_TABLE else {"text"}


def _takes_features(model: Any, kinds: set[str], problem: Problem) -> bool:
    # A model with the option `text` reads a sparse matrix as word counts, and nothing else.
    if _has(model, "text") and (sparse.issparse(problem.X) or kinds == {"text"}):
        return "text" in kinds
    return model.data_kind in kinds


def _takes_outcome(model: Any, problem: Problem, options: Mapping[str, Any]) -> bool:
    if not _predicts(model):
        return True
    if not problem.labelled.any():
        return False
    if "family" in options:
        return _has(model, "family")
    return model.data_kind == "ratings" or is_classifier(model) == problem.has_classes


def _reason(problem: Problem, model: Any, options: Mapping[str, Any]) -> str:
    data = _DESCRIPTIONS[model.data_kind if options.get("text") is None else "text"]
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
