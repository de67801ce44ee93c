"""Which domains use which topics, as tables and as a report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.corpus import Corpus

_DOMAINS_SHOWN = 6


def shares(corpus: Corpus, theta: np.ndarray, domains: pd.Index) -> pd.DataFrame:
    """The share of each domain's tokens that each topic explains; NaN if it has no tokens."""
    tokens = pd.DataFrame(_tokens(corpus, theta, len(domains)), domains)
    return tokens.div(tokens.sum(axis=1), axis=0).rename_axis(index="domain", columns="topic")


def pooled(topics: np.ndarray, corpus: Corpus, theta: np.ndarray) -> np.ndarray:
    """Topics × words: the domains' versions of each topic, weighted by the tokens they explain."""
    if len(topics) == 1:
        return topics[0]
    tokens = _tokens(corpus, theta, len(topics)) + 1e-9
    return np.einsum("dk,dkw->kw", tokens / tokens.sum(axis=0), topics)


def report(
    top_words: pd.DataFrame, shares: pd.DataFrame, target: int | None, notes: tuple[str, ...]
) -> TransferReport:
    """The topics by their share of the target, and the sources by their overlap with it."""
    if target is None or len(shares) == 1 or shares.iloc[target].isna().all():
        name = None if target is None or len(shares) == 1 else shares.index.tolist()[target]
        among = "There is one domain, so nothing is transferred between domains"
        if len(shares) > 1:
            among = f"The {len(shares):,} domains share them"
        table = topic_table(top_words, shares, shares.mean())
        summary = f"The model has {shares.shape[1]} topics. {among}."
        return TransferReport(name, summary, tables={"Topics": table}, notes=notes)
    own, others = shares.iloc[target], shares.drop(shares.index[target])
    overlap = others.fillna(0).clip(upper=own, axis=1).sum(axis=1).sort_values(ascending=False)
    summary = (
        f"The target shares {shares.shape[1]} topics with {len(others):,} source(s). Its mix of "
        f"topics overlaps most with that of {overlap.index[0]}, by {overlap.iloc[0]:.0%}."
    )
    return TransferReport(
        shares.index.tolist()[target],
        summary,
        sources=overlap.rename_axis("source").to_frame("relevance"),
        tables={"Topics": topic_table(top_words, shares.reindex([own.name, *overlap.index]), own)},
        notes=notes,
    )


def topic_table(top_words: pd.DataFrame, shares: pd.DataFrame, order: pd.Series) -> pd.DataFrame:
    table = shares.head(_DOMAINS_SHOWN).T.rename_axis(columns=None)
    table.insert(0, "top words", joined(top_words), allow_duplicates=True)
    return table.loc[order.sort_values(ascending=False, kind="stable").index]


def sharing(shares: pd.DataFrame) -> pd.DataFrame:
    """Each topic's mean share, its main domain, and how far that has more than an equal part."""
    split = split_among_domains(shares)
    specificity = (split.max() * len(split) - 1) / (len(split) - 1 or np.nan)
    return pd.DataFrame(
        {"share": shares.mean(), "main domain": split.idxmax(), "specificity": specificity.clip(0)}
    )


def split_among_domains(shares: pd.DataFrame) -> pd.DataFrame:
    """Each topic's split among the domains that have text; an even one if it is unused."""
    shares = shares.dropna() + 1e-12
    return shares / shares.sum()


def _tokens(corpus: Corpus, theta: np.ndarray, n_domains: int) -> np.ndarray:
    cells = (corpus.lengths, (corpus.domain, np.arange(len(corpus))))
    return sparse.csr_matrix(cells, (n_domains, len(corpus))) @ theta


def joined(top_words: pd.DataFrame) -> pd.Series:
    """Each topic's words as one string."""
    return pd.Series([" ".join(map(str, row)) for row in top_words.to_numpy()], top_words.index)


def side_by_side(words: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """A column of strings for each table of topics × ranks."""
    return pd.DataFrame({name: joined(each) for name, each in words.items()})
