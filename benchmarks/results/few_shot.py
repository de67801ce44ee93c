"""Each row averages 6 random splits, and scores held-out rows of the target's classes, which alone
compete. Leaves: 8 of 32 species are new, or 8 of the 28 that have distinct attributes. USPS: 4 of
the 10 digits are new, among 3,000 images; a digit's attributes are its seven display segments.
Newsgroups: 5 of the 20 groups are new, with 100 posts each as 50 latent semantic features, and the
given tree is the first part of each name. MNIST → USPS: 3,000 source images, and the same digits.
Verification pairs each held-out row with another at random.

Baselines see standardised features. Target-only is the nearest mean of the target's examples; with
no examples it is chance. Pooled is scikit-learn's softmax regression on all rows, with classes
weighted equally. Discriminant analysis uses all rows, with Ledoit-Wolf shrinkage. Flat softmax is
`TreePriorClassifier(n_families=1)`. Without examples, ridge regression predicts the attributes, or
the nearest seen mean lends its own, and the closest row of the table wins.

Defaults were chosen on other splits of the leaves, newsgroups and MNIST, on the zoo, the small
digits and two views of the multiple features. The number and choice of whitened directions was
revised, on those data, after a first run on USPS.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler, normalize

import bayes_transfer as bt
from bayes_transfer import TransferSplit, datasets
from benchmarks.results.harness import Row, measure

TITLE = "New classes from one example or none"
SEEDS = range(6)
SEGMENTS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def rows() -> Iterator[Row]:
    images = datasets.usps_mnist_table().groupby("collection").head(3000)
    usps = images[images["collection"] == "usps"].drop(columns="collection")
    leaves, digits = datasets.load_leaves, partial(datasets.split_classes, usps, "digit", new=4)
    simple = {
        "chance": chance,
        "target-only": nearest_mean,
        "pooled": pooled,
        "discriminant analysis": discriminant,
    }
    flat = simple | {"flat softmax": flat_softmax}
    for task, splits in [("leaves", drawn(leaves)), ("USPS", drawn(digits))]:
        yield accuracy_row(bt.OneShotGaussian, splits, f"{task}, 1 example", simple)
        yield accuracy_row(bt.BayesianPLDA, splits, f"{task}, 1 example", simple)
        yield accuracy_row(bt.TreePriorClassifier, splits, f"{task}, 1 example", flat)

    posts = newsgroup_vectors()
    tree = {group: group.partition(".")[0] for group in posts["group"].unique()}
    splits = drawn(partial(datasets.split_classes, posts, "group", new=5), tree=tree)
    yield accuracy_row(bt.TreePriorClassifier, splits, "newsgroups, given tree, 1 example", flat)

    shifted = partial(datasets.split_domains, images, "digit", domain="collection", target="usps")
    splits = drawn(partial(shifted, n_target=100, stratify=True))
    yield accuracy_row(bt.BayesianPLDA, splits, "MNIST → USPS, 100 examples in all", simple)
    yield measure(
        partial(make, bt.BayesianPLDA),
        drawn(partial(leaves, n_examples=3)),
        task="leaves, same species or not, 3 examples",
        metric="AUC",
        higher_is_better=True,
        score=lambda model, split: pair_auc(split, split.X_test, model.log_likelihood_ratio),
        baselines={
            "chance": lambda split: 0.5,
            "cosine": lambda split: pair_auc(split, features(split)[1], cosine),
            "discriminant analysis and cosine": discriminant_cosine,
        },
    )

    zero_shot = {"chance": chance, "ridge": ridge, "nearest seen mean": nearest_seen_mean}
    segments = pd.DataFrame([{each: each in lit for each in "abcdefg"} for lit in SEGMENTS])
    for task, splits in [
        ("leaves", drawn(partial(leaves, n_examples=0, attributes=True))),
        ("USPS", drawn(partial(digits, n_examples=0), attributes=segments)),
    ]:
        for preset in (bt.DAP, bt.IAP):
            yield accuracy_row(preset, splits, f"{task}, no examples", zero_shot)
    splits = drawn(partial(leaves, attributes=True))
    yield accuracy_row(bt.AttributeClassifier, splits, "leaves, attributes and 1 example", simple)


def drawn(load: Callable[..., TransferSplit], **options: Any) -> list[TransferSplit]:
    splits = (load(random_state=seed) for seed in SEEDS)
    return [replace(split, options=split.options | options) for split in splits]


def make(kind: type, split: TransferSplit, **options: Any) -> Any:
    return kind(**split.arguments | options, random_state=0, progress=False)


def accuracy_row(kind: type, splits: list[TransferSplit], task: str, baselines: Any) -> Row:
    return measure(
        partial(make, kind),
        splits,
        task=task,
        metric="accuracy",
        higher_is_better=True,
        score=lambda model, split: model.score(split.X_test, split.y_test),
        baselines=baselines,
    )


def newsgroup_vectors() -> pd.DataFrame:
    posts = datasets.newsgroups_table().query("subset == 'train'").groupby("group").head(100)
    words = TfidfVectorizer(min_df=3, stop_words="english", sublinear_tf=True)
    vectors = TruncatedSVD(50, random_state=0).fit_transform(words.fit_transform(posts["text"]))
    return pd.DataFrame(normalize(vectors)).assign(group=posts["group"].to_numpy())


@cache
def features(split: TransferSplit) -> tuple[np.ndarray, np.ndarray]:
    X, X_test = (each.drop(columns=split.domain).to_numpy() for each in (split.X, split.X_test))
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test)


def accuracy(split: TransferSplit, scores: np.ndarray, classes: Any) -> float:
    among_targets = pd.DataFrame(scores, columns=classes)[split.y_test.unique()]
    return float(np.mean(among_targets.idxmax(axis=1).to_numpy() == split.y_test.to_numpy()))


def chance(split: TransferSplit) -> float:
    return 1 / split.y_test.nunique()


def class_means(split: TransferSplit, rows: Any = slice(None)) -> pd.DataFrame:
    return pd.DataFrame(features(split)[0][rows]).groupby(split.y.to_numpy()[rows]).mean()


def nearest_mean(split: TransferSplit) -> float:
    means = class_means(split, (split.X[split.domain] == split.target).to_numpy())
    return accuracy(split, -cdist(features(split)[1], means), means.index)


@cache
def pooled(split: TransferSplit) -> float:
    X, X_test = features(split)
    model = LogisticRegression(class_weight="balanced", max_iter=500).fit(X, split.y)
    return accuracy(split, model.decision_function(X_test), model.classes_)


@cache
def fitted_discriminant(split: TransferSplit) -> LinearDiscriminantAnalysis:
    n_classes = split.y.nunique()
    model = LinearDiscriminantAnalysis("eigen", "auto", priors=np.full(n_classes, 1 / n_classes))
    with warnings.catch_warnings(action="ignore"):  # It warns of each class with one example.
        return model.fit(features(split)[0], split.y)


def discriminant(split: TransferSplit) -> float:
    model = fitted_discriminant(split)
    return accuracy(split, model.decision_function(features(split)[1]), model.classes_)


def flat_softmax(split: TransferSplit) -> float:
    model = make(bt.TreePriorClassifier, split, tree=None, n_families=1).fit(split.X, split.y)
    return model.score(split.X_test, split.y_test)


def closest_row(split: TransferSplit, attributes: np.ndarray) -> float:
    table = split.options["attributes"].astype(float)
    return accuracy(split, -cdist(attributes, table), table.index)


def ridge(split: TransferSplit) -> float:
    (X, X_test), table = features(split), split.options["attributes"].astype(float)
    return closest_row(split, Ridge(len(X) / 10).fit(X, table.loc[split.y]).predict(X_test))


def nearest_seen_mean(split: TransferSplit) -> float:
    means = class_means(split)
    nearest = means.index[cdist(features(split)[1], means).argmin(axis=1)]
    return closest_row(split, split.options["attributes"].loc[nearest].to_numpy(dtype=float))


def pair_auc(split: TransferSplit, vectors: Any, compare: Callable[[Any, Any], Any]) -> float:
    order = np.random.default_rng(0).permutation(len(vectors))
    partner, y = np.roll(order, 1), split.y_test.to_numpy()
    scores = compare(vectors.take(order, axis=0), vectors.take(partner, axis=0))
    return float(roc_auc_score(y[order] == y[partner], scores))


def cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sum(normalize(first) * normalize(second), axis=1)


def discriminant_cosine(split: TransferSplit) -> float:
    return pair_auc(split, fitted_discriminant(split).transform(features(split)[1]), cosine)
