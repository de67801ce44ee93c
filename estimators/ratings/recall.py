"""How many held-out clicks a model would have recommended, beside the most popular items."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_transfer.estimators.ratings.clicks import Popularity, hits
from bayes_transfer.estimators.ratings.encoding import Pairs, Ratings
from bayes_transfer.estimators.ratings.members import Values, per_domain, tastes, traits
from bayes_transfer.estimators.ratings.report import TARGET_ONLY, WITH_SOURCES
from bayes_transfer.estimators.ratings.trials import FOLDS, Trials, Variant

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.feedback import FeedbackModel

MODEL, POPULARITY, DEFAULT_N = "model", "popularity", 10
_MOST_DRAWS = 100


def table(found: Mapping[str, np.ndarray], n: int) -> pd.DataFrame:
    """Each method's recall, and its standard error over clicks."""
    hit = pd.DataFrame(found, dtype=float)
    return pd.DataFrame({"recall": hit.mean(), "se": hit.sem()}).rename_axis(f"top {n}")


def held_out(model: "FeedbackModel", data: Ratings, target: int) -> pd.DataFrame:
    """The recall of one fold of the target's clicks, by short refits."""
    trials = Trials(model, data, target, FOLDS)
    found: dict[str, np.ndarray] = {}
    test, sources = trials.folds[0], tuple(np.setdiff1d(data.pairs.domain, target))
    for name, used in ((TARGET_ONLY, ()), (WITH_SOURCES, sources)):
        train, pairs = trials.split(test, Variant(used))
        clicks = pairs[trials.data.rating[test] == 1]
        found |= hits_by_method(model, model._short_fit(train), train, clicks, DEFAULT_N)
        found[name] = found.pop(MODEL)
    return table(found, DEFAULT_N).sort_values("recall", ascending=False)


def hits_by_method(
    model: "FeedbackModel", draws: Values, data: Ratings, clicks: Pairs, n: int
) -> dict[str, np.ndarray]:
    """Whether each click is among its user's `n` recommendations, after a fit to `data`."""
    seen = model._given(data.pairs, data.rating)
    popularity = Popularity.count(seen, len(data.domains), len(data.users), len(data.items))
    draws = {name: each[:: -(-len(each) // _MOST_DRAWS)] for name, each in draws.items()}
    found = {name: np.zeros(len(clicks), bool) for name in (MODEL, POPULARITY)}
    for d in np.unique(clicks.domain):
        items = popularity.catalogue(d)
        by_model = partial(_chances, model, draws, data, popularity, d, items)
        by_count = partial(_counts, popularity, d, items)
        for name, scores in ((MODEL, by_model), (POPULARITY, by_count)):
            there = clicks.domain == d
            found[name][there] = hits(scores, items, seen[seen.domain == d], clicks[there], n)
    return found


def _counts(popularity: Popularity, d: int, items: np.ndarray, users: np.ndarray) -> np.ndarray:
    return np.tile(popularity.by_item.take(d, axis=0, mode="clip")[items], (len(users), 1))


def _chances(
    model: "FeedbackModel",
    draws: Values,
    data: Ratings,
    popularity: Popularity,
    d: int,
    items: np.ndarray,
    users: np.ndarray,
) -> np.ndarray:
    """The probability of a click, as users × items, by one matrix product for each draw."""

    def pairs(user: np.ndarray | int, item: np.ndarray | int) -> Pairs:
        return Pairs(*map(np.ravel, np.broadcast_arrays(user, item, d)))

    u, v = tastes(draws, users), traits(draws, items, pairs(0, items).homes(data.item_domain))
    m, sigma = (per_domain(draws[name], np.array([d])) for name in ("m", "sigma"))
    shift = popularity.log_chances(pairs(users[:, None], items), model.n_negatives)
    shift, total = shift.reshape(len(users), -1).astype(np.float32), np.zeros(1, np.float32)
    for n in range(len(u)):
        log_odds = (m[n] + u[n] @ v[n].T) / sigma[n] + shift
        total = total + 1 / (1 + np.exp(-log_odds.clip(min=-80)))
    return total / len(u)
