import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.estimators.text import folding

COUNTS = sparse.random(400, 2000, 0.2, "csr", rng=0).ceil()


@pytest.fixture(scope="module")
def model():
    with pytest.warns(bt.InferenceWarning):
        return bt.LDAFeatures(n_topics=3, inference=bt.CVB(sweeps=5), random_state=0).fit(COUNTS)


def test_blocks_give_the_answers_of_the_whole(model, monkeypatch):
    weights, scores = model.transform(COUNTS), model.held_out_scores(COUNTS)
    monkeypatch.setattr(folding, "_MOST_DOCUMENTS", 150)
    np.testing.assert_array_equal(model.transform(COUNTS), weights)
    pd.testing.assert_frame_equal(model.held_out_scores(COUNTS), scores)
    assert gc.isenabled()


@pytest.mark.parametrize("call", ["transform", "perplexity"])
def test_memory_does_not_grow_with_the_documents(model, monkeypatch, call):
    monkeypatch.setattr(folding, "_MOST_DOCUMENTS", 400)
    peaks = []
    for X in (sparse.vstack([COUNTS] * times, "csr") for times in (2, 6)):
        tracemalloc.start()
        getattr(model, call)(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
