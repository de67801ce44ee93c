"""Tables in a Dask DataFrame, against the same rows in one process."""

import os
from functools import cache, partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayes_transfer as bt
from bayes_transfer.estimators import tabular
from bayes_transfer.estimators.linear import data as linear_data
from bayes_transfer.estimators.naive_bayes import base as naive_bayes

NAIVE_BAYES, REGRESSOR = "HierarchicalNaiveBayes", "HierarchicalRegressor"
SHARDED = [NAIVE_BAYES, "ClusteredNaiveBayes", REGRESSOR, "RBFMultiTaskRegressor"]
both = pytest.mark.parametrize("name", [NAIVE_BAYES, REGRESSOR])
pytestmark = pytest.mark.filterwarnings(
    "ignore::bayes_transfer.InferenceWarning", "ignore:Left out"
)


@pytest.fixture(autouse=True)
def fresh_fits_in_this_thread():
    bt.HierarchicalRegressor._recent_sources.clear()
    with dask.config.set(scheduler="synchronous"):
        yield


def table(name, seed=0):
    """The first rows have a level and a domain to themselves, and lack a whole column."""
    rng, n = np.random.default_rng(seed), 400
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(size=n),
            "rooms": rng.integers(4, size=n),
            "kind": rng.choice(["red", "green", "blue", None], n),
            "built": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "receipt": [f"r{each}" for each in range(n)],
            "domain": rng.choice(["a", "b", "c", "z"], n, p=[0.4, 0.3, 0.2, 0.1]),
        }
    )
    y = np.log(frame["size"]) + (frame["kind"] == "red") + rng.normal(0, 0.5, n)
    frame.loc[:19, ["kind", "domain", "size"]] = ["mauve", "early", np.nan]
    y = (y > 0).map({True: "yes", False: "no"}) if "Bayes" in name else y
    return frame.assign(y=y.mask(rng.random(n) < 0.05))


def cut(frame, *cuts):
    parts = [frame[first:last] for first, last in zip((0, *cuts), (*cuts, None), strict=True)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=frame[:0])


def xy(frame):
    return frame.drop(columns="y"), frame["y"]


def make(name, **options):
    brief = {"target": "z", "random_state": 0, "inference": bt.NUTS(draws=50, tune=60, chains=2)}
    return getattr(bt, name)(**brief | options)


@cache
def local(name):
    return make(name).fit(*xy(table(name)))


def assert_same_fit(model, expected, name):
    assert model.idata_["posterior"].equals(expected.idata_["posterior"])
    new = xy(table(name, seed=1))
    np.testing.assert_allclose(model.log_density(*new), expected.log_density(*new), rtol=1e-12)


@pytest.mark.parametrize("name", SHARDED)
def test_partitions_change_neither_draws_nor_report(name, tmp_path):
    model = make(name).fit(*xy(cut(table(name), 0, 20, 21, 21, *range(60, 400, 50), 400)))
    assert_same_fit(model, local(name), name)
    report, expected = model.transfer_report(), local(name).transfer_report()
    assert (report.summary, report.notes) == (expected.summary, expected.notes)
    assert report.gain == pytest.approx(expected.gain)
    pd.testing.assert_frame_equal(report.sources, expected.sources)
    model.save(tmp_path / "model.bt")
    assert_same_fit(bt.load(tmp_path / "model.bt"), local(name), name)


@both
def test_neither_does_the_order_of_the_rows(name):
    shuffled = table(name).sample(frac=1, random_state=0)
    assert_same_fit(make(name).fit(*xy(cut(shuffled, 150))), local(name), name)


def test_words_are_counted_across_partitions():
    frame = table(NAIVE_BAYES)
    frame["receipt"] = frame["kind"] + " house " + frame["receipt"].str[:2]
    whole, parts = (
        make(NAIVE_BAYES, text="receipt")._encoded_copy(*xy(each), None)[0]
        for each in (frame, cut(frame, 20, 200))
    )
    assert parts._cells.words.words.equals(whole._cells.words.words)
    np.testing.assert_array_equal(parts._counts, whole._counts)


def test_categories_that_differ_between_partitions_are_joined():
    frame, kinds = table(NAIVE_BAYES), dict.fromkeys(["kind", "domain", "y"], "category")
    whole, parts = (
        make(NAIVE_BAYES)._encoded_copy(*xy(each.astype(kinds)), None)[0]
        for each in (frame, cut(frame, 20, 200))
    )
    assert parts.domains_.equals(whole.domains_)
    np.testing.assert_array_equal(parts._counts, whole._counts)


