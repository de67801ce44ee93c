"""Which domains use which topics, as a report and as a plot."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse

from bayes_transfer.estimators import plots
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


def plot_shares(top_words: pd.DataFrame, shares: pd.DataFrame, ax: Axes | None) -> Axes:
    """The largest topics, named by their top words."""
    largest = shares.mean().nlargest(plots.MAX_BARS).index
    title = "Topics by domain" if len(shares) > 1 else "Topics"
    if len(largest) < shares.shape[1]:
        title += f" (largest {len(largest)} of {shares.shape[1]})"
    table = shares[largest].T.set_axis(joined(top_words)[largest].to_numpy())
    if len(shares) == 1:
        return plots.bars(table.iloc[:, 0], ax, title=title, label="share of tokens")
    return plots.heat_map(table, ax, title=title, label="share of the domain's tokens")


def sharing(shares: pd.DataFrame) -> pd.DataFrame:
    """Each topic's mean share, its main domain, and how far that has more than an equal part."""
    split = _split(shares)
    specificity = (split.max() * len(split) - 1) / (len(split) - 1 or np.nan)
    return pd.DataFrame(
        {"share": shares.mean(), "main domain": split.idxmax(), "specificity": specificity.clip(0)}
    )


def plot_sharing(
    top_words: pd.DataFrame, shares: pd.DataFrame, target: int | None, ax: Axes | None
) -> Axes:
    """A bar for each of the largest topics, coloured by the domains that use it."""
    split, table = _split(shares), sharing(shares)
    if len(split) == 1:
        raise ValueError("Only one domain has text, so no topic is shared or specific.")
    keys = pd.DataFrame(
        {"specificity": table["specificity"].round(2), "main": split.values.argmax(0)}
    )
    order = keys.loc[table["share"].nlargest(plots.MAX_TICKS).index].sort_values(list(keys)).index
    first = np.argsort(
        split.index != (None if target is None else shares.index[target]), stable=True
    )
    split = split.iloc[first][order]
    shown = split.head(len(plots.PALETTE))
    parts = list(
        zip(map(plots.literal, shown.index), shown.to_numpy(), plots.PALETTE, strict=False)
    )
    if len(split) > len(shown):
        parts.append((f"{len(split) - len(shown)} more", 1 - shown.sum().to_numpy(), plots.GREY))
    ax = plots.axes(ax, width=8, height=1.6 + 0.25 * len(order))
    left, bars = np.zeros(len(order)), []
    for _, part, colour in parts:
        bars.append(ax.barh(range(len(order)), part, left=left, color=colour))
        left = left + part
    ax.set_yticks(range(len(order)), [plots.literal(name) for name in joined(top_words)[order]])
    ax.legend(bars, [name for name, *_ in parts], loc=(1.02, 0), frameon=False)
    title = "From shared topics to specific ones"
    if len(order) < len(table):
        title += f"\n(largest {len(order)} of {len(table)})"
    label = "part of the topic, with domains weighted equally"
    ax.set(title=title, xlabel=label, xlim=(0, 1), ylim=(len(order) - 0.4, -0.6))
    return ax


def _split(shares: pd.DataFrame) -> pd.DataFrame:
    """Each topic's split among the domains that have text; an even one if it is unused."""
    shares = shares.dropna() + 1e-12
    return shares / shares.sum()


def _tokens(corpus: Corpus, theta: np.ndarray, n_domains: int) -> np.ndarray:
    cells = (corpus.lengths, (corpus.domain, np.arange(len(corpus))))
    return sparse.csr_matrix(cells, (n_domains, len(corpus))) @ theta


def joined(top_words: pd.DataFrame) -> pd.Series:
    """Each topic's words as one string."""
    return top_words.astype(str).agg(" ".join, axis=1)
