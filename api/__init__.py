"""Bayesian transfer learning: borrow from other places' data, and know whether it helps.

Names load on first use, so that importing the package does not import PyMC.
"""

import importlib
from typing import Any

_HOMES = {
    "ADVI": "inference.settings",
    "CVB": "inference.settings",
    "Gibbs": "inference.settings",
    "NUTS": "inference.settings",
    "InferenceWarning": "inference.diagnostics",
    "Structure": "inference.structure",
    "Exchangeable": "inference.structure",
    "diagram": "estimators.diagram",
    "fit_model": "inference.runner",
    "posterior_as_prior": "inference.handover",
    "TransferSplit": "datasets",
    "catalogue": "models.catalogue",
    "suggest": "evaluation.suggestions",
    "compare": "evaluation.comparison",
    "sensitivity": "evaluation.robustness",
    "load": "loading",
}
_PACKAGES = ("blocks", "datasets", "estimators", "evaluation", "inference", "models")


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [*_HOMES, *_model_classes()]
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("bayes-transfer")
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name[0].isupper() and name in _model_classes():
        return _model_classes()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_PACKAGES]


def _model_classes() -> dict[str, Any]:
    return __getattr__("models").model_classes()
