"""The table of every model."""

import pandas as pd

from bayes_transfer.models import model_classes

_MECHANISMS = {
    "prior": "shared prior",
    "topic": "shared topics",
    "tree": "shared tree",
    "attribute": "shared attributes",
    "factor": "shared factors",
    "model": "shared model",
}


def catalogue() -> pd.DataFrame:
    """Each model and preset: how it transfers, the data and labels it needs, engines and paper."""
    rows = {
        name: {
            "mechanism": _MECHANISMS[model.__module__.split(".")[-2]],
            "data": model.data_kind,
            "labels": model.labels_needed,
            "engines": model.engines,
            "paper": model.paper,
        }
        for name, model in model_classes().items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
