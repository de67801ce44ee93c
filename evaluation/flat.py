"""One of the library's models with its transfer taken out."""

from collections.abc import Hashable
from dataclasses import field
from typing import Any, Literal, Self

import numpy as np

from bayes_transfer.estimators.intake import Options
from bayes_transfer.evaluation.problem import Problem
from bayes_transfer.evaluation.scoring import configured
from bayes_transfer.inference.checks import require_as_annotated


class FlatModel(Options):
    """`model` fitted to the `rows` of the "target", the "source" or "all", as one domain.

    These are TGT, SRC and ALL for outcomes that scikit-learn cannot score, such as counts out of
    trials, or ratings.
    """

    model: Any = field(kw_only=False)
    rows: Literal["target", "source", "all"] = field(default="target", kw_only=False)
    domain: Hashable = "domain"
    target: Hashable = None
    new_domains: str = "error"

    def fit(self, X: Any, y: Any, *, domains: Any = None) -> Self:
        require_as_annotated(self)
        problem = Problem.of(X, y, self.domain, self.target, domains, self.new_domains == "allow")
        chosen = {"target": problem.in_target, "source": ~problem.in_target, "all": True}
        # The other rows stay, unlabelled, so that every level of a feature is known.
        labels = problem.y.where(problem.labelled & chosen[self.rows])
        self.model_ = configured(self.model, domain=self.domain, target=self.target)
        self.model_.fit(problem.features, labels, domains=[self.target] * len(labels))
        return self

    def predict(self, X: Any, *, domains: Any = None) -> np.ndarray:
        return self.model_.predict(X, domains=domains)

    def log_density(self, X: Any, y: Any, *, domains: Any = None) -> np.ndarray:
        return self.model_.log_density(X, y, domains=domains)
