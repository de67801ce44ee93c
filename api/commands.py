"""What each command of `bayes-transfer` does, given its parsed arguments."""

import importlib
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier

from bayes_transfer.datasets.splitting import closest
from bayes_transfer.datasets.writing import write_csv
from bayes_transfer.evaluation.comparison import compare
from bayes_transfer.evaluation.data_kinds import with_text_column
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import configured
from bayes_transfer.evaluation.suggestions import (
    require_known,
    suitable_predictors,
)
from bayes_transfer.files import new_rows, spelled_as, training_rows
from bayes_transfer.loading import load
from bayes_transfer.models import model_classes
from bayes_transfer.models.catalogue import catalogue


def demo(arguments: Namespace) -> None:
    importlib.import_module("bayes_transfer.demo").run(arguments.output)


def models(arguments: Namespace) -> None:
    table = catalogue().assign(engines=lambda table: table["engines"].str.join(", "))
    rows = [["model", *table.columns], *table.reset_index().to_numpy()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def fit(arguments: Namespace) -> None:
    _require_free_paths(arguments.file, arguments.save, arguments.report)
    X, y = training_rows(arguments)
    domain, options = arguments.domain, dict(arguments.option)
    (target,) = spelled_as(X[domain].dropna().unique(), pd.Series([arguments.target.strip()]))
    problem = Problem.of(X, y, domain, target, None, options.get("new_domains") == "allow")
    options = with_text_column(problem, options)
    model = _chosen_model(arguments.model, problem, options)
    model = configured(model, domain=domain, target=target, random_state=arguments.seed)
    columns = ", ".join(f"{name} ({_kind(values)})" for name, values in problem.features.items())
    print(f"{type(model).__name__} predicts {y.name} from {columns}.\n", flush=True)

    if arguments.report:
        settings = {"time": arguments.time, "random_state": arguments.seed, **options}
        comparison = compare(X, y, domain=domain, target=target, models=[model], **settings)
        model = comparison.fitted[comparison.model_name]
    else:
        model.fit(X, y)
    if arguments.save:
        model.save(arguments.save)
    if arguments.report:
        comparison.to_html(arguments.report)
    print(model.transfer_report(), model.diagnostics(), sep="\n\n")


def predict(arguments: Namespace) -> None:
    model = load(arguments.model)
    if not hasattr(model, "predict"):
        raise ValueError(f"{type(model).__name__} predicts no outcome.")
    X, kept = new_rows(arguments, model)
    if is_classifier(model):
        names = [f"probability_{name}" for name in model.classes_]
        found = pd.DataFrame(model.predict_proba(X), X.index, names)
        found.insert(0, "prediction", model.classes_[found.to_numpy().argmax(axis=1)])
    else:
        mean, sd = model.predict(X, return_std=True)
        lower, upper = model.predict_interval(X, arguments.prob).T
        found = pd.DataFrame(
            {"prediction": mean, "sd": sd, "lower": lower, "upper": upper}, X.index
        )
    write_csv(kept.join(found, suffixes=("_kept", "")), sys.stdout)


def _chosen_model(name: str | None, problem: Problem, options: dict[str, Any]) -> Any:
    if name is None:
        model = next(iter(suitable_predictors(problem, options).values()))
    elif name in model_classes():
        model = model_classes()[name]()
    else:
        raise ValueError(
            f"No model is {name!r}. The closest: {closest(name, catalogue().index, 3)}."
        )
    require_known(options, {type(model).__name__: model})
    return configured(model, **options)


def _kind(values: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(values):
        return "date"
    return "number" if pd.api.types.is_numeric_dtype(values) else f"{values.nunique():,} values"


def _require_free_paths(source: Path, *outputs: Path | None) -> None:
    """Fail before a long fit, and never write over the data."""
    taken = [source]
    for path in filter(None, outputs):
        if any(path.resolve() == other.resolve() or _same_file(path, other) for other in taken):
            raise ValueError(f"{path} is named twice, and one file would overwrite the other.")
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"Cannot write {path}: it must name a file in a folder that exists.")
        taken.append(path)


def _same_file(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)
