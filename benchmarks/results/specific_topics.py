"""Each task has three random splits, and standard errors are over them. Every model sees counts of
the same 5,000 words. Perplexity is that of each half of a held-out target document, given the
other half. Each LDA baseline has 20 topics, and the best on those documents of three priors.

- **Long → short**: 2,000 IMDb reviews, and 1,000 Rotten Tomatoes sentences.
- **Eras**: State of the Union paragraphs of 1861-1912 and 1946-1980, and 500 from 1981 on.
- **Newsgroups**: the rec and talk posts of half A, and 300 of half B.
- **Planted** (simulated, five seeds): 10 shared topics and 3 for each of two domains, so that
  two of each domain's five are surplus; 200 documents of 40 tokens in each, over 800 words.

Duplication is the cosine between a specific topic and the nearest other topic. Coherence is the
NPMI of a specific topic's ten top words in the training text. Both are means over those topics.
Defaults were chosen on comp and sci posts, the era 1913-1945, Amazon reviews and a smaller sample
of the long → short task, which alone is not fresh.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import bayes_transfer as bt
from benchmarks.results.harness import Row, measure
from benchmarks.results.perplexity import as_counts, perplexity, perplexity_row

TITLE = "Shared and specific topics"
TASKS: dict[str, Callable[..., bt.TransferSplit]] = {
    "long → short": partial(bt.datasets.load_reviews, n_target=1000),
    "eras": partial(
        bt.datasets.load_address_eras, "1981-", 500, sources=["1861-1912", "1946-1980"]
    ),
    "newsgroups": partial(bt.datasets.fetch_newsgroups, "B", 300),
}
MODELS = (
    *(bt.LDAFeatures, bt.JointMixtureModel, bt.DualLDA, bt.CrossCollectionMixture),
    *(bt.TauLDA, bt.LifelongLDA, bt.DistinctTopicModel),
)


def unfitted(kind: type, split: bt.TransferSplit) -> Any:
    return kind(**split.arguments, random_state=0)


def duplication(model: Any, split: bt.TransferSplit) -> float:
    return model.topic_summary()["similarity"].iloc[model.n_topics :].mean()


def coherence(model: Any, split: bt.TransferSplit) -> float:
    return model.coherence().iloc[model.n_topics :].mean()


@cache
def joint_mixture(split: bt.TransferSplit) -> Any:
    return unfitted(bt.JointMixtureModel, split).fit(split.X)


def against_joint_mixture(task: str, splits: list[bt.TransferSplit]) -> Iterator[Row]:
    for score in (duplication, perplexity, coherence):
        yield measure(
            partial(unfitted, bt.DistinctTopicModel),
            map(as_counts, splits),
            task=task,
            metric=score.__name__,
            higher_is_better=score is coherence,
            score=score,
            baselines={"`JointMixtureModel`": lambda s, score=score: score(joint_mixture(s), s)},
        )


def rows() -> Iterator[Row]:
    splits = {task: [load(random_state=seed) for seed in range(3)] for task, load in TASKS.items()}
    for task, each in splits.items():
        for kind in MODELS:
            yield perplexity_row(partial(unfitted, kind), each, task=task)
    yield perplexity_row(partial(unfitted, bt.SwitchedLDA), splits["newsgroups"], task="newsgroups")
    plant = partial(
        bt.DistinctTopicModel.simulate, n_topics=10, n_specific=3, n_documents=200, n_words=800
    )
    splits["planted (simulated)"] = [plant(random_state=seed) for seed in range(5)]
    for task, each in splits.items():
        yield from against_joint_mixture(task, each)
