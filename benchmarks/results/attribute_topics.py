"""Accuracy among new classes that have no example or one; the other classes keep all their rows.

- **Leaves**: 8 of 28 species are new, in 10 draws. Each of the 49 measurements is cut at the
  octiles of the training rows, and a leaf is a document of 49 such words. The 23 attributes are the
  data set's own.
- **Newsgroups**: 5 of the 20 groups are new, in 5 draws, with the posts of the training period and
  5,000 words. Each group has two to four attributes, which are model-labelled from its name and
  listed in `benchmarks/results/attribute_topics.py`.

"Attribute means" is naive Bayes in which an attribute has the words of all the rows that have it,
and a class the mean of its attributes'. "Nearest mean" takes the example with the nearest cosine.
The defaults were chosen on other draws of the same leaves, and on the later posts.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import KBinsDiscretizer, normalize

import bayes_transfer as bt
from benchmarks.results.counts import accuracy, counted, on_counts
from benchmarks.results.harness import Row, measure

TITLE = "Attribute topics"
GROUPS = {
    "alt.atheism": "religion debate",
    "comp.graphics": "computers software images",
    "comp.os.ms-windows.misc": "computers software windows pc",
    "comp.sys.ibm.pc.hardware": "computers hardware pc",
    "comp.sys.mac.hardware": "computers hardware",
    "comp.windows.x": "computers software windows images",
    "misc.forsale": "buying hardware",
    "rec.autos": "vehicles buying",
    "rec.motorcycles": "vehicles leisure",
    "rec.sport.baseball": "sport leisure",
    "rec.sport.hockey": "sport leisure abroad",
    "sci.crypt": "science computers government law",
    "sci.electronics": "science hardware",
    "sci.med": "science health",
    "sci.space": "science government vehicles",
    "soc.religion.christian": "religion faith",
    "talk.politics.guns": "debate government law violence",
    "talk.politics.mideast": "debate government violence abroad",
    "talk.politics.misc": "debate government law health",
    "talk.religion.misc": "religion faith debate",
}


def leaves(n_examples: int) -> Iterator[bt.TransferSplit]:
    for seed in range(10):
        split = bt.datasets.load_leaves(8, n_examples, attributes=True, random_state=seed)
        train, test = (X.drop(columns=split.domain) for X in (split.X, split.X_test))
        with warnings.catch_warnings(action="ignore"):  # Tied values leave a few bins empty.
            bins = KBinsDiscretizer(8).fit(train)
        truth = {"domains": split.X[split.domain].to_numpy()}
        yield replace(split, X=bins.transform(train), X_test=bins.transform(test), truth=truth)


def newsgroups(n_examples: int) -> Iterator[bt.TransferSplit]:
    posts = bt.datasets.newsgroups_table().query("subset == 'train' and text.str.strip() != ''")
    options = {"attributes": pd.Series(GROUPS).str.get_dummies(" ")}
    for seed in range(5):
        split = bt.datasets.split_classes(
            posts, "group", new=5, n_examples=n_examples, random_state=seed
        )
        yield counted(replace(split, options=split.options | options), 5000)


def attribute_means(split: bt.TransferSplit) -> float:
    table, new = split.options["attributes"], split.y_test.unique()
    words = normalize((split.X.T @ table.loc[split.y].to_numpy()).T + 1, "l1")
    scores = split.X_test @ np.log(normalize(table.loc[new], "l1") @ words).T
    return np.mean(new[scores.argmax(axis=1)] == split.y_test)


def target_only(classifier: MultinomialNB | KNeighborsClassifier, split: bt.TransferSplit) -> float:
    own = split.truth["domains"] == split.target
    return classifier.fit(split.X[own], split.y[own]).score(split.X_test, split.y_test)


def rows() -> Iterator[Row]:
    zero_shot = {
        "chance": lambda split: 1 / split.y_test.nunique(),
        "attribute means": attribute_means,
    }
    one_shot = zero_shot | {
        "target-only naive Bayes": partial(target_only, MultinomialNB(alpha=0.3)),
        "nearest mean": partial(target_only, KNeighborsClassifier(1, metric="cosine")),
    }
    for data in (leaves, newsgroups):
        for n_examples, baselines in enumerate([zero_shot, one_shot]):
            splits = list(data(n_examples))
            for kind in (bt.AttributeTopicModel, bt.CategoryTopicModel):
                yield measure(
                    partial(on_counts, kind),
                    splits,
                    task=f"{data.__name__.capitalize()}, {['zero', 'one'][n_examples]}-shot",
                    metric="accuracy",
                    higher_is_better=True,
                    score=accuracy,
                    baselines=baselines,
                )
