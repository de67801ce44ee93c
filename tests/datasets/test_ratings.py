import zipfile
from dataclasses import replace

import pytest

from bayes_transfer import datasets
from bayes_transfer.datasets import ratings

FILMS = [
    "1|Café (1995)|01-Jan-1995||http://films.example/1|0|1|0",
    '2|"Boo (1996)|01-Jan-1996||http://films.example/2|0|0|1',
    "3|Both (1997)|01-Jan-1997||http://films.example/3|0|1|1",
    "4|unknown||||1|0|0",
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An invented file in the layout of MovieLens 100K, in which five users rate four films."""
    monkeypatch.setattr(ratings, "MOVIELENS_100K", replace(ratings.MOVIELENS_100K, rows=20))
    path = tmp_path / ratings.MOVIELENS_100K.name
    path.parent.mkdir()
    lines = [
        f"{user}\t{film}\t{film + 1}\t88125094{user}" for user in range(5) for film in range(1, 5)
    ]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ml-100k/u.data", "\n".join(lines))
        archive.writestr("ml-100k/u.genre", "unknown|0\nDrama|1\nHorror|2\n\n")
        archive.writestr("ml-100k/u.item", "\n".join(FILMS).encode("latin-1"))
    return tmp_path


def test_movielens_100k_has_each_films_title_and_genres(home):
    films = datasets.movielens_100k_table(home).drop_duplicates("item")
    assert films["title"].tolist() == ["Café (1995)", '"Boo (1996)', "Both (1997)", "unknown"]
    assert films["genres"].tolist() == ["Drama", "Horror", "Drama|Horror", "unknown"]
    assert films["rating"].tolist() == [2, 3, 4, 5]


def test_its_split_leaves_out_films_of_both_genres(home):
    split = datasets.fetch_movielens_100k(n_target=2, data_home=home, random_state=0)
    assert split.X.value_counts(["genre", "item"]).to_dict() == {("Drama", 1): 5, ("Horror", 2): 2}
    assert split.y_test.tolist() == [3, 3, 3]


def test_a_damaged_copy_is_named(home):
    (home / ratings.MOVIELENS_100K.name).write_bytes(b"<html>Not found</html>")
    with pytest.raises(ValueError, match=r"ml-100k\.zip is damaged"):
        datasets.fetch_movielens_100k(data_home=home)
