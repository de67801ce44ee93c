import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_transfer as bt
from bayes_transfer.estimators import saving
from bayes_transfer.estimators.serialising import decode, encode
from bayes_transfer.inference.priors import as_distribution


def round_trip(value):
    arrays = []
    return decode(json.loads(json.dumps(encode(value, arrays))), arrays.__getitem__)


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates()
)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        scalars,
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner),
        max_leaves=10,
    )
)
def test_plain_values_come_back_with_their_types(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "names",
    [
        pd.Index(["a", None], name="x"),
        pd.Index([1, "1", (2, 3)], tupleize_cols=False),
        pd.Index([True, False]),
        pd.Index([datetime.date(2020, 1, 1)]),
        pd.date_range("2020", periods=2, tz="Europe/Paris"),
        pd.period_range("2020", periods=2, freq="Q"),
        pd.interval_range(0, 2),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    ],
    ids=lambda names: type(names).__name__,
)
def test_frames_keep_their_names(names):
    frame = pd.DataFrame({"value": np.arange(len(names)), "text": "t"}, index=names)
    pd.testing.assert_frame_equal(round_trip(frame), frame, check_freq=False)


@pytest.mark.parametrize(
    "prior",
    [
        pz.Gamma(mu=2, sigma=1),
        pz.Truncated(pz.Normal(1, 2), 0, 5),
        pm.Gamma.dist(2, 5),
        pm.HalfStudentT.dist(3, 2),
        pm.Exponential.dist(3),
    ],
    ids=["preliz", "truncated", "pymc", "symbolic", "rate"],
)
def test_priors_keep_their_density(prior):
    before, after = (
        pm.logp(as_distribution(each, "x"), 1.3).eval(mode="FAST_COMPILE")
        for each in (prior, round_trip(prior))
    )
    assert after == pytest.approx(before)


@pytest.fixture(scope="module")
def model():
    split = bt.HierarchicalNaiveBayes.simulate(random_state=0)
    return bt.HierarchicalNaiveBayes(**split.arguments, random_state=0).fit(split.X, split.y)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.bt")
    return tmp_path / "model.bt"


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_an_interrupted_save_leaves_the_old_file_whole(model, path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("damage", ["truncated", "flipped", "foreign"])
def test_a_damaged_file_is_refused(path, damage):
    content, middle = path.read_bytes(), path.stat().st_size // 2
    flipped = (
        content[:middle]
        + bytes(255 - byte for byte in content[middle : middle + 400])
        + content[middle + 400 :]
    )
    path.write_bytes(
        {"truncated": content[:middle], "flipped": flipped, "foreign": b"a,b\n1,2\n"}[damage]
    )
    with pytest.raises(ValueError, match="not a bayes-transfer model, or is damaged"):
        bt.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": saving.FORMAT_VERSION + 1}, "newer.*Upgrade"),
        ({"model": "print"}, "not in this release's catalogue"),
        ({"state": {"type": "print", "parts": ["hello"]}}, "damaged"),
        ({"state": {"type": "prior", "parts": ["preliz", "print", None]}}, "damaged"),
    ],
)
def test_a_file_can_name_only_what_this_release_knows(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=message):
        bt.load(path)


def test_a_file_past_the_size_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to"):
        bt.load(path)


def test_what_needs_the_rows_says_so(path):
    with pytest.raises(AttributeError, match="saved model does not keep them"):
        bt.load(path).to_arviz()