@both
def test_only_a_sample_of_a_large_target_is_gathered_and_it_is_the_same_one(name, monkeypatch):
    for module in (tabular, linear_data, naive_bayes):
        monkeypatch.setattr(module, "MAX_JUDGED_ROWS", 15)
    whole, parts = (make(name).fit(*xy(each)) for each in (table(name), cut(table(name), 99, 300)))
    assert len(parts._training.domain) == 15
    assert parts.transfer_report().gain == pytest.approx(whole.transfer_report().gain)
    assert np.isnan(parts.transfer_report("a").gain)
    assert "stayed on Dask's workers" in parts.transfer_report("a").notes[0]
    with pytest.raises(ValueError, match="needs the training rows"):
        parts.to_arviz()


@both
def test_an_update_takes_partitions_too(name):
    old, new = table(name), table(name, seed=2).replace({"domain": {"z": "later"}})
    whole, parts = (
        make(name, new_domains="allow").fit(*xy(old)).update(*xy(each), target="later")
        for each in (new, cut(new, 20, 20, 250))
    )
    assert_same_fit(parts, whole, name)


@both
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("size", np.inf, "'size' contains infinity"),
        ("domain", " ", "domain column is empty"),
        ("domain", "A", "both 'a' and 'A'"),
        ("kind", "Red", "both 'red' and 'Red'"),
    ],
)
def test_a_bad_cell_in_one_partition_gets_the_usual_error(name, column, value, message):
    frame = table(name)
    frame.loc[399, column] = value
    with pytest.raises(ValueError, match=message):
        make(name).fit(*xy(cut(frame, 399)))


def test_outcomes_must_be_in_the_same_partitions_and_there_must_be_rows():
    frame, model = table(REGRESSOR), make(REGRESSOR)
    X, y = xy(cut(frame, 100))
    for other in (frame["y"], y.repartition(npartitions=1)):
        with pytest.raises(ValueError, match="same partitions"):
            model.fit(X, other)
    with pytest.raises(ValueError, match="different indexes"):
        model.fit(X, cut(frame[::-1], 100)["y"])
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(*xy(cut(frame[:0], 0)))
    with pytest.raises(TypeError, match="y is a Dask collection"):
        model.fit(frame.drop(columns="y"), y)


def test_no_other_call_gathers_the_rows():
    X, y = xy(cut(table(REGRESSOR), 100))
    fitted, others = local(REGRESSOR), [make(REGRESSOR, family="student_t")]
    others += [make(each) for each in ("HierarchicalClassifier", "PosteriorAsPrior", "SharedPMF")]
    calls = [each.fit for each in others] + [
        fitted.score,
        fitted.sample_prior,
        partial(bt.compare, target="z"),
    ]
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        for call in calls:
            with pytest.raises(TypeError, match="X is a Dask collection"):
                call(X, y)


@both
def test_predictions_are_lazy_and_keep_the_index(name):
    model, frame = local(name), table(name, seed=1).set_axis(np.arange(400) % 7)
    calls = [
        lambda X, y: model.predict(X),
        model.log_density,
        lambda X, y: model.predict_proba(X) if name == NAIVE_BAYES else model.predict_interval(X),
    ]
    if name == REGRESSOR:
        calls.append(lambda X, y: model.predict(X, return_std=True)[1])
    for call in calls:
        with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
            lazy = call(*xy(cut(frame, 0, 150)))
        found = lazy.compute()
        assert found.index.equals(frame.index)
        pd.testing.assert_frame_equal(
            pd.DataFrame(found.to_numpy()).infer_objects(), pd.DataFrame(call(*xy(frame)))
        )


@both
def test_a_cluster_gives_the_same_fit_and_predictions(name, client):
    X, y = xy(cut(table(name), 20, 20, 200))
    with dask.config.set(scheduler="distributed"):
        model = make(name).fit(X, y)
        found = model.log_density(X, y).compute()
    assert_same_fit(model, local(name), name)
    np.testing.assert_allclose(found, local(name).log_density(*xy(table(name))))


@both
def test_a_worker_may_die_midway(name, client, tmp_path):
    caller = os.getpid()

    def read(part):
        """The worker that reads the second partition for the fourth time does not survive it."""
        if part.index[0] == 100:
            reads = len(list(tmp_path.iterdir()))
            (tmp_path / str(reads)).write_text(str(os.getpid()))
            if reads == 3 and os.getpid() != caller:
                os._exit(1)
        return part

    frame = table(name)
    with dask.config.set(scheduler="distributed"):
        model = make(name).fit(*xy(cut(frame, 100, 200).map_partitions(read, meta=frame[:0])))
    assert (tmp_path / "3").read_text() != (tmp_path / "4").read_text()
    bt.HierarchicalRegressor._recent_sources.clear()
    assert_same_fit(model, local(name), name)
