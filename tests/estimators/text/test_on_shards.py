import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import sparse

import bayes_transfer as bt
from bayes_transfer.estimators.text import TopicEstimator, lda
from bayes_transfer.inference.cvb import merges
from bayes_transfer.inference.cvb.places import uniforms
from bayes_transfer.inference.cvb.sweeps import Sweeper
from bayes_transfer.inference.cvb.teams import OnWorkers

pytestmark = pytest.mark.filterwarnings("ignore::bayes_transfer.InferenceWarning")
TOPIC_MODELS = [
    name for name in bt.catalogue().index if issubclass(getattr(bt, name), TopicEstimator)
]
SHARDED = [
    *("LDAFeatures", "HDP", "SparseMultiTaskHDP", "NestedHDP", "SwitchedLDA", "TauLDA"),
    *("DistinctTopicModel", "CrossCollectionMixture", "DifferentialTopicModel"),
]
SAME_FUNCTION = ["TopicBridgedLDA", "TopicBridgedPLSA", "JointMixtureModel", "DualLDA"]
BRIEF = bt.CVB(sweeps=6)
COUNTS = bt.HDP.simulate(random_state=0).X
WORDS = COUNTS.columns.drop("domain")


@pytest.fixture
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def brief_first_fit(monkeypatch):
    monkeypatch.setattr(lda, "_ROUGH", bt.CVB(sweeps=3, draws=1))
    monkeypatch.setattr(lda, "_MOST_STARTS", 2)


def in_shards(X, cuts=(7, 7, 52)):
    """Uneven partitions, one of them empty."""
    parts = [X.iloc[start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=X.iloc[:0])


def as_text(X):
    """Each document also has a word of its own, and the last shard has a word of its own."""
    texts = [
        " ".join([*np.repeat([f"w{word}" for word in WORDS], row), f"only{i}", "the"])
        + " late" * (i > 60)
        for i, row in enumerate(X[WORDS].to_numpy())
    ]
    return pd.DataFrame({"text": texts, "domain": X["domain"]})


def assert_same_fit(found, expected):
    # Sums in another order differ in float32's last digits, and sweeps enlarge that.
    assert list(found.vocabulary_) == list(expected.vocabulary_)
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-3)
    pd.testing.assert_frame_equal(found.topic_shares_, expected.topic_shares_, atol=1e-3)
    assert found.priors_ == expected.priors_
    assert found.diagnostics().notes == expected.diagnostics().notes
    assert found.diagnostics().ok == expected.diagnostics().ok


@pytest.mark.parametrize("name", SHARDED)
def test_shards_give_the_fit_of_one_process(name, one_thread, brief_first_fit):
    split = getattr(bt, name).simulate(random_state=0)
    options = split.arguments | {"random_state": 0, "inference": BRIEF}
    options |= {"n_branches": 2} if name == "NestedHDP" else {"n_topics": 3}
    whole, sharded = (
        getattr(bt, name)(**options).fit(X) for X in (split.X, in_shards(split.X, (33,)))
    )
    assert_same_fit(sharded, whole)


@pytest.mark.parametrize("name", sorted(set(TOPIC_MODELS) - {*SHARDED, *SAME_FUNCTION}))
def test_the_other_topic_models_refuse_shards(name):
    split = getattr(bt, name).simulate(random_state=0)
    with pytest.raises(TypeError, match="needs its rows in memory"):
        getattr(bt, name)(**split.arguments).fit(in_shards(split.X))


def test_the_hdp_of_raw_text_on_a_cluster_survives_a_lost_worker(client, monkeypatch):
    X, sweep, calls = as_text(COUNTS), OnWorkers.sweep, []

    def sweep_or_kill(team):
        calls.append(team)
        if len(calls) == merges.FIRST_ROUND + 2:
            holder = client.who_has(team._shards[0])[team._shards[0].key][0]
            os.kill(client.run(os.getpid, workers=[holder])[holder], 9)
        return sweep(team)

    monkeypatch.setattr(OnWorkers, "sweep", sweep_or_kill)
    monkeypatch.setattr(merges, "FIRST_ROUND", 9)
    monkeypatch.setattr(merges, "ROUND_EVERY", 3)
    before = set(client.run(os.getpid).values())
    whole, sharded = (
        bt.HDP(n_topics=16, text="text", max_words=45, random_state=0).fit(each)
        for each in (X, in_shards(X))
    )
    assert_same_fit(sharded, whole)
    assert sharded.diagnostics().ok
    assert "late" in sharded.vocabulary_
    assert sharded.n_active_topics_ < 16
    assert before - set(client.run(os.getpid).values())


