import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bayes_transfer import datasets


@pytest.mark.parametrize(
    ("loader", "rows", "domains"),
    [
        (datasets.load_election, 44_932, 51),
        (datasets.load_exam, 4_059, 65),
        (datasets.load_contraception, 1_934, 60),
        (datasets.load_personality, 2_236, 5),
        (datasets.load_digits, 6_797, 2),
        (datasets.load_reviews, 10_530, 2),
        (datasets.load_tweets, 4_475, 2),
        (datasets.load_state_of_the_union, 24_575, 2),
    ],
)
def test_offline_loaders_keep_the_rows_asked_for(loader, rows, domains):
    split = loader(n_target=5, random_state=0)
    assert len(split.X) + len(split.X_test) == rows
    assert split.X[split.domain].nunique() == domains
    assert (split.X[split.domain] == split.target).sum() == 5
    assert split.X.equals(loader(n_target=5, random_state=0).X)
    assert not split.X.equals(loader(n_target=5, random_state=1).X)
    assert split.y is None or split.y.name not in split.X


def test_genres_share_users_but_no_films():
    split = datasets.load_movielens("Sci-Fi", random_state=0)
    drama = split.X[split.X["genre"] == "Drama"]
    assert not set(drama["item"]) & set(split.X_test["item"])
    assert set(split.X_test["user"]) <= set(drama["user"])
    assert len(split.X_test) / (len(split.X) - len(drama)) == pytest.approx(9, abs=0.01)


def test_shrunken_mnist_lines_up_with_the_small_digits():
    split = datasets.load_digits(n_target=0, labels=True)
    model = LinearDiscriminantAnalysis().fit(split.X.drop(columns="collection"), split.y)
    assert model.score(split.X_test.drop(columns="collection"), split.y_test) > 4 * 0.1


def test_newsgroup_tasks_hide_every_target_label(shared_data):
    assert len(datasets.NEWSGROUP_TASKS) == 12
    for task in datasets.NEWSGROUP_TASKS:
        split = datasets.fetch_newsgroups(**task, data_home=shared_data)
        assert split.y.isna().equals(split.X["half"] == task["target"])
        assert set(split.y.dropna()) == set(split.y_test) == set(task["classes"])
    posts = datasets.newsgroups_table(shared_data)
    assert posts["subset"].value_counts().to_dict() == {"train": 11_314, "test": 7_532}
    assert posts["text"].str.startswith("From: ").mean() < 0.01


def test_amazon_counts_become_repeated_tokens(shared_data):
    split = datasets.fetch_amazon_reviews("dvd", source="books", data_home=shared_data)
    assert split.y.value_counts().tolist() == split.y_test.value_counts().tolist() == [1000, 1000]
    assert not split.X["text"].str.contains("#|:").any()
    assert datasets.corpora._spelled_out("don't:2 a_b:1 #label#:negative") == "dont dont a_b"


def test_published_school_splits_point_at_the_same_pupils(shared_data):
    folder = shared_data / "ilea_schools/school_splits"
    scores = loadmat(folder / "school_b.mat")["y"].ravel()
    held_out = np.sort(loadmat(folder / "school_3_indexes.mat")["tst"].ravel()) - 1
    split = datasets.fetch_ilea_schools(published_split=3, data_home=shared_data)
    assert split.y_test.tolist() == scores[held_out].tolist()
    assert split.X["school"].nunique() == 139


def test_landmine_and_movielens_have_their_published_counts(shared_data):
    mines, ratings = datasets.landmine_table(shared_data), datasets.movielens_table(shared_data)
    assert (mines["mine"].sum(), mines["field"].nunique()) == (904, 29)
    assert ratings["user"].nunique() == 610
