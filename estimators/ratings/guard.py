"""Find ids that were declared shared, but whose ratings show that they are someone else's."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_transfer.estimators.ratings.encoding import Apart, Ratings
from bayes_transfer.estimators.ratings.trials import FOLDS, Trials, Variant
from bayes_transfer.estimators.verdict import SUGGESTIVE_ODDS

if TYPE_CHECKING:
    from bayes_transfer.estimators.ratings.factorisation import FactorisationModel

# Mean ratings that correlate by this many standard errors show that the ids are right.
_CLEARLY_ALIKE = 3.5
_FEWEST_SHARED = 5


def wrong_ids(model: "FactorisationModel", data: Ratings, target: int | None) -> Apart:
    """The domains whose users, or items, the target's held-out ratings are better off without."""
    apart, trials = Apart(), None
    if target is None:
        return apart
    sources = tuple(np.setdiff1d(np.flatnonzero(np.bincount(data.pairs.domain)), target).tolist())
    # Clicks have no biases, so their means can raise no doubt.
    rated = model._forms(np.arange(len(data.domains)))[1]
    for side, members in zip(Apart._fields, (model._users, model._items), strict=True):
        if not (members.shared and sources and rated[target]):
            continue
        agreement = _agreement(getattr(data.pairs, members.kind), data, target)
        doubtful = tuple(d for d, z in agreement.items() if rated[d] and not z > _CLEARLY_ALIKE)
        if not doubtful:
            continue
        # Where no source agrees with the target, they may still agree with each other.
        unlinked = apart._replace(**{side: (target,) if doubtful == sources else doubtful})
        trials = trials or Trials(model, data, target, FOLDS)
        evidence = trials.evidence(Variant(sources, apart), Variant(sources, unlinked))
        if evidence < -np.log(SUGGESTIVE_ODDS):
            apart = unlinked
    return apart


def _agreement(member: np.ndarray, data: Ratings, target: int) -> dict[int, float]:
    """For each source with members in the target, the z-score of their means' correlation."""
    domain = data.pairs.domain
    rows = np.isin(member, member[domain == target])
    means = pd.Series(data.rating[rows]).groupby([domain[rows], member[rows]]).mean()
    found = {}
    for d, theirs in means.groupby(level=0):
        if d != target and len(theirs) >= _FEWEST_SHARED:
            with np.errstate(all="ignore"):
                found[int(d)] = theirs[d].corr(means[target]) * np.sqrt(len(theirs) - 1)
    return found
