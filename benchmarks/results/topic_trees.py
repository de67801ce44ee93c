"""`TransferHLDA` is given the newsgroups' own hierarchy. It sees the held-out posts without their
labels, as does `TopicBridgedLDA`, which is its flat twin. "Target-only" is naive Bayes on the 20
labelled target posts; flat naive Bayes and flat softmax (on tf-idf) pool all labelled posts.

- *New subtopics*: 1,600 source posts are labelled with their groups, and 800 target posts are from
  other groups. The class is the top category. Errors are over the six pairs of categories, or over
  three samples of all four.
- *Few labels*: 200 earlier posts and 1,500 later ones, from all 20 groups; three samples.

`NestedHDP` has its default 57 nodes, and each flat LDA 57 topics and the best of three priors.
Errors are over the held-out documents. Defaults were chosen on other splits of the newsgroups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bayes_transfer as bt
from bayes_transfer.datasets.corpora import NEWSGROUP_HALVES, newsgroups_table
from benchmarks.results.harness import Row, measure
from benchmarks.results.perplexity import perplexity_row

TITLE = "Topic trees"
CATEGORIES = ("comp", "rec", "sci", "talk")
N_LABELLED = 20


def rows() -> Iterator[Row]:
    posts = newsgroups_table()
    pairs = [new_subtopics(posts, pair, "B", 0) for pair in combinations(CATEGORIES, 2)]
    yield accuracy_row(pairs, "Newsgroups: new subtopics, 2 categories")
    fours = [new_subtopics(posts, CATEGORIES, "B", seed) for seed in range(3)]
    yield accuracy_row(fours, "Newsgroups: new subtopics, 4 categories")
    yield accuracy_row(
        [few_labels(posts, s) for s in range(3)], "Newsgroups: few labels, 20 groups"
    )
    for task, split in {
        "Newsgroups → 300 posts of other groups": bt.datasets.fetch_newsgroups(
            "B", 300, classes=("comp", "rec", "sci"), random_state=0
        ),
        "Addresses → 300 paragraphs since 1981": bt.datasets.load_address_eras(
            "1981-", 300, random_state=0
        ),
    }.items():
        unlabelled = replace(split, y=None, X_test=split.X_test.sample(1000, random_state=0))
        yield perplexity_row(nested_hdp, [unlabelled], task=task, n_topics=57)


def nested_hdp(split: bt.TransferSplit) -> bt.NestedHDP:
    return bt.NestedHDP(**split.arguments, random_state=0)


def new_subtopics(
    posts: pd.DataFrame, categories: Sequence[str], target: str, seed: int
) -> bt.TransferSplit:
    posts = posts[(posts["text"].str.strip() != "") & top(posts["group"]).isin(categories)]
    in_target = posts["group"].isin(NEWSGROUP_HALVES[target].split())
    source = posts[~in_target].sample(1600, random_state=seed)
    later = posts[in_target].sample(800 + N_LABELLED, random_state=seed)
    tree = {group: group.partition(".")[0] for group in source["group"]}
    return as_split(source, later.assign(group=top(later["group"])), {"tree": tree, "level": 1})


def few_labels(posts: pd.DataFrame, seed: int) -> bt.TransferSplit:
    posts = posts[posts["text"].str.strip() != ""]
    source = posts[posts["subset"] == "train"].groupby("group").sample(10, random_state=seed)
    later = posts[posts["subset"] == "test"].sample(1500 + N_LABELLED, random_state=seed)
    groups = pd.Series(source["group"].unique())
    # A group's parent is the longest start of its name that another group shares.
    starts = [[".".join(each.split(".")[:n]) for n in (2, 1)] for each in groups]
    tree = {}
    for group, (family, category) in zip(groups, starts, strict=True):
        shared = groups.str.startswith(family + ".").sum() > 1
        tree |= {group: family, family: category} if shared else {group: category}
    return as_split(source, later, {"tree": tree})


def top(groups: pd.Series) -> pd.Series:
    return groups.str.partition(".")[0]


def as_split(source: pd.DataFrame, target: pd.DataFrame, options: dict) -> bt.TransferSplit:
    posts = pd.concat([source.assign(domain="source"), target.assign(domain="target")])
    X, y = posts[["domain", "text"]], posts["group"]
    hidden = np.arange(len(posts)) >= len(source) + N_LABELLED
    options = options | {"text": "text"}
    return bt.TransferSplit(
        X, y.mask(hidden), X[hidden], y[hidden], "domain", "target", "", options
    )


def accuracy_row(splits: list[bt.TransferSplit], task: str, **options: Any) -> Row:
    def naive_bayes() -> Any:
        return make_pipeline(CountVectorizer(stop_words="english"), MultinomialNB(alpha=0.1))

    def softmax() -> Any:
        words = TfidfVectorizer(stop_words="english", sublinear_tf=True)
        return make_pipeline(words, LogisticRegression(alpha=0.1, class_weight="balanced"))

    return measure(
        lambda split: bt.TransferHLDA(**split.arguments, random_state=0, **options),
        splits,
        task=task,
        metric="accuracy",
        higher_is_better=True,
        score=lambda model, split: model.score(split.X_test, split.y_test),
        baselines={
            "chance": lambda split: 1 / split.y_test.nunique(),
            "target-only": lambda s: accuracy(naive_bayes(), s, s.X["domain"] == "target"),
            "flat naive Bayes": lambda split: accuracy(naive_bayes(), split),
            "flat softmax": lambda split: accuracy(softmax(), split),
            "`TopicBridgedLDA`": flat_bridge,
        },
    )


def classes(split: bt.TransferSplit) -> pd.Series:
    return top(split.y) if "level" in split.options else split.y


def accuracy(classifier: Any, split: bt.TransferSplit, chosen: Any = True) -> float:
    rows = split.y.notna() & chosen
    classifier.fit(split.X["text"][rows], classes(split)[rows])
    return classifier.score(split.X_test["text"], split.y_test)


def flat_bridge(split: bt.TransferSplit) -> float:
    model = bt.TopicBridgedLDA(target="target", text="text", random_state=0)
    return model.fit(split.X, classes(split)).score(split.X_test, split.y_test)
