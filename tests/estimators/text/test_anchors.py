import dask
import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse

import bayes_transfer as bt
from bayes_transfer.estimators.text import anchors
from bayes_transfer.estimators.text.corpus import draw_words

N_TOPICS, N_WORDS, N_DOCUMENTS = 20, 400, 4000
_rng = np.random.default_rng(0)
PHI = _rng.dirichlet(np.full(N_WORDS, 0.05), N_TOPICS)
# The largest topic is ten times the smallest.
_theta = _rng.dirichlet(np.geomspace(0.02, 0.2, N_TOPICS), N_DOCUMENTS)
_rows = np.repeat(np.arange(N_DOCUMENTS), _rng.geometric(1 / 60, N_DOCUMENTS))
COUNTS = sparse.csr_matrix((np.ones(len(_rows)), (_rows, draw_words(_theta, PHI, _rows, _rng))))


@pytest.fixture
def every_corpus_is_large(monkeypatch):
    monkeypatch.setattr(anchors, "LARGE", 0)


def overlaps(found):
    shared = np.minimum(PHI[:, None], found).sum(axis=-1)
    return shared[optimize.linear_sum_assignment(shared, maximize=True)]


def test_co_occurrences_equal_the_count_of_every_pair_of_tokens(monkeypatch):
    monkeypatch.setattr(anchors, "_ROWS_AT_ONCE", 3)
    expected = np.zeros((N_WORDS, N_WORDS))
    for document in COUNTS[:8]:
        tokens = document.indices.repeat(document.data.astype(int))
        first, second = np.nonzero(~np.eye(len(tokens), dtype=bool))
        np.add.at(expected, (tokens[first], tokens[second]), 1 / max(len(tokens), 10))
    found = anchors._together(COUNTS[:8], np.eye(N_WORDS, dtype=np.float32))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_corpus_has_every_planted_topic_found(every_corpus_is_large, seed):
    model = bt.LDAFeatures(n_topics=N_TOPICS, random_state=seed).fit(COUNTS)
    assert model.diagnostics().ok
    assert overlaps(model.components_).min() > 0.8


def test_surplus_topics_lose_none_of_the_planted_ones(every_corpus_is_large):
    assert overlaps(bt.HDP(n_topics=37, random_state=0).fit(COUNTS).components_).min() > 0.8


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
def test_shards_give_the_same_start(every_corpus_is_large):
    model = bt.LDAFeatures(n_topics=N_TOPICS, inference=bt.CVB(sweeps=2), random_state=0)
    expected = model.fit(COUNTS).components_
    with dask.config.set(scheduler="synchronous"):
        found = model.fit(da.from_array(COUNTS, (1500, -1), asarray=False)).components_
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
@pytest.mark.parametrize(
    "counts",
    [np.ones((200, 200)), np.eye(200), np.ones((200, 9)), COUNTS[:200].toarray() / 100],
    ids=["all alike", "no pairs", "few words", "fractions"],
)
def test_a_corpus_without_topics_is_still_fitted(every_corpus_is_large, counts):
    model = bt.LDAFeatures(n_topics=N_TOPICS, inference=bt.CVB(sweeps=2), random_state=0)
    np.testing.assert_allclose(model.fit(counts).components_.sum(axis=1), 1)
