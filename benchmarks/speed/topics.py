"""LDA and the HDP against tomotopy, scikit-learn and gensim.

The corpus is 20 Newsgroups without headers, signatures and quotations, with 10,000 words. A tenth
of the tokens are held out, and scored by each tool's weights for the training documents and its
topics. LDA has alpha = 0.1 and eta = 0.01 everywhere. A peer's time runs from the count matrix to
the end of training. Ours is that of one `fit_transform` with the fewest sweeps, on a ladder, that
reach the peer's perplexity; it includes building the model, drawing and diagnosing, in a process
that has already fitted a small corpus. The start-up rows time a new process, imports included.

tomotopy's averaged predictions are the mean over ten states, five iterations apart, that end at
iteration 200. scikit-learn and gensim make five online passes, with 20 topics only.
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.speed.harness import Comparison, isolated, peak_megabytes

ALPHA, ETA = 0.1, 0.01
LADDER = (4, 6, 8, 10, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40, 50, 60, 80, 110, 150, 200)
PASSES = 5

type Corpus = tuple[sparse.csr_matrix, sparse.coo_matrix]
# Seconds, and the perplexity reached in them.
type Mark = tuple[float, float]


def run(cores: int, seeds: int) -> list[Comparison]:
    corpus = isolated(newsgroups, cores=cores)
    rows = pd.DataFrame([row for seed in range(seeds) for row in _rows(corpus, cores, seed)])
    medians = rows.groupby(["work", "peer", "measure"], sort=False, as_index=False).median()
    medians["ratio"] = medians["theirs"] / medians["ours"]
    records = medians.astype(object).where(medians.notna(), None).to_dict("records")
    return [Comparison(**record) for record in records]


def _rows(corpus: Corpus, cores: int, seed: int) -> Iterator[dict[str, Any]]:
    for n_topics in (20, 100, None):
        work = f"LDA, {n_topics} topics" if n_topics else "HDP"
        arguments = (corpus, n_topics, cores, seed)
        marks, their_memory = isolated(tomotopy_marks, *arguments, cores=cores)
        races = [("tomotopy", "at 200 iterations", 20 if n_topics else 30, marks[0], their_memory)]
        if n_topics:
            races.append(("tomotopy", "with averaged predictions", 10, marks[1], their_memory))
        for peer, job in {"scikit-learn": sklearn_mark, "gensim": gensim_mark}.items():
            if n_topics == 20:
                races.append(
                    (peer, f"after {PASSES} passes", None, *isolated(job, *arguments, cores=cores))
                )
        goals = [mark[1] for *_, mark, _ in races]
        times, default, memory = isolated(our_marks, corpus, n_topics, goals, seed, cores=cores)
        for (peer, when, goal, mark, theirs), ours in zip(races, times, strict=True):
            measure = f"seconds to its perplexity {when}"
            yield _row(work, peer, measure, ours, mark[0], goal, memory, theirs)
        if n_topics:
            measure = "perplexity of our default fit, and at its 1,000 iterations"
            yield _row(work, "tomotopy", measure, default[1], marks[2][1], 1)
            yield _row(work, "tomotopy", "seconds for those two fits", default[0], marks[2][0])
        if n_topics == 20:
            for cache in ("cold", "warm"):
                ours = isolated(first_fit, corpus, seed, cores=cores, cold=cache == "cold")
                measure = (
                    f"seconds for a new process's default fit ({cache} cache), and 200 iterations"
                )
                yield _row(work, "tomotopy", measure, ours, marks[0][0])


def _row(*values: Any) -> dict[str, Any]:
    names = ("work", "peer", "measure", "ours", "theirs", "goal", "our_memory", "their_memory")
    return {
        name: np.nan if value is None else value for name, value in zip(names, values, strict=False)
    }


def newsgroups() -> Corpus:
    from sklearn.feature_extraction.text import CountVectorizer

    from bayes_transfer.datasets import newsgroups_table

    counter = CountVectorizer(
        stop_words="english", max_features=10_000, token_pattern=r"\b[a-z]{3,}\b"
    )
    counts = sparse.csr_matrix(counter.fit_transform(newsgroups_table()["text"]))
    held_out = counts.copy()
    held_out.data = np.random.default_rng(0).binomial(counts.data, 0.1)
    train = counts - held_out
    rows, words = train.getnnz(axis=1) > 0, train.getnnz(axis=0) > 0
    held_out.eliminate_zeros()
    return train[rows][:, words].sorted_indices(), held_out[rows][:, words].tocoo()


def probabilities(corpus: Corpus, theta: np.ndarray, phi: np.ndarray) -> np.ndarray:
    held_out = corpus[1]
    return sum(theta[held_out.row, k] * phi[k, held_out.col] for k in range(len(phi)))


def perplexity(corpus: Corpus, of_cells: np.ndarray) -> float:
    return float(np.exp(-np.average(np.log(of_cells), weights=corpus[1].data)))


def our_marks(
    corpus: Corpus, n_topics: int | None, goals: list[float], seed: int
) -> tuple[list[float], Mark, float]:
    """Seconds to each goal, the default fit's mark, and that fit's peak memory."""
    import bayes_transfer as bt

    warnings.simplefilter("ignore", bt.InferenceWarning)
    model = bt.LDAFeatures(n_topics=n_topics, alpha=ALPHA, eta=ETA) if n_topics else bt.HDP()

    def timed(inference: Any, counts: sparse.csr_matrix = corpus[0]) -> tuple[float, Any, Any]:
        start = time.perf_counter()
        fresh = type(model)(**model.get_params() | {"inference": inference, "random_state": seed})
        theta = fresh.fit_transform(counts)
        return time.perf_counter() - start, theta, fresh.components_

    timed(bt.CVB(sweeps=3, draws=1), corpus[0][:50, :500])
    baseline = peak_megabytes()
    seconds, *fit = timed("auto")
    memory = peak_megabytes() - baseline
    default = seconds, perplexity(corpus, probabilities(corpus, *fit))
    times = np.full(len(goals), np.inf)
    for sweeps in LADDER:
        seconds, *fit = timed(bt.CVB(sweeps=sweeps))
        reached = perplexity(corpus, probabilities(corpus, *fit)) <= np.array(goals)
        times[reached & np.isinf(times)] = seconds
        if np.isfinite(times).all():
            break
    return times.tolist(), default, memory


def first_fit(corpus: Corpus, seed: int) -> float:
    start = time.perf_counter()
    import bayes_transfer as bt

    bt.LDAFeatures(n_topics=20, random_state=seed).fit_transform(corpus[0])
    return time.perf_counter() - start


def tomotopy_marks(
    corpus: Corpus, n_topics: int | None, cores: int, seed: int
) -> tuple[list[Mark], float]:
    """Its marks at 200 iterations and, for LDA, averaged and at 1,000; and its peak memory."""
    import tomotopy

    warnings.simplefilter("ignore", RuntimeWarning)
    counts, baseline, start = corpus[0], peak_megabytes(), time.perf_counter()
    if n_topics:
        model = tomotopy.LDAModel(k=n_topics, alpha=ALPHA, eta=ETA, seed=seed)
        model.optim_interval = 0
    else:
        model = tomotopy.HDPModel(initial_k=50, seed=seed)
    words = np.arange(counts.shape[1]).astype(str).astype(object)
    for cells in map(slice, counts.indptr, counts.indptr[1:]):
        model.add_doc(words[counts.indices[cells]].repeat(counts.data[cells]).tolist())
    seconds = time.perf_counter() - start

    def train(iterations: int) -> None:
        nonlocal seconds
        start = time.perf_counter()
        model.train(iterations, workers=cores)
        seconds += time.perf_counter() - start

    def predictions() -> np.ndarray:
        live = [k for k in range(model.k) if n_topics or model.is_live_topic(k)]
        theta = np.array([document.get_topic_dist() for document in model.docs])[:, live]
        phi = np.array([model.get_topic_word_dist(k) for k in live])
        order = np.argsort(np.array(list(model.used_vocabs), dtype=int))
        if not n_topics:
            # Its HDP leaves the prior out of a document's weights, which would score far worse.
            lengths, sizes = counts.sum(axis=1).A, model.get_count_by_topics()[live]
            theta = theta * lengths + max(model.alpha, 1) * sizes / sizes.sum()
        return probabilities(corpus, theta / theta.sum(axis=1, keepdims=True), phi[:, order])

    train(150)
    memory, states = peak_megabytes() - baseline, []
    for _ in range(10 if n_topics else 1):
        train(5 if n_topics else 50)
        states.append(predictions())
    marks = [(seconds, perplexity(corpus, each)) for each in (states[-1], np.mean(states, axis=0))]
    if n_topics:
        train(800)
        marks.append((seconds, perplexity(corpus, predictions())))
    return marks, memory


def sklearn_mark(corpus: Corpus, n_topics: int, cores: int, seed: int) -> tuple[Mark, float]:
    from sklearn.decomposition import LatentDirichletAllocation

    baseline, start = peak_megabytes(), time.perf_counter()
    model = LatentDirichletAllocation(
        n_topics,
        doc_topic_prior=ALPHA,
        topic_word_prior=ETA,
        learning_method="online",
        batch_size=2000,
        max_iter=PASSES,
        n_jobs=cores,
        random_state=seed,
    )
    theta = model.fit_transform(corpus[0])
    seconds, memory = time.perf_counter() - start, peak_megabytes() - baseline
    phi = model.components_ / model.components_.sum(axis=1, keepdims=True)
    return (seconds, perplexity(corpus, probabilities(corpus, theta, phi))), memory


def gensim_mark(corpus: Corpus, n_topics: int, cores: int, seed: int) -> tuple[Mark, float]:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    baseline, start = peak_megabytes(), time.perf_counter()
    documents = list(Sparse2Corpus(corpus[0], documents_columns=False))
    # Its multicore class keeps one core for itself, so on two it has one worker, as this has.
    model = LdaModel(
        documents, n_topics, alpha=ALPHA, eta=ETA, passes=PASSES, eval_every=None, random_state=seed
    )
    weights = model.inference(documents)[0]
    seconds, memory = time.perf_counter() - start, peak_megabytes() - baseline
    theta = weights / weights.sum(axis=1, keepdims=True)
    return (seconds, perplexity(corpus, probabilities(corpus, theta, model.get_topics()))), memory


if __name__ == "__main__":
    print(pd.DataFrame(run(cores=1, seeds=1)).round(2).to_string())
