"""Open a saved model."""

from os import PathLike
from typing import Any

from bayes_transfer.estimators import saving
from bayes_transfer.models import model_classes


def load(path: str | PathLike[str]) -> Any:
    """The fitted model that `save` wrote to `path`. No code in the file is run."""
    return saving.load(path, model_classes())
