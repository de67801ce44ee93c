"""Each model ranks all candidates for each chooser, leaving out those already chosen. The score is
the share of held-out links that are among their chooser's first 10 films, or first 100 of some
2,800 authors. Both tasks are derived from data that were collected for something else.

**Films.** A tenth of the ratings of one MovieLens genre are the target's choices. The networks link
each user to the ten most alike in dramas and in comedies, without any film of the target genre; a
third is the first with its users shuffled. "Friends' votes" counts the choices of a user's friends
in all three, and "pooled" is ComSoc with the three merged into one. Errors are over five splits.

**Replies.** In 20 Newsgroups a reply between an academic address and another is a collaboration.
The held-out links are new pairs, from after the date at which the training posts end. "Similar
words" is the cosine of two authors' tf-idf, times the square root of the candidate's links plus 1.
Errors are over the held-out links.

Defaults were chosen on thrillers and horror films, and on the replies of non-academic authors.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import bayes_transfer as bt
from bayes_transfer.datasets import fetch_movielens_networks, fetch_newsgroup_replies
from benchmarks.results.harness import Row, measure

TITLE = "Networks"
FILMS, AUTHORS = 10, 100

# From a chooser to a score for each candidate.
type Ranking = Callable[[Hashable], pd.Series]


def rows() -> Iterator[Row]:
    for genre in ("Sci-Fi", "Romance"):
        yield films_row(genre)
    yield replies_row("academic")


def films_row(genre: str, seeds: int = 5, **options: Any) -> Row:
    def make(split: bt.TransferSplit) -> bt.ComSoc:
        return bt.ComSoc(**split.arguments, random_state=0, **options)

    def score(model: bt.ComSoc, split: bt.TransferSplit) -> np.ndarray:
        return film_hits(split, lambda user: model.recommend(user, FILMS)["score"])

    def pooled(split: bt.TransferSplit) -> np.ndarray:
        merged = split.X["domain"].where(split.X["domain"] == genre, "all")
        return score(make(split).fit(split.X.assign(domain=merged)), split)

    return measure(
        make,
        [with_strangers(fetch_movielens_networks(genre, random_state=s), s) for s in range(seeds)],
        task=f"MovieLens networks → {genre}",
        metric=f"recall at {FILMS}",
        higher_is_better=True,
        score=score,
        baselines={
            "popularity": lambda split: film_hits(split, lambda _: popularity(split)),
            "target-only": lambda s: score(make(s).fit(s.X[s.X["domain"] == genre], None), s),
            "friends' votes": friends_votes,
            "pooled": pooled,
        },
    )


def with_strangers(split: bt.TransferSplit, seed: int) -> bt.TransferSplit:
    ties = split.X[split.X["domain"] == "Drama"]
    users = ties["user"].unique()
    other = dict(zip(users, np.random.default_rng(seed).permutation(users), strict=True))
    shuffled = {name: ties[name].map(other) for name in ("user", "friend")}
    return replace(split, X=pd.concat([split.X, ties.assign(domain="shuffled", **shuffled)]))


@cache
def popularity(split: bt.TransferSplit) -> pd.Series:
    return split.X["item"].value_counts().astype(float)


def friends_votes(split: bt.TransferSplit) -> np.ndarray:
    ties, choices = both_ways(split.X, "user", "friend"), split.X[["user", "item"]].dropna()
    votes = ties.merge(choices.rename(columns={"user": "friend"})).groupby(["user", "item"]).size()
    # Popularity, worth 400 votes in all, steadies the few that a user's friends cast.
    table = votes.unstack(fill_value=0) + 400 * popularity(split) / len(choices)
    return film_hits(split, lambda user: table.loc[user].astype(float))


def film_hits(split: bt.TransferSplit, ranking: Ranking) -> np.ndarray:
    return hits(split.X_test[["user", "item"]], split.X[["user", "item"]], ranking, FILMS)


def replies_row(target: str, **options: Any) -> Row:
    split = fetch_newsgroup_replies(target)
    links, held_out = both_ways(split.X, "author", "partner"), split.X_test[["author", "partner"]]
    texts = split.X.groupby("author")["text"].agg(" ".join)
    others = texts.index.isin(split.X.loc[split.X["field"] != target, "author"])
    activity = links["author"].value_counts().reindex(texts.index, fill_value=0) + 1.0
    tfidf = TfidfVectorizer(stop_words="english", sublinear_tf=True).fit_transform(texts)

    def similar_words(author: Hashable) -> pd.Series:
        cosines = tfidf @ tfidf[texts.index.get_loc(author)].toarray().ravel()
        return (cosines * np.sqrt(activity))[others]

    def found(ranking: Ranking) -> np.ndarray:
        return hits(held_out, links, ranking, AUTHORS)

    return measure(
        lambda s: bt.CrossDomainTopicLearning(**s.arguments, random_state=0, **options),
        [split],
        task=f"Newsgroup replies of {target} authors",
        metric=f"recall at {AUTHORS}",
        higher_is_better=True,
        score=lambda model, _: found(lambda author: model.recommend(author, AUTHORS)["score"]),
        baselines={
            "chance": lambda _: np.full(len(held_out), AUTHORS / others.sum()),
            "most active": lambda _: found(lambda _: activity[others]),
            "similar words": lambda _: found(similar_words),
        },
    )


def both_ways(X: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    links = X[[first, second]].dropna()
    return pd.concat([links, links.set_axis([second, first], axis=1)]).drop_duplicates()


def hits(held_out: pd.DataFrame, seen: pd.DataFrame, ranking: Ranking, n: int) -> np.ndarray:
    """Whether each held-out (chooser, chosen) row is among its chooser's best `n` unseen."""
    before: dict[Hashable, list[Hashable]] = {}
    for chooser, chosen in seen.dropna().itertuples(index=False):
        before.setdefault(chooser, []).append(chosen)
    best = {
        chooser: set(
            ranking(chooser).drop(before.get(chooser, []), errors="ignore").nlargest(n).index
        )
        for chooser in held_out.iloc[:, 0].unique()
    }
    return np.array([b in best[a] for a, b in held_out.itertuples(index=False)], dtype=float)
