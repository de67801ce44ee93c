"""A model's main numeric answer, whatever its kind of data."""

import numpy as np

METHODS = ("predict_proba", "predict", "transform", "log_density")


def main_method(model):
    return next(each for each in METHODS if hasattr(model, each))


def answers_by_row(model, X, method=None):
    """One flat array for each row. Those of sequences differ in length."""
    answers = getattr(model, method or main_method(model))(X)
    rows = answers if isinstance(answers, list) else np.asarray(answers)
    return [np.ravel(row) for row in rows]


def output(model, X, method=None):
    return np.concatenate(answers_by_row(model, X, method))
