"""Perplexity is that of 1,000 held-out target documents, with 5,000 words. Each LDA has as many
topics as the model may use, and the best of three priors on those documents. Defaults were chosen
on the addresses of 1913-1945 and on the other half of the comp and sci newsgroups, and for the
other emissions on 8 × 8 digits, Fourier and Zernike features, and a third of the landmine fields.
Their start was then revised after a look at the last four rows, which may flatter those.

Log density is per held-out target row, and its baselines are the same HDP fitted to those rows as
one domain. For accuracy, each digit is a domain, and a row goes to the likeliest one. Pixels are
cut at half their range. Errors are over splits, or over documents where there is one split.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.naive_bayes import BernoulliNB, GaussianNB

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure
from benchmarks.results.perplexity import perplexity_row

TITLE = "Nonparametric topics"
TOPICS = {bt.HDP: 100, bt.SparseMultiTaskHDP: 30, bt.DifferentialTopicModel: 20}
SEEDS = range(3)


def rows() -> Iterator[Row]:
    data = bt.datasets
    texts = {
        "Addresses → 300 paragraphs since 1981": data.load_address_eras(
            "1981-", 300, random_state=0
        ),
        "Newsgroups → 300 posts of other groups": data.fetch_newsgroups("B", 300, random_state=0),
        "Long film reviews → 500 short ones": data.load_reviews(n_target=500, random_state=0),
    }
    for task, split in texts.items():
        split = replace(split, y=None, X_test=split.X_test.sample(1000, random_state=0))
        for kind, n_topics in TOPICS.items():
            yield perplexity_row(partial(default, kind), [split], task=task, n_topics=n_topics)

    fields = data.landmine_table().drop(columns="mine")
    splits = [
        data.split_domains(fields, domain="field", target=field, n_target=20, random_state=0)
        for field in fields["field"].unique()[::7]
    ]
    yield density_row("gaussian", splits, "Landmine fields → 20 rows of another")
    images = data.usps_mnist_table()
    pixels = images.select_dtypes("number").drop(columns="digit")
    pixels = pixels > (pixels.min(axis=None) + pixels.max(axis=None)) / 2
    frame = pixels.join(images["collection"])
    splits = [
        data.split_domains(frame, domain="collection", target="usps", n_target=300, random_state=s)
        for s in SEEDS
    ]
    yield density_row("bernoulli", splits, "MNIST → 300 USPS images")

    shapes = data.multiple_features_table(views=["karhunen"])
    yield accuracy_row("gaussian", shapes, "Karhunen features, 100 rows of each digit")
    usps = pixels.join(images["digit"])[images["collection"] == "usps"]
    yield accuracy_row("bernoulli", usps, "USPS, 100 images of each digit")


def default(kind: type, split: bt.TransferSplit, **options: str) -> bt.HDP:
    return kind(**split.arguments, **options, random_state=0)


def density_row(emission: str, splits: list[bt.TransferSplit], task: str) -> Row:
    def alone(split: bt.TransferSplit, in_target: list[bool]) -> float:
        X = split.X[(split.X[split.domain] == split.target).isin(in_target)]
        model = bt.HDP(emission=emission, random_state=0).fit(X.drop(columns=split.domain))
        return model.score(split.X_test)

    subsets = {"source-only": [False], "target-only": [True], "pooled": [False, True]}
    return measure(
        partial(default, bt.HDP, emission=emission),
        splits,
        task=task,
        metric="log density",
        higher_is_better=True,
        score=lambda model, split: model.score(split.X_test),
        baselines={name: partial(alone, in_target=kept) for name, kept in subsets.items()},
        variant=f"{emission} emission",
    )


def accuracy_row(emission: str, digits: pd.DataFrame, task: str) -> Row:
    def accuracy(model: bt.HDP, split: bt.TransferSplit) -> float:
        found = model.domain_probabilities(split.X_test).idxmax(axis=1)
        return np.mean(found == split.X_test["digit"])

    def naive_bayes(split: bt.TransferSplit) -> float:
        model = GaussianNB() if emission == "gaussian" else BernoulliNB(alpha=0.5)
        train, test = ((X.drop(columns="digit"), X["digit"]) for X in (split.X, split.X_test))
        return model.fit(*train).score(*test)

    split = partial(bt.datasets.split_domains, digits, domain="digit", target=None, n_target=100)
    return measure(
        partial(default, bt.HDP, emission=emission),
        [split(random_state=seed) for seed in SEEDS],
        task=task,
        metric="accuracy",
        higher_is_better=True,
        score=accuracy,
        baselines={"naive Bayes": naive_bayes},
        variant=f"{emission} emission",
    )
