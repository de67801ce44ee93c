"""The model zoo: one file per model, in a folder named for what its domains share."""

import importlib
import inspect
import pkgutil
from functools import cache
from typing import Any


@cache
def model_classes() -> dict[str, Any]:
    """Every estimator that a file in this package defines, by name."""
    found = {}
    for entry in pkgutil.walk_packages(__path__, prefix=f"{__name__}."):
        for name, member in inspect.getmembers(
            importlib.import_module(entry.name), inspect.isclass
        ):
            if member.__module__ == entry.name and hasattr(member, "paper"):
                found[name] = member
    return dict(sorted(found.items()))


def __getattr__(name: str) -> Any:
    if name[0].isupper() and name in model_classes():
        return model_classes()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
