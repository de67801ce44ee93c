"""Each row has one random split, with standard errors over its held-out sentences by the delta
method. The defaults were chosen on other targets: weblogs, answers, AI and Reagan.

Taggers have 100 of the target's sentences. "Target-only" and "pooled" are `HierarchicalCRF` with
one domain. CRFsuite has the same features, an L2 penalty of 0.1 and 60 iterations of L-BFGS. Only
the hierarchical model is told which tags each CrossNER subject uses. F1 counts exact entities.

Language models have 300 of the target's sentences and share one vocabulary. The baselines are
interpolated Kneser-Ney trigram models with the discounts n₁ / (n₁ + 2 n₂). They keep every n-gram,
as `DoublyHierarchicalLM` does only with `min_count=1`.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pycrfsuite

import bayes_transfer as bt
from bayes_transfer.estimators.sequences.features import Featuriser
from bayes_transfer.estimators.sequences.sentences import read_tokens
from benchmarks.results.harness import Row, measure

TITLE = "Sequences"

type Tags = Sequence[Sequence[str]]


def rows() -> Iterator[Row]:
    data = bt.datasets
    every = {
        "target-only": partial(_one_domain, pooled=False),
        "pooled": partial(_one_domain, pooled=True),
        "CRFsuite target-only": partial(_crfsuite, pooled=False),
        "CRFsuite pooled": partial(_crfsuite, pooled=True),
    }
    # Pooled, the five subjects have 79 tags, over which CRFsuite takes many minutes.
    unpooled = {name: each for name, each in every.items() if "pooled" not in name}
    email = data.fetch_ud_english("email", 100, random_state=0)
    science = data.fetch_crossner("science", 100, source="politics", random_state=0)
    music = data.fetch_crossner("music", 100, source=None, random_state=0)
    yield _tagging(email, "UD English, four genres → email", "accuracy", _accuracy, every)
    yield _tagging(science, "CrossNER, politics → science", "F1", _f1, every)
    yield _tagging(music, "CrossNER, four subjects → music", "F1", _f1, unpooled)
    for task, split in {
        "Eleven presidents → Obama": data.load_presidents("Barack Obama", 300, random_state=0),
        "UD English, four genres → reviews": data.fetch_ud_english(
            "reviews", 300, tags=False, random_state=0
        ),
    }.items():
        yield from (_language(split, task, min_count) for min_count in (2, 1))


def _ratio(above: Any, below: Any) -> np.ndarray:
    """A number for each row, whose mean and its standard error are those of Σ above / Σ below."""
    ratio = np.sum(above) / np.sum(below)
    return ratio + (np.asarray(above) - ratio * np.asarray(below)) / np.mean(below)


def _tagging(
    split: bt.TransferSplit,
    task: str,
    metric: str,
    compare: Callable[[Tags, Tags], np.ndarray],
    taggers: dict[str, Any],
) -> Row:
    truth = split.y_test.str.split()
    return measure(
        lambda split: bt.HierarchicalCRF(**split.arguments, random_state=0),
        [split],
        task=task,
        metric=metric,
        higher_is_better=True,
        score=lambda model, split: compare(model.predict(split.X_test), truth),
        baselines={
            name: lambda split, tag=tag: compare(tag(split), truth) for name, tag in taggers.items()
        },
    )


def _accuracy(predicted: Tags, truth: Tags) -> np.ndarray:
    right = [np.equal(*pair).sum() for pair in zip(predicted, truth, strict=True)]
    return _ratio(right, [*map(len, truth)])


def _f1(predicted: Tags, truth: Tags) -> np.ndarray:
    pairs = list(zip(map(_entities, predicted), map(_entities, truth), strict=True))
    return _ratio([2 * len(a & b) for a, b in pairs], [len(a) + len(b) for a, b in pairs])


def _entities(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    starts = [at for at, tag in enumerate(tags) if not at or tag != f"I-{tags[at - 1][2:]}"]
    spans = zip(starts, [*starts[1:], len(tags)], strict=True)
    return {(first, last, tags[first][2:]) for first, last in spans if tags[first] != "O"}


def _used(split: bt.TransferSplit, pooled: bool) -> pd.Series:
    return (split.X[split.domain] == split.target) | pooled


def _one_domain(split: bt.TransferSplit, pooled: bool) -> Tags:
    used = _used(split, pooled)
    model = bt.HierarchicalCRF(random_state=0).fit(split.X["tokens"][used], split.y[used])
    return model.predict(split.X_test["tokens"])


def _crfsuite(split: bt.TransferSplit, pooled: bool) -> Tags:
    def features(X: pd.DataFrame) -> list[Any]:
        tokens = read_tokens(X, "tokens")
        names, values = Featuriser.of(None, (), None)(X, tokens)
        by_token = names.to_numpy()[values.indices].reshape(len(tokens.values), -1)
        return [each.tolist() for each in tokens.split(by_token)]

    used, trainer = _used(split, pooled), pycrfsuite.Trainer(verbose=False)
    trainer.set_params({"c2": 0.1, "max_iterations": 60, "feature.possible_transitions": True})
    for sentence, tags in zip(features(split.X[used]), split.y[used], strict=True):
        trainer.append(sentence, tags.split())
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        tagger = pycrfsuite.Tagger()
        tagger.open(f"{folder}/model")
        return [tagger.tag(sentence) for sentence in features(split.X_test)]


def _language(split: bt.TransferSplit, task: str, min_count: int) -> Row:
    return measure(
        lambda split: bt.DoublyHierarchicalLM(
            **split.arguments, min_count=min_count, vocabulary=_vocabulary(split), random_state=0
        ),
        [split],
        task=task,
        metric="perplexity",
        higher_is_better=False,
        score=lambda model, split: _perplexity(model.log_density(split.X_test), split),
        baselines={
            "target-only Kneser-Ney": partial(_kneser_ney, pooled=False),
            "pooled Kneser-Ney": partial(_kneser_ney, pooled=True),
        },
        variant="" if min_count == 2 else f"`min_count={min_count}`",
    )


def _perplexity(log_density: Any, split: bt.TransferSplit) -> np.ndarray:
    loss = _ratio(np.negative(log_density), split.X_test["tokens"].str.split().str.len() + 1)
    return np.exp(loss.mean()) * (1 + loss - loss.mean())


@cache
def _vocabulary(split: bt.TransferSplit) -> set[str]:
    uses = Counter(word for text in split.X["tokens"] for word in set(text.split()))
    return {word for word, count in uses.items() if count > 1}


@cache
def _kneser_ney(split: bt.TransferSplit, pooled: bool) -> np.ndarray:
    known = _vocabulary(split)

    def trigrams(text: str) -> Iterator[tuple[str, ...]]:
        words = [
            "<s>",
            "<s>",
            *(each if each in known else "<unk>" for each in text.split()),
            "</s>",
        ]
        return zip(words, words[1:], words[2:], strict=False)

    counts = Counter(
        gram for text in split.X["tokens"][_used(split, pooled)] for gram in trigrams(text)
    )
    tables: list[Any] = []
    for _ in range(3):
        seen = Counter(counts.values())
        totals, types = (
            Counter(gram[:-1] for gram in counts.elements()),
            Counter(gram[:-1] for gram in counts),
        )
        tables.insert(0, (counts, totals, types, seen[1] / (seen[1] + 2 * seen[2])))
        counts = Counter(gram[1:] for gram in counts)

    def log_probability(trigram: tuple[str, ...]) -> float:
        p = 1 / (len(known) + 2)
        for length, (counts, totals, types, discount) in enumerate(tables, start=1):
            gram = trigram[-length:]
            if total := totals[gram[:-1]]:
                p = (max(counts[gram] - discount, 0) + discount * types[gram[:-1]] * p) / total
        return np.log(p)

    return _perplexity(
        [sum(map(log_probability, trigrams(text))) for text in split.X_test["tokens"]], split
    )
