"""The cost of a cvb sweep of each model, beside one of LDA with as many topics and nonzeros.

A model of text gets the counts of 20 Newsgroups (see `topics`), with domains, labels and side
information drawn from its simulator. Those that need more get the data in `LOADERS`. Numbers of
topics are the defaults. LDA gets the counts of the model's admixtures, stacked, and their mean
number of effective topics: the terms in a token's probability, which for a path admixture are
paths × levels. It has one table of topics, even where the model has one for each domain.

A time is the processor time per sweep in the fastest of five cycles of three, after twelve sweeps.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.estimators.text.lda import lda
from bayes_transfer.inference.cvb.sweeps import REFRESH_EVERY, Sweeper
from benchmarks.speed.harness import Comparison, isolated
from benchmarks.speed.topics import newsgroups


def newsgroup_tree(random_state: int) -> bt.TransferSplit:
    """Earlier posts at their places in the newsgroups' tree, and later ones to be placed."""
    posts = bt.datasets.newsgroups_table()
    tree = {group: group.partition(".")[0] for group in posts["group"]}
    X, y = posts[["subset", "text"]], posts["group"].where(posts["subset"] == "train")
    options = {"text": "text", "max_words": 10_000, "tree": tree}
    return bt.TransferSplit(X, y, X[:0], y[:0], "subset", "test", "20 Newsgroups", options=options)


LOADERS: dict[str, Callable[..., bt.TransferSplit]] = {
    "ComSoc": bt.datasets.fetch_movielens_networks,
    "CrossDomainTopicLearning": lambda **_: bt.datasets.fetch_newsgroup_replies(),
    "PCLF": bt.datasets.fetch_movielens,
    "PolylingualTreeLDA": bt.datasets.fetch_parallel_ud,
    "RatingPatternModel": bt.datasets.fetch_movielens,
    "TransferHLDA": newsgroup_tree,
}
WARM_UP, CYCLES = 12, 5


def run(cores: int, seeds: int) -> list[Comparison]:
    """A sweep's work depends on neither cores nor seed, so it is timed once, on one core."""
    return isolated(comparisons, cores=1) if cores == 1 else []


def comparisons(names: Sequence[str] = ()) -> list[Comparison]:
    warnings.simplefilter("ignore", bt.InferenceWarning)
    rows = []
    for name, sweeper, n_words in sweepers(newsgroups()[0], names):
        counts, n_topics = like_lda(sweeper, n_words)
        plain = lda(counts, range(counts.shape[1]), n_topics, alpha=0.3, eta=0.1)
        ours = milliseconds(sweeper)
        theirs = milliseconds(Sweeper(plain, {}, np.random.default_rng(0)))
        peer = f"LDA, {n_topics} topics, {counts.nnz:,} nonzeros"
        rows.append(Comparison(name, peer, "ms a sweep", ours, theirs, theirs / ours, goal=0.5))
    return rows


def sweepers(counts: sparse.csr_matrix, names: Sequence[str]) -> Iterator[tuple[str, Sweeper, int]]:
    """Each cvb model that has an admixture, ready to sweep, and its number of words if any."""
    for name in names or bt.catalogue().index:
        kind, rng = getattr(bt, name), np.random.default_rng(0)
        if "cvb" not in kind.engines or (kind.data_kind != "text" and name not in LOADERS):
            continue
        split = LOADERS[name](random_state=0) if name in LOADERS else kind.simulate(random_state=0)
        options = {key: value for key, value in split.arguments.items() if key[:2] != "n_"}
        data: tuple[Any, ...] = (split.X, split.y, None)
        if name not in LOADERS:
            rows = np.arange(counts.shape[0]) * len(split.X) // counts.shape[0]
            y = None if split.y is None else split.y.to_numpy()[rows]
            data = (counts, y, split.X[split.domain].to_numpy()[rows])
        estimator, encoded = kind(**options, random_state=0)._encoded_copy(*data)
        model, start = estimator._model_for(encoded), estimator._structure(encoded).start
        sweeper = Sweeper(model, start(rng) if start else {}, rng)
        yield name, sweeper, len(model.coords.get("word") or ())


def like_lda(sweeper: Sweeper, n_words: int) -> tuple[sparse.csr_matrix, int]:
    """The counts of a model's admixtures as one matrix, and the mean terms in a token's sum."""
    matrices = [each.counts for each in sweeper.likelihood.passes]
    width = n_words or max(each.shape[1] for each in matrices)
    parts = [
        sparse.csr_matrix((each.data, each.indices % width, each.indptr), (each.shape[0], width))
        for each in matrices
    ]
    terms = [each.n_terms for each in sweeper.likelihood.passes]
    mean = np.average(terms, weights=[each.nnz for each in matrices])
    return sparse.vstack(parts, format="csr"), max(2, round(mean))


def milliseconds(sweeper: Sweeper) -> float:
    def seconds(n_sweeps: int) -> float:
        start = time.process_time()
        for _ in range(n_sweeps):
            sweeper.sweep()
        return time.process_time() - start

    seconds(WARM_UP)
    return 1000 * min(seconds(REFRESH_EVERY) for _ in range(CYCLES)) / REFRESH_EVERY


if __name__ == "__main__":
    print(pd.DataFrame(run(cores=1, seeds=1)).dropna(axis=1).round(2).to_string())
