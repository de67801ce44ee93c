"""The topic models' figures on real text: python -m benchmarks.quality.topics [bridge|labels|hdp]

Every model has its default settings.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import bayes_transfer as bt
from bayes_transfer.estimators.vocabulary import Vocabulary

GRID = (10, 20, 50, 100, 200)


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
    """No target labels: how often the bridge is kept, and how sure its predictions are."""
    rows = []
    for data, split in tasks():
        model = bt.TopicBridgedLDA(**split.arguments, random_state=0).fit(split.X, split.y)
        confidence = model.predict_proba(split.X_test).max(axis=1).mean()
        rows.append({"data": data, "kept": model.bridge_check_.kept, "confidence": confidence})
    print(pd.DataFrame(rows).groupby("data").mean().round(3).to_string())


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
