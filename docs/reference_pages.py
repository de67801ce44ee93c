"""Write the manual's reference from the catalogue and the docstrings."""

import inspect
import re
import shutil
from collections import defaultdict
from pathlib import Path
from types import ModuleType

import bayes_transfer as bt
from bayes_transfer.models import model_classes

# What every scikit-learn estimator has.
_INHERITED = "BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin"
_HEADINGS = re.compile(r"^(What transfers:|When it hurts:|Deviations?:)", re.MULTILINE)
_HIDDEN = "model_function, paper, data_kind, labels_needed, engines, required_options"


def write_reference(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    by_module = defaultdict(list)
    for model in model_classes().values():
        by_module[inspect.getmodule(model)].append(model)
    pages = {
        module.__name__.rpartition(".")[2]: _model_page(module, models)
        for module, models in by_module.items()
    }
    top_level = [name for name in bt.__all__ if name not in (*model_classes(), "TransferSplit")]
    pages = {
        "top-level": _page_of_names("bayes_transfer", bt, top_level),
        "datasets": _page_of_names("bayes_transfer.datasets", bt.datasets, bt.datasets.__all__),
        "evaluation": _page_of_names(
            "bayes_transfer.evaluation", bt.evaluation, bt.evaluation.__all__
        ),
        **pages,
    }
    contents = "\n".join(["```{toctree}", ":hidden:", *pages, "```"])
    pages["index"] = f"# Reference\n\n{_catalogue_table()}\n\n{contents}"
    for name, text in pages.items():
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")


def _catalogue_table() -> str:
    lines = ["| Model | Mechanism | Data | Labels | Engines | Paper |", "|---" * 6 + "|"]
    for name, row in bt.catalogue().iterrows():
        cells = [
            row["mechanism"],
            row["data"],
            row["labels"],
            ", ".join(row["engines"]),
            row["paper"],
        ]
        lines.append(f"| {{py:class}}`~bayes_transfer.{name}` | {' | '.join(cells)} |")
    return "\n".join(lines)


def _model_page(module: ModuleType, models: list[type]) -> str:
    models = sorted(models, key=lambda model: len(model.__mro__))
    story = _HEADINGS.sub(r"\n**\1**", inspect.getdoc(module))
    functions = dict.fromkeys(model.model_function for model in models)
    parts = [f"# {', '.join(model.__name__ for model in models)}", story]
    parts += [f"```{{code-block}} python\n{inspect.getsource(each)}```" for each in functions]
    for model in models:
        # A preset has its parent's methods.
        members = [":members:", f":inherited-members: {_INHERITED}"] * (
            model.__base__ not in models
        )
        hidden = ", ".join([_HIDDEN, *model.__dataclass_fields__, *_routing_methods(model)])
        options = [*members, f":exclude-members: {hidden}"]
        parts.append(_directive("autoclass", f"bayes_transfer.{model.__name__}", options))
    return "\n\n".join(parts)


def _routing_methods(model: type) -> list[str]:
    """scikit-learn's, whose docstrings refer to its own manual."""
    requests = [name for name in dir(model) if name.startswith("set_") and "_request" in name]
    return [*requests, "get_metadata_routing", "set_output"]


def _page_of_names(path: str, package: ModuleType, names: list[str]) -> str:
    parts = [f"# {path}"]
    for name in sorted(names, key=str.lower):
        member = getattr(package, name)
        if inspect.isclass(member):
            options = [
                ":members:",
                f":exclude-members: {', '.join(['name', *_routing_methods(member)])}",
            ]
            parts.append(_directive("autoclass", f"{path}.{name}", options))
        elif callable(member):
            parts.append(_directive("autofunction", f"{path}.{name}", []))
    return "\n\n".join(parts)


def _directive(kind: str, name: str, options: list[str]) -> str:
    lines = ["```{eval-rst}", f".. {kind}:: {name}", *(f"   {each}" for each in options), "```"]
    return "\n".join(lines)
