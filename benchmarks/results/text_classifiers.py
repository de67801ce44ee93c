"""The target's documents are in the fit without labels, and are then scored, unless a task says
otherwise. Models and baselines share the default vocabulary of 20,000 words, and seconds leave out
counting them. Logistic regression has sublinear tf-idf and C = 10; "damped" is naive Bayes with
n counted as log2(1 + n). With no target labels there is no target-only or pooled baseline.
Target labels are 16 of each class: on so few uneven ones, logistic regression gives every document
the commoner class.

The defaults of `DualPLSA`, its presets and `CrossDomainTopicIndexing` were chosen on every third
task of each list. For Amazon those are books → DVD and the three pairs with books as the target.

**Published figures on Amazon's 12 pairs**, as means of Table 1 in Ganin et al. (JMLR 2016), are
**0.760** for a source-only linear SVM and **0.763** for DANN. They used 5,000 words and word pairs,
2,000 unlabelled target reviews, and 3,000 to 6,000 other reviews as the test. Here only the 2,000
labelled reviews of each product are used. The rows nearest to their protocol hold half of those out
of the fit, which leaves 1,000 unlabelled.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

import bayes_transfer as bt
from benchmarks.results.counts import accuracy, counted, on_counts
from benchmarks.results.harness import Row, measure

TITLE = "Classifying documents across domains"
SELF_TRAINING_ROUNDS = 10
UNCHECKED = "`check_bridge=False`"

type Split = bt.TransferSplit


def labelled(split: Split, rows: str) -> np.ndarray:
    own = split.truth["domains"] == split.target
    return split.y.notna().to_numpy() & {"source": ~own, "target": own, "pooled": True}[rows]


@cache
def logistic_regression(split: Split, rows: str) -> float:
    seen, tfidf = labelled(split, rows), TfidfTransformer(sublinear_tf=True).fit(split.X)
    model = LogisticRegression(alpha=0.1).fit(tfidf.transform(split.X[seen]), split.y[seen])
    return model.score(tfidf.transform(split.X_test), split.y_test)


@cache
def naive_bayes(split: Split, damped: bool = False, rounds: int = 0) -> float:
    X, test = (each.log1p() / np.log(2) if damped else each for each in (split.X, split.X_test))
    seen, y = labelled(split, "source"), split.y.to_numpy(dtype=object, copy=True)
    # Words that the source lacks would only bias its classifier towards the smaller class.
    words = X[seen].getnnz(axis=0) > 0
    model = MultinomialNB().fit(X[seen][:, words], y[seen])
    for _ in range(rounds):
        y[~seen] = model.predict(X[~seen][:, words])
        model, words = MultinomialNB().fit(X, y), slice(None)
    return model.score(test[:, words], split.y_test)


NO_LABELS = {
    "source naive Bayes": naive_bayes,
    "damped": partial(naive_bayes, damped=True),
    "self-trained": partial(naive_bayes, rounds=SELF_TRAINING_ROUNDS),
    "source logistic": partial(logistic_regression, rows="source"),
}
SOME_LABELS = {
    f"{rows} logistic": partial(logistic_regression, rows=rows)
    for rows in ("source", "target", "pooled")
}


def with_labels(split: Split) -> Split:
    """The split with the labels of 16 target documents of each class, which are then not scored."""
    given, y = split.y_test.groupby(split.y_test).sample(16, random_state=0), split.y.copy()
    y[given.index] = given
    kept = ~split.y_test.index.isin(given.index)
    return replace(split, y=y, X_test=split.X_test[kept], y_test=split.y_test[kept])


def row(
    kind: Callable[..., Any], splits: list[Split], task: str, variant: str = "", **options: Any
) -> Row:
    return measure(
        partial(on_counts, partial(kind, **options)),
        splits,
        task=task,
        metric="accuracy",
        higher_is_better=True,
        score=accuracy,
        baselines=SOME_LABELS if labelled(splits[0], "target").any() else NO_LABELS,
        variant=variant,
    )


def rows() -> Iterator[Row]:
    indexing, lda = bt.CrossDomainTopicIndexing, bt.TopicBridgedLDA
    dual = [bt.DualPLSA, bt.CollaborativeDualPLSA, bt.HIDC]
    models = [indexing, *dual, lda, bt.TopicBridgedPLSA]
    reviews = [
        partial(bt.datasets.fetch_amazon_reviews, **task, random_state=0)
        for task in bt.datasets.AMAZON_TASKS
    ]
    pairs = [counted(fetch()) for fetch in reviews]
    for kind in models:
        yield row(kind, pairs, "Amazon, 12 pairs")
    yield row(lda, pairs, "Amazon, 12 pairs", UNCHECKED, check_bridge=False)
    yield row(indexing, pairs[1::3] + pairs[2::3], "Amazon, the 8 pairs not used for defaults")
    apart = [counted(fetch(unlabelled=0.5), 5000) for fetch in reviews]
    yield row(indexing, apart, "Amazon, 12 pairs, 5,000 words, test not in the fit")
    for kind in (indexing, lda):
        yield row(kind, list(map(with_labels, pairs[1::3])), "Amazon, 4 pairs, 32 target labels")

    posts = [
        counted(bt.datasets.fetch_newsgroups(**task, random_state=0))
        for task in bt.datasets.NEWSGROUP_TASKS
    ]
    for kind in models:
        yield row(kind, posts, "Newsgroups, 12 tasks")
    for kind in (indexing, *dual):
        yield row(kind, posts[1::3] + posts[2::3], "Newsgroups, the 8 tasks not used for defaults")
    few = list(map(with_labels, posts[1::3]))
    for kind in models:
        yield row(kind, few, "Newsgroups, 4 tasks, 32 target labels")

    classes = ("comp", "rec", "sci", "talk")
    both = [counted(bt.datasets.fetch_newsgroups(half, classes=classes)) for half in "AB"]
    for kind in (indexing, bt.HIDC, lda):
        yield row(kind, both, "Newsgroups, four classes, 2 tasks")
    yield row(lda, both, "Newsgroups, four classes, 2 tasks", UNCHECKED, check_bridge=False)
