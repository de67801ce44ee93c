"""Options that send a model's calls down another path, each with data that suit it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_transfer.datasets import TransferSplit

_TRIALS = 30


class Variant(NamedTuple):
    """`outcome` turns a simulated number into the outcome, and `simulating` goes to `simulate`."""

    model: str
    options: Mapping[str, Any] = {}
    outcome: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None
    simulating: Mapping[str, Any] = {}

    def applied(self, split: TransferSplit) -> TransferSplit:
        changes: dict[str, Any] = {"options": split.options | dict(self.options)}
        if self.outcome:
            rng = np.random.default_rng(0)
            for name in ("y", "y_test"):
                y = getattr(split, name)
                changes[name] = pd.Series(self.outcome(y.to_numpy() / y.std(), rng), y.index)
        if "trials" in self.options:
            changes |= {
                name: getattr(split, name).assign(trials=_TRIALS) for name in ("X", "X_test")
            }
        return replace(split, **changes)


def _counts(family: str, typical: float) -> Variant:
    def outcome(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(typical * np.exp(y / 2))

    return Variant("HierarchicalRegressor", {"family": family}, outcome)


def _each(model: str, option: str, *values: Any) -> dict[str, Variant]:
    return {f"{model}:{option}={value}": Variant(model, {option: value}) for value in values}


VARIANTS = {
    **_each("HierarchicalRegressor", "family", "student_t"),
    "HierarchicalRegressor:family=poisson": _counts("poisson", 10),
    "HierarchicalRegressor:family=negative_binomial": _counts("negative_binomial", 10),
    "HierarchicalRegressor:poisson_thousands": _counts("poisson", 5000),
    "HierarchicalRegressor:negative_binomial_thousands": _counts("negative_binomial", 5000),
    "HierarchicalRegressor:family=binomial": Variant(
        "HierarchicalRegressor",
        {"family": "binomial", "trials": "trials"},
        lambda y, rng: rng.binomial(_TRIALS, expit(y)),
    ),
    **_each("HierarchicalRegressor", "borrowing", "hierarchy", "power", "commensurate"),
    **_each("HierarchicalRegressor", "covariance", "diag", "full"),
    "HierarchicalClassifier:softmax": Variant(
        "HierarchicalClassifier", {}, lambda y, rng: 2 * (y > 0) + rng.integers(2, size=len(y))
    ),
    **_each("HierarchicalNaiveBayes", "coupling", "symmetric"),
    **_each("BetaProcessFactorAnalysis", "masks", "row"),
    **_each("TauLDA", "per_topic_switch", True),
    **{
        f"HDP:emission={each}": Variant("HDP", {"emission": each}, simulating={"emission": each})
        for each in ("gaussian", "bernoulli")
    },
}