def test_a_sparse_dask_array_is_fitted_transformed_and_scored(client):
    X, domains = sparse.csr_matrix(COUNTS[WORDS].to_numpy()), COUNTS["domain"].to_numpy(str)
    lazy = da.from_array(X, chunks=(40, -1), asarray=False)
    places = da.from_array(domains, chunks=40)
    options = {"n_topics": 3, "target": "target", "inference": BRIEF, "random_state": 0}
    whole = bt.LDAFeatures(**options).fit(X, domains=domains)
    sharded = bt.LDAFeatures(**options).fit(lazy, domains=places)
    assert_same_fit(sharded, whole)
    weights = whole.transform(lazy, domains=places).compute()
    np.testing.assert_allclose(weights, whole.transform(X, domains=domains), rtol=1e-5)
    assert whole.perplexity(lazy) == pytest.approx(whole.perplexity(X))


def test_a_sharded_fit_on_threads_keeps_no_documents_and_saves(tmp_path):
    X = as_text(COUNTS)
    options = {"n_topics": 3, "target": "target", "inference": BRIEF, "random_state": 0}
    whole, sharded = (
        bt.LDAFeatures(text="text", **options).fit(each) for each in (X, in_shards(X))
    )
    assert_same_fit(sharded, whole)
    assert "only0" in sharded.vocabulary_
    assert "only89" not in sharded.vocabulary_
    assert "document" not in sharded.idata_["posterior"].dims
    assert b"dask" not in pickle.dumps(sharded)
    with pytest.raises(AttributeError, match="Dask collection"):
        sharded.coherence()
    sharded.save(tmp_path / "model")
    weights = bt.load(tmp_path / "model").transform(in_shards(X)).compute()
    assert weights.index.equals(X.index)
    np.testing.assert_allclose(weights, sharded.transform(X), rtol=1e-5)
    assert sharded.perplexity(in_shards(X)) == pytest.approx(sharded.perplexity(X))


def test_many_shards_of_unknown_sizes_are_fitted_and_transformed(one_thread):
    X = COUNTS[WORDS]
    lazy = dd.from_pandas(X, npartitions=9).to_dask_array()
    model = bt.LDAFeatures(n_topics=3, inference=BRIEF, random_state=0)
    expected = model.fit_transform(X.to_numpy())
    np.testing.assert_allclose(model.fit_transform(lazy).compute(), expected, atol=1e-4)


def test_a_sweeper_that_is_copied_or_sent_elsewhere_carries_on_alike_and_apart():
    sweeper = Sweeper(bt.HDP(n_topics=3).build(COUNTS), {}, np.random.default_rng(0))
    for _ in range(3):
        sweeper.sweep()
    moved = [
        [each.sweep() for _ in range(3)]
        for each in (sweeper.copy(), pickle.loads(pickle.dumps(sweeper)), sweeper)
    ]
    assert moved[0] == moved[1] == moved[2]


MISUSES = {
    "Only cvb": lambda X: bt.HDP(inference="nuts").fit(X),
    "leave batch_size unset": lambda X: bt.HDP(inference=bt.CVB(batch_size=9)).fit(X),
    "with labels": lambda X: bt.TopicBridgedLDA().fit(X, X["domain"]),
    "needs its rows in memory": lambda X: bt.HDP(emission="gaussian").fit(X),
    "in memory": lambda X: bt.HDP().build(X),
    "needs a Dirichlet or Beta prior": lambda X: bt.TauLDA(
        n_topics=2, target="target", priors={"s": pm.Uniform.dist(0, 1)}
    ).fit(X),
    "Negative values": lambda X: bt.HDP().fit(X.assign(**{WORDS[0]: -1})),
}


@pytest.mark.parametrize("message", MISUSES)
def test_what_shards_cannot_do_is_named(message, one_thread, brief_first_fit):
    with pytest.raises((TypeError, ValueError), match=message):
        MISUSES[message](in_shards(COUNTS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("used", [0, 1])
@pytest.mark.parametrize("around", [(0, 0), (1, 2), (4, 3), (5, 0)])
def test_a_shard_takes_its_own_stretch_of_the_random_stream(around, used, dtype):
    whole, shard = np.random.default_rng(0), np.random.default_rng(0)
    for rng in (whole, shard):
        rng.random(used, dtype)
    expected = whole.random(3 + sum(around), dtype)[around[0] :][:3]
    np.testing.assert_array_equal(uniforms(shard, 3, dtype, around), expected)
    assert shard.random(dtype=dtype) == whole.random(dtype=dtype)
