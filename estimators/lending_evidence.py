"""What a target's counts say about the sources that might lend to it."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_transfer.blocks.lending import FIRST_SOURCE, TYPICAL, Lenders, evenly_chosen
from bayes_transfer.estimators.verdict import Evidence, feature_table

_DRAWS_OF_WORTH = 1000


def lending_evidence(
    lenders: Lenders,
    kappa: np.ndarray,
    counts: np.ndarray,
    sources: pd.Index,
    features: pd.Index,
    row_gains: np.ndarray,
) -> Evidence:
    """The evidence, given posterior draws of κ. `features` does not include the class label."""
    tables = lenders.tables
    log_weights = lenders.log_weights(kappa, counts)
    log_posterior = logsumexp(log_weights, axis=0)

    def log_evidence(states: slice) -> float:
        return logsumexp(log_posterior[states]) - logsumexp(lenders.log_prior[states])

    follows_none = log_evidence(slice(TYPICAL))
    best_lender = TYPICAL + int(log_posterior[TYPICAL:].argmax())
    *others, lent = (
        lenders.log_evidence_by_feature(kappa, counts, state)
        for state in (*range(TYPICAL), best_lender)
    )
    by_feature = lent - np.max(others, axis=0)

    draws, states = evenly_chosen(log_weights, _DRAWS_OF_WORTH)
    caps, totals = kappa[draws][:, tables.feature], lenders.totals[states]
    share_lent = (caps / (caps + totals) * totals)[:, 1:].sum(axis=1) / np.maximum(
        totals[:, 1:].sum(axis=1), 1
    )
    return Evidence(
        n_labelled=int(tables.split(counts)[0].sum()),
        log_bayes_factor=log_evidence(slice(TYPICAL, None)) - follows_none,
        source_log_bayes_factors=pd.Series(
            (log_posterior - lenders.log_prior)[FIRST_SOURCE:] - follows_none, sources
        ),
        row_gains=row_gains,
        borrowed_rows=np.where(states >= TYPICAL, share_lent * totals[:, 0], 0),
        features=feature_table(pd.Series(by_feature[1:], features)),
    )
