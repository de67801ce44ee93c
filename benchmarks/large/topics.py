"""LDA with 100 topics on a million documents, from counts and from raw strings.

The corpus has 50,000 words, whose overall frequencies follow Zipf's law. Planted topics are
Dirichlet around those frequencies with a total concentration of 500, so they share common words.
The ten domains have Zipf sizes and their own weights of the topics, of which the largest is about
ten times the smallest. Documents mix a few topics, and their lengths are log-normal with a median
of 60 tokens and a mean of 100. The strings spell each word in 3 to 10 letters.

Each fit is `bt.LDAFeatures(n_topics=100)` with its defaults, which keep 20,000 words of raw text.
Fitted topics are paired one to one with planted ones, and a pair's overlap is the probability that
its two share; a planted topic overlaps the nearest other by about a third. `transform` and
`perplexity` then run on the whole corpus. Each form of input has a process of its own on two
cores. Memory is that process's peak during the call, with the input and the imports.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse

import bayes_transfer as bt
from bayes_transfer.estimators.text.corpus import draw_words
from benchmarks.speed.harness import isolated, peak_megabytes, reset_peak

N_DOCUMENTS, N_WORDS, N_TOPICS, N_DOMAINS = 1_000_000, 50_000, 100, 10
_AT_ONCE = 20_000


def run(scale: float) -> list[dict[str, Any]]:
    n_documents = round(scale * N_DOCUMENTS)
    return [row for raw in (False, True) for row in isolated(measure, n_documents, raw, cores=2)]


def measure(n_documents: int, raw: bool, inference: Any = "auto") -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    topics, words = planted_topics(rng), spellings(rng)
    domains, blocks = documents(topics, n_documents, rng)
    if raw:
        X = pd.DataFrame({"text": pd.concat(as_text(each, words) for each in blocks)})
    else:
        X = sparse.vstack(list(blocks), format="csr")
    model = bt.LDAFeatures(
        n_topics=N_TOPICS, text="text" if raw else None, inference=inference, random_state=0
    )

    def row(call: Callable[..., Any], describe: Callable[[Any], str]) -> dict[str, Any]:
        reset_peak()
        start = time.perf_counter()
        answer = call(X, domains=domains)
        seconds, memory = time.perf_counter() - start, peak_megabytes()
        work = f"LDA {call.__name__}, {n_documents:,} documents as {'text' if raw else 'counts'}"
        return {"work": work, "seconds": seconds, "MB": memory, "quality": describe(answer)}

    def recovery(_: Any) -> str:
        kept = words.get_indexer(model.vocabulary_) if raw else model.vocabulary_
        shared = overlaps(topics[:, kept], model.components_)
        return (
            f"{'converged' if model.diagnostics().ok else 'NOT converged'}; "
            f"overlap over 0.5 for {(shared > 0.5).sum()} topics, over 0.8 for "
            f"{(shared > 0.8).sum()}, median {np.median(shared):.2f}"
        )

    return [
        row(model.fit, recovery),
        row(model.transform, lambda weights: f"the output is {weights.nbytes / 2**20:,.0f} MB"),
        row(model.perplexity, lambda perplexity: f"perplexity {perplexity:,.0f}"),
    ]


def planted_topics(rng: np.random.Generator) -> np.ndarray:
    frequencies = 1 / np.arange(3.0, N_WORDS + 3)
    return rng.dirichlet(500 * frequencies / frequencies.sum(), N_TOPICS)


def documents(
    topics: np.ndarray, n_documents: int, rng: np.random.Generator
) -> tuple[np.ndarray, Iterator[sparse.csr_matrix]]:
    """Each document's domain, and their counts in blocks."""
    sizes = 1 / np.arange(1.0, N_DOMAINS + 1)
    domains = rng.choice(N_DOMAINS, n_documents, p=sizes / sizes.sum())
    popularity = 1 / np.arange(10.0, N_TOPICS + 10)
    weights = rng.dirichlet(200 * popularity / popularity.sum(), N_DOMAINS)

    def block(domain: np.ndarray) -> sparse.csr_matrix:
        theta = rng.gamma(3 * weights[domain]) + 1e-12
        lengths = np.ceil(rng.lognormal(np.log(60), 1, len(domain))).astype(int)
        rows = np.repeat(np.arange(len(domain)), lengths)
        cells = (np.ones(len(rows), np.int64), (rows, draw_words(theta, topics, rows, rng)))
        return sparse.csr_matrix(cells, (len(domain), N_WORDS))

    return domains, map(block, np.split(domains, range(_AT_ONCE, n_documents, _AT_ONCE)))


def spellings(rng: np.random.Generator) -> pd.Index:
    letters = rng.choice(list("bcdfgjklmnpqrstvxz"), (2 * N_WORDS, 10))
    lengths = rng.integers(3, 11, len(letters))
    words = ["".join(each[:n]) for each, n in zip(letters, lengths, strict=True)]
    return pd.Index(words, dtype=object).unique()[:N_WORDS]


def as_text(counts: sparse.csr_matrix, words: pd.Index) -> pd.Series:
    tokens = words.to_numpy()[counts.indices.repeat(counts.data)]
    ends = counts.sum(axis=1).A1.cumsum()
    return pd.Series([" ".join(each) + "." for each in np.split(tokens, ends[:-1])])


def overlaps(planted: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The probability that each planted topic shares with its partner among the fitted ones."""
    planted = planted / planted.sum(axis=1, keepdims=True)
    shared = np.array([np.minimum(each, fitted).sum(axis=1) for each in planted])
    return shared[optimize.linear_sum_assignment(shared, maximize=True)]
