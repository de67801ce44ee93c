"""What a target's counts say about the sources that might lend to it."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_transfer.blocks.lending import BLIND, TYPICAL, UNRELATED, Lenders, evenly_chosen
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
    twins = lenders.class_blind()
    evidence = lenders.log_evidence(kappa, counts)
    # Dividing by the likelihood turns a mean over posterior draws into one over the prior.
    likelihood = logsumexp(evidence + lenders.log_prior, axis=1, keepdims=True)
    marginal = logsumexp(evidence - likelihood, axis=0)
    blind = logsumexp(twins.log_evidence(kappa, counts) - likelihood, axis=0)[TYPICAL:]
    # A lender must beat its class-blind twin, or matching frequencies would pass for a relation.
    follows_none = np.logaddexp(blind, logsumexp(marginal[:TYPICAL], b=1 / TYPICAL)) - np.log(2)
    log_odds = np.where(lenders.has_relation, marginal[TYPICAL:], blind) - follows_none

    best = TYPICAL + int(np.argmax(log_odds + np.log(lenders.lender_prior)))
    rivals = [(twins, best), (lenders, UNRELATED), (lenders, BLIND)]
    by_feature = lenders.log_evidence_by_feature(kappa, counts, best) - np.max(
        [each.log_evidence_by_feature(kappa, counts, state) for each, state in rivals], axis=0
    )
    return Evidence(
        n_labelled=int(lenders.tables.split(counts)[0].sum()),
        log_bayes_factor=logsumexp(log_odds, b=lenders.lender_prior),
        source_log_bayes_factors=pd.Series(log_odds[1:], sources),
        row_gains=row_gains,
        borrowed_rows=_rows_lent(lenders, kappa, evidence + lenders.log_prior - likelihood),
        features=feature_table(pd.Series(by_feature[1:], features)),
    )


def _rows_lent(lenders: Lenders, kappa: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """Draws of the lender's rows times the share of its feature counts that pass the caps."""
    draws, states = evenly_chosen(log_weights, _DRAWS_OF_WORTH)
    rows, totals = np.split(lenders.totals[states], [1], axis=1)
    caps = kappa[draws][:, lenders.tables.feature[1:]]
    share = (totals * caps / (caps + totals)).sum(axis=1) / np.maximum(totals.sum(axis=1), 1)
    return np.where(states >= TYPICAL, share * rows[:, 0], 0)
