import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayes_transfer.datasets import split_domains


@pytest.fixture
def shops():
    frame = pd.DataFrame({"shop": np.repeat(["a", "b", "new"], 20), "week": np.tile(range(20), 3)})
    return frame.assign(row=range(60), sold=np.arange(60) % 4 == 0)


def split(frame, **changes):
    settings = {"domain": "shop", "target": "new", "n_target": 8, "random_state": 0}
    return split_domains(frame, changes.pop("outcome", "sold"), **settings | changes)


@pytest.mark.parametrize("seed", range(5))
def test_every_row_lands_on_one_side_with_its_own_outcome(shops, seed):
    shops = shops.sample(frac=1, random_state=seed).set_axis([7] * 60)
    found = split(shops, n_target=seed * 4, random_state=seed)
    assert sorted([*found.X["row"], *found.X_test["row"]]) == list(range(60))
    assert (found.X["shop"] == "new").sum() == seed * 4
    assert set(found.X_test["shop"]) == {"new"}
    assert found.y.tolist() == (found.X["row"] % 4 == 0).tolist()
    assert found.y_test.tolist() == (found.X_test["row"] % 4 == 0).tolist()


@pytest.mark.parametrize("unlabelled", [False, True, 0.5])
def test_held_out_labels_leave_no_trace_in_the_training_rows(shops, unlabelled):
    shops["sold"] = shops["sold"].astype(str)
    before = split(shops, unlabelled=unlabelled)
    shops.loc[before.X_test.index, "sold"] = "secret"
    after = split(shops.astype({"sold": "category"}), unlabelled=unlabelled)
    assert after.X.equals(before.X)
    assert after.y.astype("str").equals(before.y)
    assert "secret" not in after.y.cat.categories


def test_an_outcome_passed_as_a_series_leaves_the_features(shops):
    assert "sold" not in split(shops, outcome=shops["sold"]).X


def test_unlabelled_rows_are_the_test_rows_or_a_share_taken_from_them(shops):
    both, apart = split(shops, unlabelled=True), split(shops, unlabelled=0.5)
    assert both.y[both.y.isna()].index.equals(both.X_test.index)
    assert both.y.dtype == "boolean"
    assert (apart.y.isna().sum(), len(apart.X_test)) == (6, 6)
    assert apart.X.index.intersection(apart.X_test.index).empty


@pytest.mark.parametrize(("n_target", "sold"), [(2, 1), (8, 2), (16, 4)])
def test_stratified_rows_hold_each_class_in_proportion(shops, n_target, sold):
    for seed in range(5):
        found = split(shops, n_target=n_target, stratify=True, random_state=seed)
        assert found.y[found.X["shop"] == "new"].sum() == sold


@pytest.mark.parametrize("kind", [int, "datetime64[s]", str])
def test_no_row_sees_the_future(shops, kind):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(shops["week"] * 7, "D")
    found = split(shops.assign(when=dates.astype(kind)), time="when")
    assert (found.X["week"].max(), found.X_test["week"].min()) == (7, 8)
    assert len(found.X) == 24


def test_rows_of_one_moment_stay_together(shops):
    found = split(shops.assign(week=shops["week"] // 5), time="week")
    assert (found.X["week"].max(), found.X_test["week"].min(), len(found.X_test)) == (0, 1, 15)


def test_shares_sources_all_domains_and_a_target_without_rows(shops):
    assert len(split(shops, n_target=0.25).X_test) == 15
    assert set(split(shops, sources=["b"]).X["shop"]) == {"b", "new"}
    assert split(shops, target=None).X["shop"].value_counts().tolist() == [8, 8, 8]
    assert split(shops, n_target=0).arguments["new_domains"] == "allow"


def test_polars_gives_the_same_split(shops):
    assert split(pl.from_pandas(shops)).X["row"].equals(split(shops).X["row"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"target": "New"}, "closest: 'new'"),
        ({"domain": "shops"}, "closest: 'shop'"),
        ({"n_target": 20}, "nothing to hold out"),
        ({"n_target": 2.5}, "whole number"),
        ({"n_target": -1}, "whole number"),
        ({"time": "shop"}, "numbers or dates"),
        ({"outcome": pd.Series(range(60), index=range(1, 61))}, "different indexes"),
    ],
)
def test_bad_requests_name_their_cause(shops, changes, cause):
    with pytest.raises(ValueError, match=cause):
        split(shops, **changes)
