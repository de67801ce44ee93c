"""Evidence about borrowing from held-out scores, for models that have no marginal likelihood."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from bayes_transfer.estimators.verdict import Evidence


def held_out_evidence(
    n_labelled: int,
    gains: np.ndarray,
    relation: np.ndarray,
    by_source: Mapping[Hashable, np.ndarray],
) -> Evidence:
    """Evidence from differences in log score, one for each held-out target row.

    Parameters
    ----------
    n_labelled
        The target's labelled rows.
    gains
        Against the same model without sources.
    relation
        Against a rival that knows the sources' frequencies and scales but not their relation
        between features and outcome, such as the model with their labels shuffled.
    by_source
        `relation` for each source alone. A source that was not judged has no rows.
    """
    return Evidence(
        n_labelled=n_labelled,
        log_bayes_factor=log_bayes_factor(relation),
        source_log_bayes_factors=pd.Series(
            [log_bayes_factor(each) for each in by_source.values()], list(by_source), dtype=float
        ),
        row_gains=gains,
    )


def no_evidence(n_labelled: int, sources: Iterable[Hashable]) -> Evidence:
    """For a target of which nothing can be held out, or which has no sources."""
    none = np.empty(0)
    return held_out_evidence(n_labelled, none, none, dict.fromkeys(sources, none))


def log_bayes_factor(log_ratios: np.ndarray) -> float:
    """The evidence in the log ratios of two models' predictions of held-out rows."""
    # A true model's log ratio has a variance of about twice its mean. Real rows scatter more,
    # and their evidence is discounted to match.
    total, variance = log_ratios.sum(), log_ratios @ log_ratios
    return float(total * min(1, 2 * abs(total) / variance)) if variance else 0.0


def cross_validated(
    rows: np.ndarray, n_folds: int, score: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """`score(kept, held_out)` of each of `rows`, in their order. Row i is in fold i % `n_folds`."""
    scores, fold = np.empty(len(rows)), np.arange(len(rows)) % n_folds
    for each in np.unique(fold):
        scores[fold == each] = score(rows[fold != each], rows[fold == each])
    return scores
