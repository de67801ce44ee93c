"""Which factors each domain uses, and which of them are shared."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import cosine_similarity

from bayes_transfer.estimators.report import TransferReport

SHARED, PRIVATE, UNUSED = "shared", "private", "unused"
# A domain uses a factor that explains this much of an average column's variance there ...
LEAST_VARIANCE = 0.01
# ... and this much of what it explains in the domain where it is strongest.
LEAST_RATIO = 0.1
TWIN_COSINE = 0.95
_NAMES_SHOWN = 3


def usage(variance: np.ndarray) -> np.ndarray:
    """From draws × domains × factors of variance explained, the probability of each use."""
    least = np.maximum(LEAST_VARIANCE, LEAST_RATIO * variance.max(axis=1, keepdims=True))
    return (variance > least).mean(axis=0)


def report_factors(
    target: Hashable,
    probability: pd.DataFrame,
    variance: pd.DataFrame,
    loadings: pd.DataFrame,
    notes: tuple[str, ...],
) -> TransferReport:
    """`probability` and `variance` are domains × factors; `loadings` are standardised."""
    used = probability > 0.5
    users = used.sum()
    factors = pd.DataFrame(
        {
            "status": np.select([users > 1, users == 1], [SHARED, PRIVATE], UNUSED),
            "used_by": [_listed(used.index[column]) for _, column in used.items()],
            "variance": variance.loc[target] if target in variance.index else variance.max(),
            "leading_features": [_leading(row) for _, row in loadings.iterrows()],
        },
        index=probability.columns,
    )
    factors.loc[users == 0, "leading_features"] = ""
    tally = factors["status"].value_counts().reindex([SHARED, PRIVATE, UNUSED], fill_value=0)
    summary = f"Factors: {', '.join(f'{count} {status}' for status, count in tally.items())}."
    sources = pd.DataFrame()
    if target in used.index and len(used) > 1:
        own = used.loc[target]
        summary += f" The target uses {own.sum()}, and shares {(own & (users > 1)).sum()} of them."
        sources = _sources(target, used, variance)
        notes = (
            "A source's relevance is the share of the target's factor variance that the source's "
            "factors cover. It is not a probability.",
            *notes,
        )
    return TransferReport(
        target=target,
        summary=summary,
        sources=sources,
        tables={"Factors": factors, "Probability of use": probability},
        notes=(*_twins(loadings.mul(users > 0, axis=0)), *notes),
    )


def _sources(target: Hashable, used: pd.DataFrame, variance: pd.DataFrame) -> pd.DataFrame:
    own = variance.loc[target]
    table = pd.DataFrame(
        {
            "relevance": variance.clip(upper=own, axis=1).sum(axis=1) / own.sum(),
            "shared_factors": (used & used.loc[target]).sum(axis=1),
        }
    )
    ranked = table.drop(index=[target]).sort_values("relevance", ascending=False, kind="stable")
    return ranked.rename_axis("source")


def _twins(loadings: pd.DataFrame) -> list[str]:
    pairs = np.argwhere(np.triu(np.abs(cosine_similarity(loadings.to_numpy())) > TWIN_COSINE, k=1))
    return [
        f"Factors {first} and {second} point almost the same way: they may be one shared factor."
        for first, second in pairs
    ]


def _leading(loadings: pd.Series) -> str:
    largest = loadings.iloc[np.argsort(-loadings.abs().to_numpy())[:_NAMES_SHOWN]]
    return ", ".join(f"{'-' if value < 0 else '+'}{name}" for name, value in largest.items())


def _listed(domains: pd.Index) -> str:
    few = len(domains) <= _NAMES_SHOWN
    return ", ".join(map(str, domains)) if few else f"{len(domains)} domains"
