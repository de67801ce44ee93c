import pandas as pd

from bayes_transfer.datasets import networks


def test_the_networks_hold_nothing_of_the_target_genres_ratings(shared_data, monkeypatch):
    ratings = networks.movielens_table(shared_data)
    split = networks.fetch_movielens_networks("Horror", random_state=0, data_home=shared_data)
    horror = ratings["genres"].str.contains("Horror")
    assert split.X["item"].count() + len(split.X_test) == horror.sum()
    others = ratings.assign(user=ratings["user"].mask(horror, 1))
    monkeypatch.setattr(networks, "movielens_table", lambda _: others)
    changed = networks.fetch_movielens_networks("Horror", random_state=0)
    pd.testing.assert_frame_equal(*(each.X.dropna(subset="friend") for each in (split, changed)))


def test_held_out_replies_are_new_pairs_of_known_authors_from_different_fields(shared_data):
    split = networks.fetch_newsgroup_replies(data_home=shared_data)
    field = split.X.groupby("author")["field"].first()
    before, later = (
        set(map(frozenset, X[["author", "partner"]].dropna().values))
        for X in (split.X, split.X_test)
    )
    assert len(later) > 100
    assert not before & later
    assert set(field[split.X_test["author"]]) == {"academic"}
    assert set(field[split.X_test["partner"]]) == {"other"}
