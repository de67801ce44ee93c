"""Count a split's words once, so that several classifiers and their baselines share the work."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import bayes_transfer as bt
from bayes_transfer.estimators.vocabulary import MAX_WORDS, Vocabulary


def counted(split: bt.TransferSplit, max_words: int = MAX_WORDS) -> bt.TransferSplit:
    """The split with sparse matrices for its texts, and the rows' domains in `truth`."""
    vocabulary, counts = Vocabulary.learn(split.X, "text", max_words)
    return replace(
        split,
        X=counts,
        X_test=vocabulary.read(split.X_test)[0],
        options={name: value for name, value in split.options.items() if name != "text"},
        truth={"domains": split.X[split.domain].to_numpy()},
    )


def on_counts(kind: Callable[..., Any], split: bt.TransferSplit) -> Any:
    """A model whose `fit(X, y)` is given the domains, which a matrix cannot hold."""
    model = kind(target=split.target, **split.options, random_state=0)
    model.fit = partial(model.fit, domains=split.truth["domains"])
    return model


def accuracy(model: Any, split: bt.TransferSplit) -> float:
    return model.score(split.X_test, split.y_test)
