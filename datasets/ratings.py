"""Film ratings, with genres as domains."""

import csv
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.downloads import Download, Folder, fetch
from bayes_transfer.datasets.packaged import r_table
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.splitting import split_domains

MOVIELENS = Download(
    "movielens_small/ml-latest-small.zip",
    "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip",
    "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    rows=100_836,
)
MOVIELENS_100K = Download(
    "movielens_100k/ml-100k.zip",
    "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
    "md5:0e33842e24a9c977be4e0107933c0723",
    rows=100_000,
)
_CREDIT = "Ratings by MovieLens users (GroupLens; Harper and Konstan 2015)"
_NAMES = {"userId": "user", "movieId": "item"}


def load_movielens(
    target: str = "Horror", n_target: int | float = 0.1, *, source: str = "Drama", **splitting: Any
) -> TransferSplit:
    """All ratings of one genre and a few of another, by the same 671 users.

    Films that belong to both genres are left out.
    """
    return _genre_split(
        r_table("dslabs", "movielens").rename(columns=_NAMES),
        source,
        target,
        n_target=n_target,
        description=f"{_CREDIT}, as the R package dslabs has them. For non-commercial use.",
        **splitting,
    )


def movielens_table(data_home: Folder = None) -> pd.DataFrame:
    """All 100,836 ratings of ml-latest-small: user, item, rating, timestamp, title and genres."""
    return fetch(MOVIELENS, _parse, data_home)


def fetch_movielens(
    target: str = "Horror",
    n_target: int | float = 0.1,
    *,
    source: str = "Drama",
    data_home: Folder = None,
    **splitting: Any,
) -> TransferSplit:
    """`load_movielens` on the publisher's release of September 2018, with 610 users."""
    return _genre_split(
        movielens_table(data_home),
        source,
        target,
        n_target=n_target,
        description=f"{_CREDIT}, ml-latest-small. For research; commercial use needs permission.",
        **splitting,
    )


def movielens_100k_table(data_home: Folder = None) -> pd.DataFrame:
    """All 100,000 ratings of MovieLens 100K: user, item, rating, timestamp, title and genres."""
    return fetch(MOVIELENS_100K, _parse_100k, data_home)


def fetch_movielens_100k(
    target: str = "Horror",
    n_target: int | float = 0.1,
    *,
    source: str = "Drama",
    data_home: Folder = None,
    **splitting: Any,
) -> TransferSplit:
    """`load_movielens` on MovieLens 100K, the benchmark of 1998: 943 users, and whole stars."""
    return _genre_split(
        movielens_100k_table(data_home),
        source,
        target,
        n_target=n_target,
        description=f"{_CREDIT}, MovieLens 100K. For research; it may not be redistributed.",
        **splitting,
    )


def _genre_split(
    ratings: pd.DataFrame, source: str, target: str, **splitting: Any
) -> TransferSplit:
    genres = ratings["genres"].str.split("|").explode()
    known = sorted(genres.unique())
    if source == target or not {source, target} <= set(known):
        raise ValueError(f"source and target must be two of the genres {', '.join(known)}.")
    in_source, in_target = ((genres == name).groupby(level=0).any() for name in (source, target))
    ratings = ratings.assign(genre=np.where(in_target, target, source))[in_source != in_target]
    return split_domains(
        ratings[["genre", "user", "item", "rating"]].reset_index(drop=True),
        "rating",
        domain="genre",
        target=target,
        options={"shared_users": True},
        **splitting,
    )


def _parse(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        ratings = pd.read_csv(archive.open("ml-latest-small/ratings.csv"))
        films = pd.read_csv(archive.open("ml-latest-small/movies.csv"))
    return ratings.merge(films, on="movieId").rename(columns=_NAMES)


def _parse_100k(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        columns = ["user", "item", "rating", "timestamp"]
        ratings = pd.read_csv(archive.open("ml-100k/u.data"), sep="\t", names=columns)
        genres = pd.read_csv(archive.open("ml-100k/u.genre"), sep="|", header=None)[0]
        films = pd.read_csv(
            archive.open("ml-100k/u.item"),
            sep="|",
            names=["item", "title", "released", "on_video", "url", *genres],
            encoding="latin-1",
            quoting=csv.QUOTE_NONE,
        )
    films["genres"] = ["|".join(genres[flags == 1]) for flags in films[genres].to_numpy()]
    return ratings.merge(films[["item", "title", "genres"]], on="item")
