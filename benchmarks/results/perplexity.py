"""Score a topic model by the perplexity of held-out target documents, beside three fits of LDA."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import bayes_transfer as bt
from bayes_transfer.estimators.vocabulary import Vocabulary
from benchmarks.results.harness import Row, measure

# Alpha and eta.
PRIORS = ((0.1, 0.01), (0.1, 0.1), (0.3, 0.1))


def perplexity_row(
    make: Callable[[bt.TransferSplit], Any],
    splits: Iterable[bt.TransferSplit],
    *,
    task: str,
    n_topics: int = 20,
    variant: str = "",
) -> Row:
    """A row of the results table. The splits hold raw text or counts, and `make` gets counts.

    Each baseline has `n_topics` topics, and whichever of `PRIORS` does best on the held-out
    documents. Standard errors are over the splits, or over the documents if there is one split.
    """
    baselines = {
        f"{rows} LDA": partial(lda_perplexity, rows=rows, n_topics=n_topics)
        for rows in ("source-only", "target-only", "pooled")
    }
    return measure(
        make,
        map(as_counts, splits),
        task=task,
        metric="perplexity",
        higher_is_better=False,
        score=perplexity,
        baselines=baselines,
        variant=variant,
    )


@cache
def as_counts(split: bt.TransferSplit, max_words: int = 5000) -> bt.TransferSplit:
    """The split with a sparse column for each word, so that all models score the same tokens."""
    if "text" not in split.options:
        return split
    options = dict(split.options)
    vocabulary, _ = Vocabulary.learn(split.X, options.pop("text"), max_words)
    words = vocabulary.words.where(vocabulary.words != split.domain, f"{split.domain} (word)")

    def counted(X: pd.DataFrame) -> pd.DataFrame:
        counts = vocabulary.read(X)[0].astype(int)
        frame = pd.DataFrame.sparse.from_spmatrix(counts, X.index, words)
        return pd.concat([X[split.domain], frame], axis=1)

    return replace(split, X=counted(split.X), X_test=counted(split.X_test), options=options)


def perplexity(model: Any, split: bt.TransferSplit) -> np.ndarray:
    """A number for each held-out document, whose mean and standard error are the perplexity's."""
    scores = model.held_out_scores(split.X_test)
    tokens, loss = scores["tokens"].to_numpy(), -scores["log_likelihood"].to_numpy()
    rate = loss.sum() / tokens.sum()
    return np.exp(rate) * (1 + (loss - rate * tokens) / tokens.mean())


@cache
def lda_perplexity(split: bt.TransferSplit, rows: str, n_topics: int) -> np.ndarray:
    """`perplexity` under LDA fitted to the "source-only", "target-only" or "pooled" rows."""
    in_target = split.X[split.domain] == split.target
    kept = {"source-only": ~in_target, "target-only": in_target, "pooled": slice(None)}[rows]
    lda = partial(bt.LDAFeatures, domain=split.domain, new_domains="allow", random_state=0)
    fits = [
        lda(n_topics=n_topics, alpha=alpha, eta=eta).fit(split.X[kept]) for alpha, eta in PRIORS
    ]
    return min((perplexity(model, split) for model in fits), key=np.mean)
