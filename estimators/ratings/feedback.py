"""Base of the factorisations whose domains may hold ratings, yes-or-no answers or just clicks."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from bayes_transfer.blocks.mixtures import Outcomes
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.ratings import recall
from bayes_transfer.estimators.ratings.clicks import Popularity, non_clicks
from bayes_transfer.estimators.ratings.encoding import (
    Apart,
    Pairs,
    Ratings,
    merge_repeats,
)
from bayes_transfer.estimators.ratings.factorisation import FactorisationModel
from bayes_transfer.estimators.ratings.kinds import (
    BINARY,
    IMPLICIT,
    RATINGS,
    Feedback,
    NormalOrBernoulli,
    checked_outcomes,
    kinds_by_domain,
)
from bayes_transfer.estimators.ratings.members import Values, per_domain
from bayes_transfer.estimators.ratings.scale import RatingScale
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.inference.checks import Between, Positive, require_count

MAX_NEGATIVES = 100


class FeedbackModel(FactorisationModel):
    """A binary domain's log odds are its mean over its σ. Clicks are set against non-clicks.

    Parameters
    ----------
    feedback
        "ratings", "binary" (y is 0 or 1) or "implicit" (each row is a click, and needs no y); or
        a dict of these by domain, in which any other domain has ratings.
    source_weight
        The power to which the sources' likelihood is raised. Below 1 they count for less.
    n_negatives
        How many pairs to try as non-clicks, for each click.
    """

    feedback: Feedback = RATINGS
    source_weight: Positive = 1.0
    n_negatives: Annotated[int, Between(1, MAX_NEGATIVES)] = 3

    def recall(self, X: Any, n: int = 10, *, domains: Any = None) -> pd.DataFrame:
        """The share of the held-out clicks `X` that are among their user's `n` recommendations.

        The rows are this model, and recommending the most popular items.
        """
        require_count(n, "n")
        clicks, data = self._pairs(self._new_rows(X, None, domains)), self._training_data("recall")
        if (self._kinds_of(clicks.domain) != IMPLICIT).any():
            raise ValueError(
                "recall is for clicks, and X has rows of a domain that is not implicit."
            )
        return recall.table(recall.hits_by_method(self, self._draws, data, clicks, n), n)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, domains: Any = None
    ) -> float:
        """R² on the rows that have an outcome; of clicks, their recall among 10 recommendations."""
        rows = self._new_rows(X, None, domains)
        implicit = self._kinds_of(rows.domain) == IMPLICIT
        if not implicit.any():
            return super().score(X, y, sample_weight, domains=domains)
        if not implicit.all():
            raise ValueError(
                "Clicks are scored by recall and other rows by R², so score them apart."
            )
        data = self._training_data("Scoring clicks")
        found = recall.hits_by_method(self, self._draws, data, self._pairs(rows), recall.DEFAULT_N)
        return float(np.average(found[recall.MODEL], weights=sample_weight))

    def _encode_with(self, rows: Rows, apart: Apart) -> Ratings:
        if self.source_weight != 1 and self._target is None:
            raise ValueError("source_weight needs a target, which says what the sources are.")
        self._kinds = kinds_by_domain(self.feedback, self.domains_)
        return super()._encode_with(rows, apart)

    def _ratings(self, rows: Rows) -> np.ndarray:
        only_clicks = rows.y is None and (self._kinds_of(rows.domain) == IMPLICIT).all()
        y = np.ones(len(rows)) if only_clicks else self._outcome(rows).copy()
        for d in np.flatnonzero(self._kinds[:-1] != RATINGS):
            there = rows.domain == d
            y[there] = checked_outcomes(y[there], self._kinds[d], self.domains_.tolist()[d])
        return y

    def _observations(self, pairs: Pairs, rating: np.ndarray) -> tuple[Pairs, np.ndarray]:
        kind, parts = self._kinds_of(pairs.domain), []
        self._scale = RatingScale(np.zeros(len(self._kinds)), np.ones(len(self._kinds)))
        if (rated := kind == RATINGS).any():
            parts.append(super()._observations(pairs[rated], rating[rated]))
            self._scale.centre[self._kinds != RATINGS] = 0
            self._scale.spread[self._kinds != RATINGS] = 1
        parts.append((pairs[kind == BINARY], rating[kind == BINARY]))
        for d in np.unique(pairs.domain[kind == IMPLICIT]):
            clicks, ones = merge_repeats(pairs[pairs.domain == d], rating[pairs.domain == d])
            self._n_repeated += int((pairs.domain == d).sum()) - len(clicks)
            others = non_clicks(clicks, self.n_negatives, self._rng())
            parts += [(clicks, ones), (others, np.zeros(len(others)))]
        pairs, rating = Pairs.join([each for each, _ in parts]), np.hstack([y for _, y in parts])
        sizes = map(len, (self.domains_, self._users, self._items))
        self._popularity = Popularity.count(self._given(pairs, rating), *sizes)
        return pairs, rating

    def _stand_ins(self, domain: np.ndarray) -> np.ndarray:
        rated = kinds_by_domain(self.feedback, self.domains_)[domain] == RATINGS
        return np.where(rated, super()._stand_ins(domain), 1)

    def _forms(self, domain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (self._kinds != RATINGS).take(domain, mode="clip"), (self._kinds != IMPLICIT).take(
            domain, mode="clip"
        )

    def _likelihood(
        self, draws: Values, pairs: Pairs, item_domain: np.ndarray, draw_new: bool = False
    ) -> Outcomes:
        family, parameters = super()._likelihood(draws, pairs, item_domain, draw_new)
        if (binary := self._forms(pairs.domain)[0]).any():
            return NormalOrBernoulli(), parameters | {"binary": binary}
        return family, parameters

    def _prediction(self, draws: Values, pairs: Pairs, draw_new: bool = False) -> Outcomes:
        if pairs.domain.max(initial=0) >= len(self.domains_):
            draws = self._with_new_domain(draws)
            pairs = replace(pairs, domain=pairs.domain.clip(max=len(self.domains_)))
        family, parameters = super()._prediction(draws, pairs, draw_new)
        if (implicit := self._kinds_of(pairs.domain) == IMPLICIT).any():
            # This turns a click's log odds against sampled non-clicks into those against all.
            shift = implicit * self._popularity.log_chances(pairs, self.n_negatives)
            parameters["loc"] += shift * per_domain(draws["sigma"], pairs.domain)
        return family, parameters

    def _with_new_domain(self, draws: Values) -> Values:
        """The draws with one more domain, which is like the known ones of its own kind."""
        alike = self._kinds[:-1] == self._kinds[-1]
        new, chosen = np.array([len(alike)]), alike | ~alike.any()
        return draws | {
            name: np.hstack([draws[name], per_domain(draws[name][:, chosen], new)])
            for name in ("m", "sigma", "mu_v")
        }

    def _catalogue(self, domain: int) -> np.ndarray:
        return np.intersect1d(super()._catalogue(domain), self._popularity.catalogue(domain))

    def _history(self, domain: int) -> Pairs:
        given = self._given(self._training.pairs, self._training.rating)
        # What a user has viewed in one domain is just what they may buy in another.
        return given[given.domain == domain] if self._kinds_of(domain) == IMPLICIT else given

    def _worth(self, target: int) -> np.ndarray:
        # An even bet carries a quarter of the information of a rating with the same σ.
        worth = self._powers() * np.where(self._kinds[:-1] == RATINGS, 1, 0.25)
        return super()._worth(target) * worth / worth[target]

    def _tables(self, domains: pd.DataFrame) -> dict[str, pd.DataFrame]:
        given = self._popularity.by_user[:-1].sum(axis=1)
        sampled = domains["ratings"] - given
        return super()._tables(
            domains.assign(ratings=given, feedback=self._kinds[:-1], non_clicks=sampled)
        )

    def _report(self, target: int | None) -> TransferReport:
        report = super()._report(target)
        if target is None or self._kinds[target] != IMPLICIT or np.isnan(report.gain):
            return report
        note = "Log scores are for telling held-out clicks from sampled non-clicks."
        tables = {"Held-out clicks": recall.held_out(self, self._training, target)} | report.tables
        return replace(report, tables=tables, notes=(*report.notes, note))

    def _kinds_of(self, domain: Any) -> Any:
        return self._kinds.take(domain, mode="clip")

    def _given(self, pairs: Pairs, rating: np.ndarray) -> Pairs:
        """The pairs but for the sampled non-clicks."""
        return pairs[(self._kinds_of(pairs.domain) != IMPLICIT) | (rating == 1)]

    def _powers(self) -> np.ndarray:
        return np.where(np.arange(len(self.domains_)) == self._target, 1.0, self.source_weight)
