"""The topic models' figures on real text: python -m benchmarks.quality.topics [bridge|labels|hdp]

Every model has its default settings. The baselines use the model's vocabulary.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB

import bayes_transfer as bt
from bayes_transfer.estimators.vocabulary import Vocabulary

GRID = (10, 20, 50, 100, 200)
SELF_TRAINING_ROUNDS = 10


def tasks(every: int = 1, **splitting: Any) -> Iterator[tuple[str, bt.TransferSplit]]:
    for task in bt.datasets.NEWSGROUP_TASKS[::every]:
        yield "newsgroups", bt.datasets.fetch_newsgroups(**task, **splitting, random_state=0)
    for task in bt.datasets.AMAZON_TASKS[::every]:
        yield "amazon", bt.datasets.fetch_amazon_reviews(**task, **splitting, random_state=0)


def encoded(split: bt.TransferSplit) -> tuple[Any, Any, np.ndarray]:
    """Training counts, test counts, and whether each training row is the target's."""
    vocabulary, counts = Vocabulary.learn(split.X, "text")
    return (
        counts,
        vocabulary.read(split.X_test)[0],
        (split.X[split.domain] == split.target).to_numpy(),
    )


def bridge() -> None:
    """No target labels: the target's documents are in the fit, unlabelled, and are then scored."""
    rows = []
    for data, split in tasks():
        counts, test, target = encoded(split)
        y, truth = split.y.to_numpy(dtype=object), split.y_test.to_numpy(dtype=object)
        # Words that the source lacks would only bias its classifier towards the smaller class.
        known = counts[:, counts[~target].getnnz(axis=0) > 0]
        guesses = MultinomialNB().fit(known[~target], y[~target]).predict(known[target])
        row = {"data": data, "naive Bayes": np.mean(guesses == truth)}
        damped = known.log1p() / np.log(2)
        baseline = MultinomialNB().fit(damped[~target], y[~target])
        row["naive Bayes, damped"] = baseline.score(damped[target], truth)
        for _ in range(SELF_TRAINING_ROUNDS):
            labels = y.copy()
            labels[target] = guesses
            guesses = MultinomialNB().fit(counts, labels).predict(counts[target])
        row["self-trained"] = np.mean(guesses == truth)
        for name, model in {
            "unchecked": bt.TopicBridgedLDA(check_bridge=False),
            "PLSA": bt.TopicBridgedPLSA(),
            "LDA": bt.TopicBridgedLDA(),
        }.items():
            model.set_params(target=True, random_state=0).fit(counts, y, domains=target)
            row[name] = model.score(test, truth)
        proba = model.predict_proba(test)
        row["LDA - naive Bayes"] = row["LDA"] - row["naive Bayes"]
        row["confidence"], row["log loss"] = proba.max(axis=1).mean(), log_loss(truth, proba)
        rows.append(row | {"kept": model.bridge_check_.kept, "ok": model.diagnostics().ok})
    table = pd.DataFrame(rows).groupby("data")
    print(table.agg(["mean", "sem", "min"]).T.astype(float).round(3).to_string())
    errors = 1 - table[["LDA", "naive Bayes"]].mean()
    print(
        "Share of errors removed:", (1 - errors["LDA"] / errors["naive Bayes"]).round(3).to_dict()
    )


def labels() -> None:
    """Log loss with 32 target labels, for the real source and for one with swapped classes."""
    rows = []
    for data, split in tasks(every=3, n_target=32, stratify=True, unlabelled=True):
        counts, test, target = encoded(split)
        classes = split.y.dropna().unique()
        swapped = split.y.where(target, split.y.map(dict(zip(classes, classes[::-1], strict=True))))
        sources = {"real": split.y, "swapped": swapped, "none": split.y.where(target)}
        for source, y in sources.items():
            model = bt.TopicBridgedLDA(target=True, random_state=0)
            report = model.fit(counts, y.to_numpy(dtype=object), domains=target).transfer_report()
            rows.append(
                {
                    "data": data,
                    "source": source,
                    "log loss": -model.log_density(test, split.y_test.to_numpy()).mean(),
                    "borrow": report.verdict == "borrow",
                    "do not borrow": report.verdict == "do not borrow",
                    "gain": report.gain,
                }
            )
    print(pd.DataFrame(rows).groupby(["data", "source"]).agg(["mean", "sem"]).round(3).to_string())


def hdp() -> None:
    """Perplexity of held-out documents, and the topics found where five were planted."""
    posts = bt.datasets.newsgroups_table()
    speeches = bt.datasets.load_state_of_the_union(None, 0.8, since=1900, random_state=0)
    corpora = {
        "newsgroups": [posts[posts["subset"] == part] for part in ("train", "test")],
        "addresses": [speeches.X, speeches.X_test],
    }
    for name, (train, test) in corpora.items():
        vocabulary, counts = Vocabulary.learn(train, "text", max_words=10_000)
        held_out = vocabulary.read(test)[0]
        models = {f"LDA {size}": bt.LDAFeatures(n_topics=size) for size in GRID} | {"HDP": bt.HDP()}
        for label, model in models.items():
            model.set_params(random_state=0).fit(counts)
            found = f"{len(model.components_)} topics, ok={model.diagnostics().ok}"
            print(f"{name}, {label}: perplexity {model.perplexity(held_out):.0f}, {found}")
    for cap in (15, 30, 100):
        found = [
            bt.HDP(n_topics=cap, random_state=seed).fit(bt.HDP.simulate(1, seed).X).n_active_topics_
            for seed in range(100, 120)
        ]
        print(f"Cap {cap}, fits by topics found:", pd.Series(found).value_counts().to_dict())


if __name__ == "__main__":
    warnings.simplefilter("ignore", bt.InferenceWarning)
    for part in (bridge, labels, hdp):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
